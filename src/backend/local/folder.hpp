#pragma once

#include "base/error.hpp"
#include "base/text.hpp"
#include "os/descriptor.hpp"

#include <sys/types.h>

namespace dlock::local {

// The folder of a local store. What is created in it gets the folder's own group and permissions,
// and no link in it is followed.
class Folder {
public:
  // An empty path means this user's private folder. Creates it if need be.
  explicit Folder(std::string path);

  const std::string& path() const { return m_path; }
  int fd() const { return m_fd.get(); }

  // For reading and writing. Closed if the file does not exist and is not to be created.
  os::Fd open_file(const std::string& name, bool create) const;

  // Closed, with errno set, on failure.
  os::Fd open_pipe(const std::string& name, int access) const;
  os::Fd create_pipe(const std::string& name) const;

  void remove(const std::string& name) const;

  // Describes errno.
  Error failure(const std::string& action, const std::string& name) const;

private:
  void share(const os::Fd& file) const;

  std::string m_path;
  os::Fd m_fd;
  mode_t m_file_mode = 0;
  gid_t m_group = 0;
};

} // namespace dlock::local
