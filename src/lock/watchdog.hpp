#pragma once

#include "lock/lock_set.hpp"
#include "os/descriptor.hpp"

#include <mutex>
#include <thread>

namespace dlock {

// Renews holds and watches for their loss, on a thread of its own. It only reports: whoever owns it
// enforces the deadlines, and so never waits for the network. The backend is its alone meanwhile.
class Watchdog final : private Interrupter {
public:
  struct News {
    Lease lease;         // the one that ends first
    std::string loss;    // why a hold is gone, or empty
    std::string trouble; // why the last request failed, or empty
  };

  // Without `renews`, the holds end when their first lease does.
  Watchdog(Backend& backend, std::vector<Hold> holds, bool renews, Duration timeout);
  ~Watchdog() override;

  // Readable when there may be news.
  int news_fd() const { return m_published.fd(); }
  News read_news();

  // Attaches a line for the operator to every hold.
  void annotate(const std::string& note);

private:
  struct Tended {
    Hold hold;
    Instant fixed_end = k_never;
    Instant renew_at = k_never;
  };

  int fd() const override { return m_poked.fd(); }
  bool interrupts() override { return m_poked.consume(); }

  void run();
  bool take_orders();
  void tend_holds();
  Standing tend(Tended& tended);
  void await_work();
  void publish(const std::function<void(News&)>& change);

  Backend& m_backend;
  std::vector<Tended> m_tended;
  Duration m_timeout;
  os::Event m_poked;
  os::Event m_published;

  std::mutex m_mutex; // guards the next three, and is never held across a request
  News m_news;
  std::optional<std::string> m_new_note;
  bool m_stopping = false;

  std::thread m_thread;
};

Lease first_to_end(const std::vector<Hold>& holds);

} // namespace dlock
