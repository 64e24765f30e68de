#include "lock/watchdog.hpp"

#include "base/error.hpp"
#include "base/log.hpp"

#include <utility>

namespace dlock {

namespace {

// Well under the time that a new holder of a restarted store waits for the old one.
constexpr Duration k_retry_interval = 100ms;

} // namespace

Lease first_to_end(const std::vector<Hold>& holds) {
  return std::ranges::min_element(holds, {}, [](const Hold& hold) { return hold.lease.expiry(); })
      ->lease;
}

Watchdog::Watchdog(Backend& backend, std::vector<Hold> holds, bool renews, Duration timeout)
    : m_backend(backend), m_timeout(timeout), m_news{.lease = first_to_end(holds)} {
  for (Hold& hold : holds) {
    const Instant fixed_end = renews ? k_never : hold.lease.sent + hold.claim.lease;
    // A store may grant less than a fixed lease at a time.
    const bool has_all = !renews && hold.lease.length >= hold.claim.lease;
    const Instant renew_at = has_all ? k_never : hold.lease.renew_at();
    m_tended.push_back({std::move(hold), fixed_end, renew_at});
  }
  m_thread = std::thread([this] { run(); });
}

Watchdog::~Watchdog() {
  {
    const std::lock_guard guard(m_mutex);
    m_stopping = true;
  }
  m_poked.raise();
  m_thread.join();
}

Watchdog::News Watchdog::read_news() {
  m_published.consume();
  const std::lock_guard guard(m_mutex);
  return m_news;
}

void Watchdog::annotate(const std::string& note) {
  const std::lock_guard guard(m_mutex);
  m_new_note = note;
  m_poked.raise();
}

void Watchdog::run() {
  bool first = true;
  Instant retry_at{};
  while (take_orders()) {
    try {
      os::sleep_until({retry_at, this});
      if (std::exchange(first, false)) {
        await_work();
      }
      retry_at = now() + std::min(k_retry_interval, m_tended.front().hold.lease.length / 20);
      tend_holds();
      retry_at = {};
      await_work();
    } catch (const Interrupted&) {
      retry_at = {};
    } catch (const std::exception& error) {
      log::detail(cat("cannot renew: ", error.what()));
      publish([&error](News& news) { news.trouble = error.what(); });
    }
  }
}

// Returns whether to go on.
bool Watchdog::take_orders() {
  const std::lock_guard guard(m_mutex);
  if (const auto note = std::exchange(m_new_note, std::nullopt)) {
    for (Tended& tended : m_tended) {
      tended.hold.claim.note = *note;
      tended.renew_at = tended.renew_at == k_never ? k_never : now();
    }
  }
  return !m_stopping && !m_tended.empty();
}

void Watchdog::tend_holds() {
  for (auto tended = m_tended.begin(); tended != m_tended.end();) {
    Standing standing = Standing::held;
    try {
      standing = tend(*tended);
    } catch (const Error&) {
      // Another server may have news, so the next round starts with the hold after this one.
      std::rotate(m_tended.begin(), tended + 1, m_tended.end());
      throw;
    }
    if (standing == Standing::held) {
      ++tended;
      continue;
    }
    const std::string loss =
        cat("lock ", quote(tended->hold.claim.key),
            standing == Standing::revoked ? " was revoked by release --force"
                                          : " was lost: it is gone from the store");
    publish([&loss](News& news) { news.loss = loss; });
    tended = m_tended.erase(tended);
  }
  publish([](News& news) { news.trouble.clear(); });
}

Standing Watchdog::tend(Tended& tended) {
  Hold& hold = tended.hold;
  const Instant sent = now();
  const Deadline deadline{sent + std::min(m_timeout, hold.lease.request_timeout()), this};
  if (sent < tended.renew_at) {
    return m_backend.check(hold.claim, deadline);
  }
  if (tended.fixed_end != k_never) {
    hold.claim.lease = std::max(time_until(tended.fixed_end), 1ms);
  }
  const Renewal renewal = m_backend.renew(hold.claim, deadline);
  if (renewal.standing == Standing::held) {
    hold.lease = {sent, renewal.valid_for};
    tended.renew_at =
        sent + renewal.valid_for >= tended.fixed_end ? k_never : hold.lease.renew_at();
    const auto expiry = [](const Tended& other) { return other.hold.lease.expiry(); };
    const Lease earliest = std::ranges::min_element(m_tended, {}, expiry)->hold.lease;
    publish([&earliest](News& news) { news.lease = earliest; });
  }
  return renewal.standing;
}

void Watchdog::await_work() {
  std::vector<Claim> claims;
  Deadline deadline{k_never, this};
  for (const Tended& tended : m_tended) {
    claims.push_back(tended.hold.claim);
    deadline = deadline.no_later_than(tended.renew_at);
  }
  if (!claims.empty()) {
    m_backend.await_threat(claims, deadline);
  }
}

void Watchdog::publish(const std::function<void(News&)>& change) {
  const std::lock_guard guard(m_mutex);
  const News before = m_news;
  change(m_news);
  if (m_news.lease.sent != before.lease.sent || m_news.loss != before.loss ||
      m_news.trouble != before.trouble) {
    m_published.raise();
  }
}

} // namespace dlock
