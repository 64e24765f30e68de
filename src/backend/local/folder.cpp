#include "backend/local/folder.hpp"

#include "os/account.hpp"
#include "os/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace dlock::local {

namespace {

constexpr int k_open_flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;

// From the user database, because cron, systemd and sudo disagree about the environment.
std::string private_path() {
  const auto& user = os::own_account();
  if (!user || !user->home.starts_with('/') || access(user->home.c_str(), F_OK) != 0) {
    throw Error(
        Fault::unsuitable,
        "this user has no home for the local store; name a folder, as in local:/var/lib/dlock");
  }
  return cat(user->home, "/.local/state/dlock");
}

void make_folders(const std::string& path, mode_t mode) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    mkdir(path.substr(0, end).c_str(), mode);
  }
}

} // namespace

Folder::Folder(std::string path) : m_path(std::move(path)) {
  const bool is_private = m_path.empty();
  if (is_private) {
    m_path = private_path();
  }
  m_fd = os::open_folder(AT_FDCWD, m_path);
  if (!m_fd && errno == ENOENT) {
    make_folders(m_path, is_private ? S_IRWXU : ACCESSPERMS);
    const int problem = errno;
    m_fd = os::open_folder(AT_FDCWD, m_path);
    errno = m_fd ? 0 : problem;
  }
  struct stat status{};
  if (!m_fd || fstat(fd(), &status) != 0) {
    throw failure("open", "");
  }
  if (is_private && (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)) {
    throw Error(Fault::denied, cat("another user can write to ", quote(m_path),
                                   "; make it this user's own, with mode 700"));
  }
  m_file_mode = (status.st_mode & DEFFILEMODE) | S_IRUSR | S_IWUSR;
  m_group = status.st_gid;
}

os::Fd Folder::open_file(const std::string& name, bool create) const {
  // Without O_CREAT first: the kernel refuses it for another user's file in a sticky folder.
  os::Fd file(openat(fd(), name.c_str(), O_RDWR | k_open_flags));
  if (!file && errno == ENOENT) {
    if (!create) {
      return file;
    }
    file =
        os::Fd(openat(fd(), name.c_str(), O_RDWR | O_CREAT | O_EXCL | k_open_flags, m_file_mode));
    if (!file && errno == EEXIST) {
      return open_file(name, true);
    }
    share(file);
  }
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) {
    throw failure("open", name);
  }
  if (!S_ISREG(status.st_mode) || status.st_nlink > 1) {
    throw Error(Fault::unsuitable,
                cat(quote(m_path + "/" + name), " is not a plain file with one name; remove it"));
  }
  return file;
}

os::Fd Folder::open_pipe(const std::string& name, int access) const {
  os::Fd pipe(openat(fd(), name.c_str(), access | k_open_flags));
  struct stat status{};
  return pipe && fstat(pipe.get(), &status) == 0 && !S_ISFIFO(status.st_mode) ? os::Fd()
                                                                              : std::move(pipe);
}

os::Fd Folder::create_pipe(const std::string& name) const {
  const bool created = mkfifoat(fd(), name.c_str(), m_file_mode) == 0;
  os::Fd pipe = open_pipe(name, O_RDWR);
  if (created) {
    share(pipe);
  }
  return pipe;
}

void Folder::share(const os::Fd& file) const {
  if (file) {
    // Fails, harmlessly, for a user outside the folder's group.
    [[maybe_unused]] const int result = fchown(file.get(), static_cast<uid_t>(-1), m_group);
    fchmod(file.get(), m_file_mode);
  }
}

void Folder::remove(const std::string& name) const {
  unlinkat(fd(), name.c_str(), 0);
}

Error Folder::failure(const std::string& action, const std::string& name) const {
  const int problem = errno;
  const bool denied = problem == EACCES || problem == EPERM;
  const bool is_misplaced = problem == ENOENT || problem == ENOTDIR || problem == ELOOP ||
                            problem == ENAMETOOLONG || problem == EROFS || problem == EINVAL ||
                            problem == EISDIR;
  return {denied         ? Fault::denied
          : is_misplaced ? Fault::unsuitable
                         : Fault::unavailable,
          cat("cannot ", action, " ", quote(name.empty() ? m_path : cat(m_path, "/", name)), ": ",
              errno_text(problem),
              denied || is_misplaced ? "; the store needs a plain folder that this user may write"
                                     : "; see to the disk, and to this process's limits")};
}

} // namespace dlock::local
