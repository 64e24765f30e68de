#include "supervise/run_result.hpp"

#include "base/text.hpp"

#include <sys/wait.h>

#include <cstring>

namespace dlock {

static_assert(std::is_trivially_copyable_v<RunFacts>);

RunResult RunResult::failure(const std::exception& error) {
  const auto* known = dynamic_cast<const Error*>(&error);
  return {.facts = {.fault = known != nullptr ? known->fault() : Fault::internal},
          .message = error.what()};
}

RunResult RunResult::interruption(int signal) {
  return {{.outcome = Outcome::cancelled, .wait_status = W_EXITCODE(0, signal)}};
}

std::string RunResult::encode() const {
  std::string bytes(sizeof facts, '\0');
  std::memcpy(bytes.data(), &facts, sizeof facts);
  return cat(bytes, output, '\0', message);
}

RunResult RunResult::decode(std::string_view bytes) {
  const auto [output, message] = cut(bytes.substr(sizeof(RunFacts)), {"\0", 1});
  RunResult result{.message = std::string(message.value_or("")), .output = std::string(output)};
  std::memcpy(&result.facts, bytes.data(), sizeof result.facts);
  return result;
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

} // namespace dlock
