#include "cli/options/settings.hpp"
#include "cli/output/print.hpp"
#include "os/process.hpp"

#include <filesystem>

namespace dlock::cli {

namespace {

struct Shell {
  std::string_view name;
  std::string_view alias;
};

constexpr std::array<Shell, 3> k_shells{{{"bash", ""}, {"zsh", ""}, {"sh", "dash"}}};

// The outer subshell outlives a stopped job, to report why it was stopped. The job is no condition
// of `||` or `if`, because that would turn `set -e` off inside the function. A release that was
// stopped with the job, before it could be told from it, is repeated.
constexpr std::string_view k_function = R"sh(locked() (
  _dlock_text=$(@DLOCK@ begin-function "$@") || exit
  eval "$_dlock_text"
  case $- in *e*) _dlock_errexit=-e ;; *) _dlock_errexit=+e ;; esac
  set +e
  (set "$_dlock_errexit"; "$@"; exit)
  _dlock_status=$?
  set -- @DLOCK@ release ${_dlock_quiet:+--quiet} --log-format "$_dlock_log_format" \
    --status "$((_dlock_status & 255))" "$_dlock_handle"
  "$@" || { _dlock_failure=$?; [ "$_dlock_failure" -gt 128 ] || exit "$_dlock_failure"; "$@"; } || exit
  exit "$_dlock_status"
)
)sh";

} // namespace

Exit execute_shell_init(const Settings& settings) {
  choose(k_shells, settings.operands().front());
  os::require_proc();
  // The full path, so that the function works under cron's PATH too.
  const std::string program = shell_word(std::filesystem::read_symlink("/proc/self/exe").string());
  print(replace_all(k_function, "@DLOCK@", program));
  return {};
}

} // namespace dlock::cli
