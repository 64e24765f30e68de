#pragma once

#include "backend/registry.hpp"
#include "base/choice.hpp"
#include "os/host.hpp"
#include "support/catch.hpp"

// Clients of every row of the registry, on the server that DLOCK_TEST_URL_<name> gives;
// tests/native starts those.
namespace dlock {

constexpr Duration k_patience = 30s;

inline Strings stores_to_test() {
  Strings names = names_in(stores());
  std::erase(names, os::environment_variable("DLOCK_TEST_LEFT_OUT"));
  return names;
}

inline Deadline soon() {
  return {now() + k_patience};
}

template <typename Condition>
bool eventually(const Condition& condition, Duration pause = 10ms) {
  for (const Deadline deadline = soon(); !deadline.passed();
       os::sleep_until(deadline.within(pause))) {
    if (condition()) {
      return true;
    }
  }
  return false;
}

// One run, with a connection of its own.
struct Client {
  Attempt attempt(IfBusy if_busy = IfBusy::give_up) const {
    return backend->try_acquire(claim, if_busy, soon());
  }

  bool takes(IfBusy if_busy = IfBusy::give_up) {
    const Attempt result = attempt(if_busy);
    grant = std::holds_alternative<Grant>(result) ? std::get<Grant>(result) : Grant();
    return std::holds_alternative<Grant>(result);
  }

  bool queues() const { return std::holds_alternative<Busy>(attempt(IfBusy::queue)); }
  bool release(Outcome outcome = Outcome::ran) const {
    return backend->release(claim, {outcome}, soon());
  }
  Standing check() const { return backend->check(claim, soon()).standing; }
  Standing renew() const { return backend->renew(claim, soon()).standing; }

  Client& inside(const Client& parent) {
    claim.ancestors = parse_ancestry(ancestry_for_job(parent.claim));
    return *this;
  }

  // Only its lease can end such a hold.
  Client& for_a_moment() {
    claim.lease = k_shortest_lease;
    claim.has_process = false;
    return *this;
  }

  std::shared_ptr<Backend> backend;
  Claim claim;
  Grant grant;
};

class Arena {
public:
  explicit Arena(const std::string& store)
      : m_url(os::environment_variable("DLOCK_TEST_URL_" + store).value_or("")) {
    REQUIRE_FALSE(m_url.empty());
  }

  Client client(std::string_view type = "reentrant", int permits = 0) const {
    return {open_backend({.url = m_url}),
            {.key = key,
             .owner = new_owner(),
             .type = choose(k_lock_types, type),
             .permits = permits,
             .history = 1h,
             .host = "web1",
             .pid = 7,
             .command = "job.sh"}};
  }

  Client holder(std::string_view type = "reentrant", int permits = 0) const {
    Client made = client(type, permits);
    REQUIRE(made.takes());
    return made;
  }

  LockState state() const { return client().backend->inspect(key, soon()); }
  LockState revoke(const std::string& owner = "", const Revocation& revocation = {}) const {
    return client().backend->revoke(key, owner, revocation, soon());
  }

  LockState freeze(const FreezeOrder& order = {"ann@web2"}) const {
    return client().backend->freeze(key, order, soon());
  }
  LockState thaw() const { return client().backend->thaw(key, soon()); }

  std::string key = "lock:" + new_owner();

private:
  std::string m_url;
};

} // namespace dlock

#define FOR_EVERY_STORE                                                                            \
  const std::string store = GENERATE(from_range(stores_to_test()));                                \
  INFO(store);                                                                                     \
  Arena arena(store)
