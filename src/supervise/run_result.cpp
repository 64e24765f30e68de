#include "supervise/run_result.hpp"

#include <sys/wait.h>

namespace dlock {

RunResult RunResult::failure(const std::exception& error) {
  const auto* known = dynamic_cast<const Error*>(&error);
  return {.message = error.what(), .fault = known != nullptr ? known->fault() : Fault::internal};
}

RunResult RunResult::interruption(int signal) {
  return {.outcome = Outcome::cancelled, .wait_status = W_EXITCODE(0, signal)};
}

void RunResult::write(FieldWriter& fields) const {
  fields.add("outcome", name_of(outcome))
      .add("message", message)
      .add("fault", static_cast<int64_t>(fault))
      .add("exec_error", exec_error)
      .add("wait_status", wait_status)
      .add("waited", waited)
      .add("ran", ran)
      .add("member", member)
      .add("release_failed", release_failed ? 1 : 0)
      .add("guardian_stays", guardian_stays ? 1 : 0)
      .add("is_recorded", is_recorded ? 1 : 0);
  for (size_t i = 0; i < grants.size(); ++i) {
    fields.add(cat("token", i), std::optional(grants[i].token)).add(cat("slot", i), grants[i].slot);
  }
}

RunResult RunResult::read(const FieldReader& fields) {
  const auto* name = std::ranges::find(k_outcome_names, fields.text("outcome"));
  const auto status = fields.optional_number("wait_status");
  RunResult result{.outcome = name != k_outcome_names.end()
                                  ? static_cast<Outcome>(name - k_outcome_names.begin())
                                  : Outcome::error,
                   .message = fields.text("message"),
                   .fault = static_cast<Fault>(fields.number("fault")),
                   .exec_error = static_cast<int>(fields.number("exec_error")),
                   .wait_status = status ? std::optional(static_cast<int>(*status)) : std::nullopt,
                   .waited = fields.span("waited"),
                   .ran = fields.optional_number("ran") ? std::optional(fields.span("ran"))
                                                        : std::nullopt,
                   .member = fields.text("member"),
                   .release_failed = fields.number("release_failed") != 0,
                   .guardian_stays = fields.number("guardian_stays") != 0,
                   .is_recorded = fields.number("is_recorded") != 0};
  for (size_t i = 0; const auto token = fields.optional_number(cat("token", i)); ++i) {
    result.grants.push_back({*token, fields.optional_number(cat("slot", i))});
  }
  return result;
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

} // namespace dlock
