#include "os/account.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "os/descriptor.hpp"
#include "os/files.hpp"
#include "os/host.hpp"
#include "os/library.hpp"

#include <fcntl.h>
#include <pwd.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <memory>

namespace dlock::os {

namespace {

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

Strings user_databases() {
  const auto file = read_file(AT_FDCWD, "/etc/nsswitch.conf");
  if (!file && errno != ENOENT && errno != EACCES) {
    throw cannot_look_up(cat("/etc/nsswitch.conf: ", errno_text(errno), "; try again"));
  }
  const std::string text = file.value_or("");
  Strings names;
  for (const std::string_view line : split(text, '\n')) {
    const auto [database, sources] = cut(cut(line, "#").before, ":");
    const std::string words =
        replace_all(trim(database) == "passwd" ? sources.value_or("") : "", "\t", " ");
    for (const std::string_view word : split(words, ' ')) {
      if (!trim(word).empty() && word.find_first_of("[=]") == std::string_view::npos) {
        names.emplace_back(trim(word));
      }
    }
  }
  return names;
}

// The host's own program can load the host's modules.
std::optional<Account> ask_getent(const std::string& databases) {
  constexpr int k_no_entry = 2;
  auto [ours, theirs] = socket_pair();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDOUT_FILENO);
  Strings words{"/usr/bin/getent", "passwd", cat(geteuid())};
  const std::array<char*, 4> argv{words[0].data(), words[1].data(), words[2].data(), nullptr};
  const auto callers = std::signal(SIGCHLD, SIG_DFL); // if it is ignored, there is no status
  pid_t pid = 0;
  int status = -1;
  const int problem = posix_spawn(&pid, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (problem == 0) {
    waitpid(pid, &status, 0);
  }
  std::signal(SIGCHLD, callers);
  if (status == W_EXITCODE(k_no_entry, 0)) {
    return std::nullopt;
  }
  std::string line = status == 0 ? receive_message(ours.get()).value_or("") : "";
  if (auto account = own_entry_in({fmemopen(line.data(), line.size(), "r"), fclose})) {
    return account;
  }
  throw cannot_look_up(cat("this dlock can ask ", quote(databases), " only through ", words[0],
                           ", which ", problem != 0 ? "is missing" : "failed",
                           "; install that, or the .deb"));
}

std::optional<Account> look_up() {
  if (!k_is_self_contained) {
    return ask_c_library();
  }
  // Of the databases, a self-contained build has only the files.
  const Strings databases = user_databases();
  const auto files = std::ranges::count(databases, "files");
  const auto account = ask_c_library();
  const bool is_final =
      files == std::ssize(databases) ||
      (account && (databases.front() == "files" || databases.front() == "compat"));
  return is_final ? account : ask_getent(join(databases, " "));
}

} // namespace

const std::optional<Account>& own_account() {
  static const std::optional<Account> account = look_up();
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
