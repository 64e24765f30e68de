#include "lock/watchdog.hpp"

#include "base/error.hpp"
#include "base/log.hpp"

#include <utility>

namespace dlock {

namespace {

// Well under the time that a new holder of a restarted store waits for the old one.
constexpr Duration k_retry_interval = 100ms;

template <typename Holds, typename Projection>
std::optional<Lease> earliest_lease(const Holds& holds, const Projection& hold_of) {
  std::optional<Lease> first;
  for (const auto& item : holds) {
    const Lease& lease = std::invoke(hold_of, item).lease;
    first = first && first->expiry() <= lease.expiry() ? first : lease;
  }
  return first;
}

} // namespace

std::optional<Lease> first_to_end(const std::vector<Hold>& holds) {
  return earliest_lease(holds, std::identity());
}

Watchdog::Watchdog(Backend& backend, std::vector<Hold> holds, bool renews, Duration timeout)
    : m_backend(backend), m_timeout(timeout), m_news{.lease = first_to_end(holds)} {
  for (Hold& hold : holds) {
    const Instant fixed_end = renews ? k_never : hold.lease.sent + hold.claim.lease;
    // A store may grant less than a fixed lease at a time.
    const bool has_all = !renews && hold.lease.length >= hold.claim.lease;
    const Instant renew_at = has_all                 ? k_never
                             : hold.grant.offered_at ? now()
                                                     : hold.lease.renew_at();
    m_tended.push_back({std::move(hold), fixed_end, renew_at});
  }
  m_thread = std::thread([this] { run(); });
}

Watchdog::~Watchdog() {
  {
    const std::lock_guard guard(m_mutex);
    m_errands.stop = true;
  }
  m_poked.raise();
  m_thread.join();
}

Watchdog::News Watchdog::read_news() {
  m_published.consume();
  const std::lock_guard guard(m_mutex);
  return m_news;
}

void Watchdog::record(const ReleaseReport& report) {
  const std::lock_guard guard(m_mutex);
  if (!m_errands.report) {
    m_errands.report = report;
    m_poked.raise();
  }
}

void Watchdog::annotate(const std::string& leftovers) {
  const std::lock_guard guard(m_mutex);
  m_errands.leftovers = leftovers;
}

bool Watchdog::interrupts() {
  m_poked.consume();
  return m_is_idle || errands().stop;
}

Watchdog::Errands Watchdog::errands() {
  const std::lock_guard guard(m_mutex);
  return m_errands;
}

void Watchdog::run() {
  std::optional<Instant> retry_at;
  while (!errands().stop && !m_tended.empty()) {
    try {
      retry_at ? os::sleep_until({*retry_at, this}) : await_work();
      retry_at = now() + std::min(k_retry_interval, m_tended.front().hold.lease.length / 20);
      tend_holds();
      retry_at.reset();
    } catch (const Interrupted&) {
      retry_at = now();
    } catch (const std::exception& error) {
      log::detail(cat("cannot renew: ", error.what()));
      publish([&error](News& news) { news.trouble = error.what(); });
      retry_at = retry_at.value_or(now());
    }
    m_is_idle = false;
  }
}

void Watchdog::await_work() {
  std::vector<Claim> claims;
  Deadline deadline{k_never, this};
  for (const Tended& tended : m_tended) {
    claims.push_back(tended.hold.claim);
    deadline = deadline.no_later_than(tended.renew_at);
  }
  if (!deadline.passed() &&
      (!errands().report || std::ranges::all_of(m_tended, &Tended::is_recorded))) {
    m_is_idle = true;
    m_backend.await_threat(claims, deadline);
    m_is_idle = false;
  }
}

void Watchdog::tend_holds() {
  for (auto tended = m_tended.begin(); tended != m_tended.end();) {
    const std::string key = tended->hold.claim.key;
    HoldStatus status;
    try {
      status = tend(*tended);
    } catch (const Error&) {
      // Another server may have news, so the next round starts with the hold after this one.
      std::rotate(m_tended.begin(), tended + 1, m_tended.end());
      throw;
    }
    tended = status.standing == Standing::lost ? m_tended.erase(tended) : tended + 1;
    publish([&](News& news) {
      news.lease = earliest_lease(m_tended, &Tended::hold);
      if (status.standing == Standing::lost) {
        news.lost_key = key;
      } else if (status.standing == Standing::revoked && !news.revocation.skips_grace) {
        news.revoked_key = key;
        news.revocation = status.revocation;
      }
    });
  }
  publish([this](News& news) {
    news.trouble.clear();
    news.has_recorded = news.has_recorded || (news.lost_key.empty() && news.revoked_key.empty() &&
                                              std::ranges::all_of(m_tended, &Tended::is_recorded));
  });
}

// One request. A renewal that is due goes before anything else.
HoldStatus Watchdog::tend(Tended& tended) {
  Claim& claim = tended.hold.claim;
  const Deadline deadline{now() + std::min(m_timeout, tended.hold.lease.request_timeout()), this};
  const Errands wanted = errands();
  const bool has_new_leftovers =
      std::exchange(claim.leftovers, wanted.leftovers) != wanted.leftovers;
  if (now() >= tended.renew_at) {
    return renew(tended, deadline);
  }
  if (wanted.report && !tended.is_recorded) {
    HoldStatus status = m_backend.record(claim, *wanted.report, deadline);
    tended.is_recorded = true;
    return status;
  }
  return has_new_leftovers && tended.renew_at != k_never ? renew(tended, deadline)
                                                         : m_backend.check(claim, deadline);
}

HoldStatus Watchdog::renew(Tended& tended, const Deadline& deadline) {
  Hold& hold = tended.hold;
  const Instant sent = now();
  if (tended.fixed_end != k_never) {
    hold.claim.lease = std::max(time_until(tended.fixed_end), 1ms);
  }
  HoldStatus status = m_backend.renew(hold.claim, deadline);
  if (status.standing != Standing::lost) {
    hold.lease = {sent, status.valid_for};
    tended.renew_at = sent + status.valid_for >= tended.fixed_end ? k_never : hold.lease.renew_at();
  }
  return status;
}

void Watchdog::publish(const std::function<void(News&)>& change) {
  const std::lock_guard guard(m_mutex);
  const News before = m_news;
  change(m_news);
  if (m_news != before) {
    m_published.raise();
  }
}

} // namespace dlock
