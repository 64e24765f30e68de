#pragma once

#include "lock/lock_set.hpp"
#include "os/descriptor.hpp"

#include <mutex>
#include <thread>

namespace dlock {

// Renews holds and watches for their loss, on a thread of its own. It only reports: whoever owns it
// enforces the deadlines, and so never waits for the network. The backend is its alone meanwhile.
// Only its destruction cuts a request short.
class Watchdog final : private Interrupter {
public:
  struct News {
    std::optional<Lease> lease; // the first to end, of the holds that are left
    std::string lost_key;
    std::string revoked_key;
    Revocation revocation;
    std::string trouble; // why the last request failed, or empty
    bool has_recorded = false;

    bool operator==(const News&) const = default;
  };

  // Without `renews`, the holds end when their first lease does.
  Watchdog(Backend& backend, std::vector<Hold> holds, bool renews, Duration timeout);
  ~Watchdog() override;

  // Readable when there may be news.
  int news_fd() const { return m_published.fd(); }
  News read_news();

  // Has the store record the run's result, between two renewals. Only the first call counts.
  void record(const ReleaseReport& report);

  // For the operator. They are named in the next request that is made anyway.
  void annotate(const std::string& leftovers);

private:
  struct Tended {
    Hold hold;
    Instant fixed_end = k_never;
    Instant renew_at = k_never;
    bool is_recorded = false;
  };

  struct Errands {
    std::string leftovers;
    std::optional<ReleaseReport> report;
    bool stop = false;
  };

  int fd() const override { return m_poked.fd(); }
  bool interrupts() override;

  void run();
  Errands errands();
  void tend_holds();
  HoldStatus tend(Tended& tended);
  HoldStatus renew(Tended& tended, const Deadline& deadline);
  void await_work();
  void publish(const std::function<void(News&)>& change);

  Backend& m_backend;
  std::vector<Tended> m_tended;
  Duration m_timeout;
  os::Event m_poked;
  os::Event m_published;
  bool m_is_idle = false;

  std::mutex m_mutex; // guards the next two, and is never held across a request
  News m_news;
  Errands m_errands;

  std::thread m_thread;
};

// Nothing if there is no hold.
std::optional<Lease> first_to_end(const std::vector<Hold>& holds);

} // namespace dlock
