#include "cli/output/report.hpp"

#include "base/log.hpp"
#include "cli/exit_status.hpp"
#include "cli/output/json.hpp"
#include "os/descriptor.hpp"
#include "os/files.hpp"
#include "supervise/plan.hpp"

#include <fcntl.h>

#include <cerrno>

namespace dlock::cli {

namespace {

Json describe_run(const RunResult& result, const std::vector<Claim>& claims, int busy_code) {
  const Claim& first = claims.front();
  Json keys = Json::array();
  for (const Claim& claim : claims) {
    keys.push_back(claim.key);
  }
  return {{"time", to_json(std::chrono::floor<Duration>(std::chrono::system_clock::now()))},
          {"outcome", name_of(result.outcome)},
          {"exit_status", exit_for(result, busy_code).shell_status()},
          {"key", first.key},
          {"keys", keys},
          {"type", first.type.name},
          {"host", first.host},
          {"pid", first.pid},
          {"command", first.command},
          {"user", first.user},
          {"note", known(first.note)},
          {"token", result.grants.empty() ? Json() : Json(result.grants.front().token)},
          {"tick", first.tick ? to_json(first.tick->time) : Json()},
          {"wait_ms", to_json(result.waited)},
          {"run_ms", to_json(result.ran)},
          {"message", result.message}};
}

} // namespace

std::function<void(const RunResult&)> open_report(const std::string& path,
                                                  const std::vector<Claim>& claims, int busy_code) {
  // O_NONBLOCK: a named pipe without a reader fails instead of hanging.
  const auto file = std::make_shared<os::Fd>(
      open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666));
  if (!*file) {
    const std::string problem = errno_text(errno);
    throw Error(Fault::usage, cat("--report: cannot open ", quote(path), ": ", problem,
                                  "; choose a file that this user may write"));
  }
  fcntl(file->get(), F_SETFL, O_APPEND);
  return [file, path, claims, busy_code](const RunResult& result) {
    // One write in append mode, so that concurrent runs never mix their lines.
    if (!os::append_whole(file->get(), json_line(describe_run(result, taken_claims(claims, result),
                                                              busy_code)))) {
      const std::string problem = errno_text(errno);
      log::error(cat("cannot write to ", quote(path), ": ", problem));
    }
  };
}

} // namespace dlock::cli
