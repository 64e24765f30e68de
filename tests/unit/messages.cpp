#include "os/signals.hpp"
#include "supervise/run_result.hpp"
#include "support/catch.hpp"

#include <random>

using namespace dlock;

TEST_CASE("a result crosses a socket whole") {
  std::mt19937 random(3); // NOLINT(cert-*)
  for (int round = 0; round < 500; ++round) {
    const auto maybe = [&random] {
      return random() % 2 == 0 ? std::optional<int>(random() % 3) : std::nullopt;
    };
    RunResult sent{.outcome = static_cast<Outcome>(random() % k_outcome_names.size()),
                   .fault = static_cast<Fault>(random() % 6),
                   .wait_status = maybe(),
                   .ran = maybe() ? std::optional(Duration(random() % 2)) : std::nullopt,
                   .guardian_stays = random() % 2 == 0};
    for (size_t i = random() % 65; i > 0; --i) {
      sent.message += static_cast<char>(random());
      sent.grants.push_back({static_cast<int64_t>(random()) << 20U, maybe()});
    }
    FieldWriter fields("result");
    sent.write(fields);
    const std::string text = fields.text() + " from_a_later_version=1";
    const RunResult got = RunResult::read(FieldReader(text));
    REQUIRE(std::tie(got.outcome, got.fault, got.wait_status, got.ran, got.guardian_stays,
                     got.message) == std::tie(sent.outcome, sent.fault, sent.wait_status, sent.ran,
                                              sent.guardian_stays, sent.message));
    REQUIRE(std::ranges::equal(got.grants, sent.grants, [](const Grant& a, const Grant& b) {
      return a.token == b.token && a.slot == b.slot;
    }));
  }
  CHECK(RunResult::read(FieldReader("result outcome=unheard-of")).outcome == Outcome::error);
}

TEST_CASE("every signal is read back from its name and its number") {
  for (int signal = 1; signal <= SIGRTMAX; signal = signal == SIGSYS ? SIGRTMIN : signal + 1) {
    const std::string name = os::signal_name(signal);
    for (const std::string& word :
         {name, to_lower(name), name.substr(3), cat(" ", signal, "\r\n")}) {
      CHECK(os::parse_signal(word) == signal);
    }
  }
  for (const char* word : {"", "0", "-9", "SIG", "TERM2", "65", "signal 32"}) {
    CHECK_FALSE(os::parse_signal(word));
  }
}

TEST_CASE("an owner can name its user") {
  for (const uint32_t user : {0U, 1U, 1000U, 65534U, 0xfffffffeU}) {
    const std::string owner = new_owner_for(user);
    CHECK(is_owner(owner));
    CHECK(user_of(owner) == user);
    CHECK(owner.substr(owner.size() - 15) != new_owner_for(user).substr(owner.size() - 15));
  }
}
