#include "supervise/verdict.hpp"

#include "base/text.hpp"

#include <sys/wait.h>

#include <cstring>

namespace dlock {

static_assert(std::is_trivially_copyable_v<VerdictFacts>);

Verdict Verdict::failure(const std::exception& error) {
  const auto* known = dynamic_cast<const Error*>(&error);
  return {.facts = {.fault = known != nullptr ? known->fault() : Fault::internal},
          .message = error.what()};
}

Verdict Verdict::interruption(int signal) {
  return {{.ending = Ending::cancelled, .wait_status = W_EXITCODE(0, signal)}};
}

std::string Verdict::encode() const {
  std::string bytes(sizeof facts, '\0');
  std::memcpy(bytes.data(), &facts, sizeof facts);
  return cat(bytes, output, '\0', message);
}

Verdict Verdict::decode(std::string_view bytes) {
  const auto [output, message] = cut(bytes.substr(sizeof(VerdictFacts)), {"\0", 1});
  Verdict verdict{.message = std::string(message.value_or("")), .output = std::string(output)};
  std::memcpy(&verdict.facts, bytes.data(), sizeof verdict.facts);
  return verdict;
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

} // namespace dlock
