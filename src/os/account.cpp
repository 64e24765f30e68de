#include "os/account.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "os/descriptor.hpp"
#include "os/files.hpp"
#include "os/host.hpp"
#include "os/library.hpp"
#include "os/name_service.hpp"

#include <fcntl.h>
#include <pwd.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <memory>

namespace dlock::os {

namespace {

constexpr const char* k_getent = "/usr/bin/getent";

using Stream = std::unique_ptr<FILE, int (*)(FILE*)>;

Error cannot_look_up(const std::string& reason) {
  return {Fault::unsuitable, cat("cannot look up user ", geteuid(), ": ", reason,
                                 ", or do without <user> and give local: a folder")};
}

std::optional<Account> own_entry_in(const Stream& lines) {
  const uid_t user = geteuid();
  while (const passwd* const entry = lines ? fgetpwent(lines.get()) : nullptr) {
    if (entry->pw_uid == user && entry->pw_name[0] != '+' && entry->pw_name[0] != '-') {
      return Account{entry->pw_name, entry->pw_dir};
    }
  }
  return std::nullopt;
}

std::optional<Account> ask_c_library() {
  errno = 0;
  if (const passwd* const entry = getpwuid(geteuid())) {
    return Account{entry->pw_name, entry->pw_dir};
  }
  // Modules have several ways to say that there is none.
  if (errno != 0 && errno != ENOENT && errno != ESRCH && errno != EBADF && errno != EPERM) {
    throw cannot_look_up(errno_text(errno) + "; try again");
  }
  return std::nullopt;
}

// The host's own program can load the host's modules. Returns its wait status and its output.
std::pair<int, std::string> run_getent() {
  auto [ours, theirs] = socket_pair();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDOUT_FILENO);
  Strings words{k_getent, "passwd", cat(geteuid())};
  const std::array<char*, 4> argv{words[0].data(), words[1].data(), words[2].data(), nullptr};
  const auto callers = std::signal(SIGCHLD, SIG_DFL); // if it is ignored, there is no status
  pid_t pid = 0;
  int status = -1;
  if (posix_spawn(&pid, argv[0], &actions, nullptr, argv.data(), environ) == 0) {
    waitpid(pid, &status, 0);
  }
  posix_spawn_file_actions_destroy(&actions);
  std::signal(SIGCHLD, callers);
  return {status, receive_message(ours.get()).value_or("")};
}

// Of the sources, a self-contained build has only the files.
std::optional<Account> look_up_without_modules() {
  confine_name_service();
  const NameSources sources = NameSources::of("passwd");
  const bool has_getent = access(k_getent, X_OK) == 0;
  auto account = ask_c_library();
  const bool is_final = sources.is_plain && (sources.are_among({"files"}) ||
                                             (account && sources.words.front() == "files"));
  // A preloaded library may give the user a name, as on OpenShift.
  if (is_final && !(has_getent && environment_variable("LD_PRELOAD"))) {
    return account;
  }
  const std::string names = quote(join(sources.words, " "));
  if (!has_getent) {
    throw cannot_look_up(cat("this dlock can ask ", names, " only through ", k_getent,
                             "; install that, or the .deb"));
  }
  auto [status, line] = run_getent();
  account =
      status == 0 ? own_entry_in({fmemopen(line.data(), line.size(), "r"), fclose}) : std::nullopt;
  // It says the same of a source that is down.
  constexpr int k_no_entry = 2;
  if (account ||
      (status == W_EXITCODE(k_no_entry, 0) && sources.are_among({"files", "compat", "systemd"}))) {
    return account;
  }
  throw cannot_look_up(
      cat(k_getent, " gives no entry from ", names, ", which may be down; try again"));
}

} // namespace

const std::optional<Account>& own_account() {
  static const std::optional<Account> account =
      k_is_self_contained ? look_up_without_modules() : ask_c_library();
  return account;
}

std::string user_name() {
  const auto& account = own_account();
  return account ? account->name : cat(geteuid());
}

std::string user_label() {
  if (const auto account = own_entry_in({std::fopen("/etc/passwd", "re"), fclose})) {
    return account->name;
  }
  const std::string login = environment_variable("LOGNAME").value_or("");
  return login.empty() ? cat(geteuid()) : cat(login.substr(0, LOGIN_NAME_MAX), "#", geteuid());
}

} // namespace dlock::os

#ifdef DLOCK_SELF_CONTAINED
// The linker sends libpq's calls here. It finds the default role and ~/.postgresql by them.
extern "C" int __wrap_getpwuid_r(uid_t user, passwd* entry, char* /*room*/, size_t /*size*/,
                                 passwd** result) try {
  const auto& account = dlock::os::own_account();
  *result = account && user == geteuid() ? entry : nullptr;
  if (*result != nullptr) {
    *entry = {.pw_name = const_cast<char*>(account->name.c_str()),
              .pw_uid = user,
              .pw_dir = const_cast<char*>(account->home.c_str())};
  }
  return 0;
} catch (const std::exception&) {
  *result = nullptr;
  return EIO;
}
#endif
