#include "backend/redis/client/protocol.hpp"
#include "backend/redis/client/settings.hpp"
#include "backend/redis/topology/topology.hpp"
#include "base/choice.hpp"
#include "fuzz/targets.hpp"
#include "lock/lock_type.hpp"
#include "lock/strategy.hpp"
#include "naming/name_template.hpp"
#include "net/url.hpp"
#include "support/catch.hpp"

#include <random>

using namespace dlock;

TEST_CASE("durations") {
  CHECK(parse_duration("500ms") == 500ms);
  CHECK(parse_duration("1.5s") == 1500ms);
  CHECK(parse_duration("1h30m") == 90min);
  CHECK(parse_duration(" 1H 30 M\r") == 90min);
  CHECK(parse_duration("7d") == 168h);
  CHECK(parse_duration("10") == 10s);
  CHECK(parse_duration(".25") == 250ms);
  CHECK(parse_duration("0.0001ms") == 1ms);
  for (const char* wrong :
       {"", "s", "-1", "1x", "1h30", "1s1s", "1s1m", "1,5s", "1e3", "inf", "1..2", "1 2"}) {
    INFO(wrong);
    CHECK(fails_with(Fault::usage, "not a duration", [&] { parse_duration(wrong); }));
  }
  CHECK(
      fails_with(Fault::usage, "limit of 3650d", [] { parse_duration("99999999999999999999d"); }));
  CHECK(rounded_duration(4250ms) == "4.2s");
  CHECK(rounded_duration(187s) == "3m07s");
  CHECK(rounded_duration(52h) == "2d04h");
}

TEST_CASE("types and strategies are read in Java's spellings too") {
  CHECK(choose(k_lock_types, "RE_ENTRANT_LOCK").name == "reentrant");
  CHECK(choose(k_lock_types, "Write_Lock").name == "write");
  CHECK(choose(k_lock_types, " FAIR\r").name == "fair");
  CHECK(choose(k_strategies, "FAIL_FAST").name == "fail-fast");
  CHECK(choose(k_strategies, "retry-then-fallback").total_wait(2s, 3) == 6s);
  CHECK(fails_with(Fault::usage, "reentrant, fair", [] { choose(k_lock_types, ""); }));
}

TEST_CASE("templates") {
  setenv("EVENT", R"({"items":[{"id":7},"b"],"none":null})", 1);
  setenv("EMPTY", "", 1);
  setenv("TZ", "Pacific/Kiritimati", 1);
  naming::Job job{{"/opt/Job.sh", R"({"order":{"id":"A<1>"}})", "a b", "--order-id", "7", "--x=Y"}};
  job.time = std::chrono::sys_days(std::chrono::year(2030) / 1 / 31) + 23h;
  const auto name = [&job](std::string_view text) { return naming::expand(text, job); };

  CHECK(name("job:<2>:<9>") == "job:a b:");
  CHECK(name("<0|basename|lower>") == "job.sh");
  CHECK(name("<--order-id>/<--x>") == "7/Y");
  CHECK(name("<1.order.id>") == "A<1>");
  CHECK(name("<env:EVENT.items.0.id><env:EVENT.items.1>") == "7b");
  CHECK(name("<env:EMPTY:-Main|lower><9:-x.y><env:EVENT.none:-z>") == "mainx.yz");
  CHECK(name("<date> <date:%Y.%m.%d-%H> <date:%s>") == "2030-01-31 2030.01.31-23 1896130800");
  CHECK(name("<<1> <ENV: EMPTY :-a>\r") == "<1> a");
  CHECK(name("<9:-abc|hash>") == "ba7816bf8f01cfea414140de5dae2223");

  for (const auto& [text, cause] :
       std::vector<std::pair<const char*, const char*>>{{"<env:EMPTY>", "unset or empty"},
                                                        {"x<--id>", "no value for that option"},
                                                        {"x<1.order.no>", "no value at that path"},
                                                        {"x<9.a>", "no such argument"},
                                                        {"<2.a>", "not JSON"},
                                                        {"<nope>", "unknown placeholder"},
                                                        {"<env>", "unknown placeholder"},
                                                        {"<1|upper>", "basename, hash, lower"},
                                                        {"a<1", "without '>'"},
                                                        {"<9>", "empty name"},
                                                        {"<1|lower:-x>", "default before"},
                                                        {"order:#{#order.id}", "'order:<1.id>'"}}) {
    INFO(text);
    CHECK(fails_with(Fault::usage, cause, [&name, wrong = text] { name(wrong); }));
  }
}

