#include "fuzz/targets.hpp"

#include "backend/queue/lock_rules.hpp"
#include "backend/redis/client/settings.hpp"
#include "backend/redis/keys.hpp"
#include "backend/redis/script.hpp"
#include "cli/handle.hpp"
#include "cli/options/configuration.hpp"
#include "naming/name_template.hpp"
#include "net/url.hpp"
#include "schedule/ticks.hpp"

namespace dlock::fuzz {

namespace {

void require(bool holds, const char* property) {
  if (!holds) {
    throw std::logic_error(property);
  }
}

// Bad input may be refused, with an Error.
template <void (*check)(std::string_view)>
void refusable(std::string_view input) try {
  check(input);
} catch (const Error& error) {
  require(error.fault() != Fault::internal, "bad input is not an internal failure");
}

void check_template(std::string_view input) {
  const auto [name_template, argument] = cut(input, "\n");
  const naming::Job job{{"/bin/job", std::string(argument.value_or("")), "--id=7"}};
  require(!trim(naming::expand(name_template, job)).empty(), "a name is never empty");
  require(naming::expand("[<1>]", job) == cat("[", trim(job.words[1]), "]"),
          "values are inserted as text");
}

void check_duration(std::string_view input) {
  const Duration duration = parse_duration(input);
  require(duration >= 0ms && duration <= k_longest_duration, "durations are within the limit");
  require(parse_duration(format_duration(duration)) == duration, "durations survive formatting");
}

void check_schedule(std::string_view input) {
  const schedule::Expression expression(input);
  require(schedule::Expression(expression.text()).text() == expression.text(),
          "a schedule survives being stored");
  const schedule::Ticks ticks(expression, [](schedule::Time) { return 0s; });
  const schedule::Time time(1'800'000'000s);
  require(ticks.first_after(ticks.last_until(time)) > time, "a schedule fires");
}

void check_url(std::string_view input) {
  const std::string shown = without_secrets(input);
  for (const std::string_view secret : secrets_in(shown)) {
    require(secret == "***", "nothing secret is left in a shown URL");
  }
  const auto settings = redis::Settings::read({.url = std::string(input)});
  require(!settings.seeds.empty() && settings.login.database >= 0, "a URL names a server");
  require(!settings.login.password || settings.login.password().empty() ||
              !secrets_in(input).empty(),
          "every password is known as a secret");
}

void check_handle(std::string_view input) {
  const std::string handle = cli::encode_handle(cli::decode_handle(input));
  require(cli::encode_handle(cli::decode_handle(handle)) == handle, "handles survive encoding");
  require(shell_word(handle) == handle, "a handle needs no quoting");
}

void check_ancestry(std::string_view input) {
  const Claim claim{.owner = new_owner(), .ancestors = parse_ancestry(input)};
  const Strings owners = parse_ancestry(ancestry_for_job(claim));
  require(std::ranges::all_of(owners, is_owner) && owners.back() == claim.owner,
          "a job knows its own run");
}

void check_record(std::string_view input) {
  const std::string text = queue::Record::decode(input).encode();
  require(queue::Record::decode(text).encode() == text, "records survive encoding");
  const Claim claim{.key = "key", .owner = new_owner(), .history = 1h};
  const queue::Ticket ticket{queue::Claimant::of(claim, {}), 1};
  queue::LockRules rules(claim.key, {decltype(queue::Snapshot::time)(1000h), text, 1, {ticket}});
  rules.describe();
  if (const queue::Ticket& own = *rules.ticket_of(claim.owner);
      !rules.obstacles(claim, own).any()) {
    rules.grant(claim, own, nullptr);
    require(rules.hold_of(claim.owner)->token > queue::Record::decode(text).token, "tokens rise");
  }
}

void check_reply(std::string_view input) {
  redis::ReplyReader reader;
  reader.feed(input);
  while (const auto reply = reader.next(input.size())) {
    redis::read_lock_state("key", *reply);
  }
}

void check_text(std::string_view input) {
  const std::string shown = printable(input);
  require(printable(shown) == shown && shown.find_first_of("\033\n\r\a") == std::string::npos,
          "shown text is inert");
  require(display_width(fit(shown, 10)) <= 10, "text fits its column");
  require(percent_decode(percent_encode(input)) == input, "percent-encoding loses nothing");
  const std::string key(input);
  const auto side = redis::Keys::parse_side_key(redis::Keys(key).all("")[2]);
  require(side && side->first == key && side->second == "state", "a side key names its lock");
}

void check_configuration(std::string_view input) {
  cli::parse_configuration(input, "/etc/dlock/config.toml");
}

} // namespace

const std::vector<Target>& targets() {
  static const std::vector<Target> table{
      {"template",
       refusable<check_template>,
       {"job:<1>\nx", "<1.a.0|lower|hash>\n{\"a\":[\"B\"]}",
        "<env:X:-y><<<--id><@><date:%Y%s>#{a.b}", "<0|basename><host>"}},
      {"duration", refusable<check_duration>, {"1h30m", "1.5s", "500ms", " 7D ", "30", "3650d"}},
      {"schedule",
       refusable<check_schedule>,
       {"*/5 1-3,7 29 feb-jun/2 MON", "@weekly", "0 0 31 4 7"}},
      {"url",
       refusable<check_url>,
       {"redis://u:p%40@h:1,[::1]:2/3", "unix:///a/b?db=1&password=x",
        "rediss+sentinel://:p@a,b:1/m/2", "h:6379", "h:1,password=a@b,ssl=True",
        "e?&rp@1password=&p@x"}},
      {"handle",
       refusable<check_handle>,
       {"dlock-0123456789abcdef0123456789abcdef:read:lock%3aa:b"}},
      {"ancestry", refusable<check_ancestry>, {"dlock-0123456789abcdef0123456789abcdef,x, dlock-"}},
      {"record",
       refusable<check_record>,
       {"dlock-1 token=5 history_until=9999999999 acquired=1\nhold owner=a type=read since=4 "
        "position=1 slot=0 "
        "kept_until=9 history=5 finished=1\nrun started=1 host=h%20 status=0",
        "dlock-1\nnewest unknown=1\nschedule unknown=1"}},
      {"reply",
       refusable<check_reply>,
       {"*4\r\n$3\r\nnow\r\n:5\r\n$7\r\nholders\r\n*1\r\n*2\r\n$7\r\nexpires\r\n:9\r\n",
        "-ERR x\r\n$-1\r\n+OK\r\n"}},
      {"text",
       refusable<check_text>,
       {"a\033[31m\xff\xe2\x80\xae\xe6\x97\xa5", "a{b}:dlock:state:{c}", "%zz"}},
      {"configuration",
       refusable<check_configuration>,
       {"url = \"redis://h\" # c\nlease = 1.5\nverbose = true\n", "[="}},
  };
  return table;
}

} // namespace dlock::fuzz
