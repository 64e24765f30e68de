#include "cli/deploying.hpp"

#include "naming/name_template.hpp"
#include "os/account.hpp"
#include "os/host.hpp"

namespace dlock::cli {

namespace {

std::string within_limit(const Settings& settings, OptionName name, std::string_view text) {
  if (text.size() > k_longest_note) {
    throw settings.complaint(name,
                             cat("it is past the limit of ", k_longest_note, " bytes; shorten it"));
  }
  return std::string(trim(text));
}

std::string expanded(const Settings& settings, OptionName name, const naming::Job& job) {
  return within_limit(settings, name, settings.about(name, [&] {
    return naming::expand_text(settings.text(name).value_or(""), job, k_longest_note);
  }));
}

void read_dedupe_key(const Settings& settings, const naming::Job& job, std::vector<Claim>& claims) {
  if (claims.front().dedupe == 0ms) {
    throw settings.complaint("dedupe-key", "it needs --dedupe, which says for how long");
  }
  if (claims.size() > 1) {
    throw settings.complaint("dedupe-key", "several names can have different latest runs; give it "
                                           "to a dlock with one name, inside one with the others");
  }
  claims.front().dedupe_key = expanded(settings, "dedupe-key", job);
  if (claims.front().dedupe_key.empty()) {
    throw settings.complaint("dedupe-key",
                             "it is empty, so that every run would be a repeat; give a value");
  }
}

void read_supersede(const Settings& settings, std::vector<Claim>& claims) {
  // A tick's twins would displace each other.
  settings.exclude("supersede", "schedule");
  for (Claim& claim : claims) {
    claim.supersede = settings.choice("supersede", k_supersessions, "").value;
  }
  if (const Claim& claim = claims.front(); claim.type.access != Access::exclusive) {
    throw settings.complaint("supersede", cat("a ", claim.type.name,
                                              " lock would let the newest run beside older ones; "
                                              "choose a type with one holder"));
  }
}

void read_pool(const Settings& settings, Plan& plan) {
  for (const OptionName name :
       std::initializer_list<OptionName>{"schedule", "dedupe", "supersede"}) {
    if (settings.has(name)) {
      throw settings.complaint(name,
                               "it is about one name, and --any has none that all runs take; give "
                               "it to a dlock around this one, with a name of its own");
    }
  }
  plan.need = Need::any;
  // A run inside one that has a member re-enters that.
  const auto outer = os::environment_variable("DLOCK_KEY");
  std::stable_partition(plan.claims.begin(), plan.claims.end(),
                        [&outer](const Claim& claim) { return claim.key == outer; });
}

} // namespace

void read_deploy_options(const Settings& settings, const naming::Job& job, Plan& plan) {
  if (settings.flag("any")) {
    read_pool(settings, plan);
  }
  if (settings.has("dedupe-key")) {
    read_dedupe_key(settings, job, plan.claims);
  }
  if (settings.has("supersede")) {
    read_supersede(settings, plan.claims);
  }
}

std::string read_note(const Settings& settings, const naming::Job& job) {
  return expanded(settings, "note", job);
}

std::string read_note(const Settings& settings) {
  return within_limit(settings, "note", settings.text("note").value_or(""));
}

std::string operators_name() {
  return printable(cat(os::user_label(), "@", os::host_name()));
}

} // namespace dlock::cli