TEST_CASE("two different jobs never share a name unnoticed") {
  const auto name = [](std::string_view text, const Strings& words) {
    return naming::expand(text, {words});
  };
  CHECK(name("<@>", {"job", "a b"}) != name("<@>", {"job", "a", "b"}));
  CHECK(name("x<@>", {"job", ""}) != name("x<@>", {"job"}));
  CHECK(fails_with(Fault::usage, "twice", [&] { name("<--id>", {"job", "--id=1", "--id", "2"}); }));
  CHECK(fails_with(Fault::usage, "no value", [&] { name("<--id>", {"job", "--id", "--force"}); }));
  CHECK(fails_with(Fault::usage, "too large",
                   [&] { name("<1.n>", {"job", R"({"n":123456789012345678901234})"}); }));
  CHECK(fails_with(Fault::usage, "-c was given no",
                   [] { naming::expand("x<1>", {{"echo"}, true}); }));
}

TEST_CASE("Redis URLs") {
  const auto read = [](const char* url) { return redis::Settings::read({.url = url}); };
  const auto full = read("REDISS://us%65r:p@s/s:%25@Host,[::1]:7000/3");
  CHECK(full.seeds == redis::Addresses{{"Host", 6379}, {"::1", 7000}});
  CHECK(full.login.user == "user");
  CHECK(full.login.password() == "p@s/s:%");
  CHECK(full.login.database == 3);
  CHECK(full.tls);
  CHECK(read("cache:6380").seeds == redis::Addresses{{"cache", 6380}});
  CHECK(read("unix:///run/redis@a/r.sock?db=2").seeds == redis::Addresses{{"/run/redis@a/r.sock"}});
  CHECK(read("unix://:pw@/r.sock").login.password() == "pw");
  const auto sentinel = read("redis+sentinel://a,b:1/main/4");
  CHECK(sentinel.seeds == redis::Addresses{{"a", 26379}, {"b", 1}});
  CHECK(sentinel.master_name == "main");
  CHECK(sentinel.login.database == 4);
  for (const char* wrong :
       {"redis://", "redis://u:s3cret", "redis://:s3cret@h:0", "redis://::1", "redis://h/s3cret",
        "redis://:s3cret%@h", "redis://h?s3cret", "redis://h?password=a@s3cret", "unix://s3cret",
        "redis+sentinel://h", "s3cret"}) {
    INFO(wrong);
    CHECK(fails_with(Fault::usage, "URL is not valid", [&] { read(wrong); }));
    CHECK_FALSE(fails_with(Fault::usage, "s3cret", [&] { read(wrong); }));
  }
  CHECK(without_secrets("postgres://u:a@b@h/d?sslpassword=c&x=1") ==
        "postgres://u:***@h/d?sslpassword=***&x=1");
  CHECK(without_secrets("redis://h?db=1&Pass_word=a&%70assword=b") ==
        "redis://h?db=1&Pass_word=***&%70assword=***");
  CHECK(without_secrets("h:1,password=a&b,c,ssl=True") == "h:1,password=***,***,ssl=True");
  CHECK(without_secrets("postgres://h/d?pass%77ord=a@b") == "postgres://***");
  CHECK(without_secrets("redis://s3cret:@h") == "redis://***@h");
  CHECK(without_secrets("postgres://role@h/d") == "postgres://role@h/d");
  CHECK(without_secrets("redis://u:mypassword=1@h") == "redis://u:***@h");
  CHECK(without_secrets("postgres://h/d?password=a@b") == "postgres://***");
}

TEST_CASE("redirects name IPv6 nodes without brackets, and the same host by nothing") {
  const net::Address asked{"seed", 1};
  CHECK(redis::parse_node_address("fe80::1:7000", asked) == net::Address{"fe80::1", 7000});
  CHECK(redis::parse_node_address(":7000", asked) == net::Address{"seed", 7000});
  CHECK_FALSE(redis::parse_node_address("seed", asked));
}

TEST_CASE("a reply costs no more memory than its bytes") {
  redis::ReplyReader reader;
  reader.feed("*2000000000\r\n:1\r\n");
  CHECK_FALSE(reader.next(100));
  reader.feed("$2000000000\r\n" + std::string(100, 'x'));
  CHECK(fails_with(Fault::unsuitable, "does not end", [&] { reader.next(100); }));
}

TEST_CASE("every parser keeps its properties on mutated input") {
  std::mt19937 random(20270102); // NOLINT(cert-*)
  const auto below = [&random](size_t bound) { return random() % bound; };
  for (const fuzz::Target& target : fuzz::targets()) {
    for (int round = 0; round < 3000; ++round) {
      std::string input(target.seeds[below(target.seeds.size())]);
      for (size_t edits = below(4); edits > 0; --edits) {
        const std::string_view donor = target.seeds[below(target.seeds.size())];
        const std::string piece = below(4) == 0
                                      ? std::string(1, static_cast<char>(random()))
                                      : std::string(donor.substr(below(donor.size()), below(8)));
        input.replace(below(input.size() + 1), below(4), piece);
      }
      INFO(target.name << ": " << printable(input));
      REQUIRE_NOTHROW(target.check(input));
    }
  }
}
