#pragma once

#include "backend/local/folder.hpp"
#include "os/deadline.hpp"

#include <functional>

namespace dlock::local {

// The file of one key. A new text is written beside the old one and the header then points to it,
// so a writer that dies leaves the old text whole, and a reader needs no lock.
class LockFile {
public:
  LockFile(const Folder& folder, std::string name) : m_folder(folder), m_name(std::move(name)) {}

  // Empty if there is no file.
  std::string read(const Deadline& deadline);

  // Calls `edit` with the text while no one else can change it. What it returns is stored; empty
  // text removes the file, and nothing leaves it as it is.
  void update(const std::function<std::optional<std::string>(std::string)>& edit, bool durable,
              const Deadline& deadline);

private:
  struct Extent {
    int64_t offset = 0;
    int64_t size = 0;
    int64_t checksum = 0;
  };

  bool is_current() const;
  void lock(const Deadline& deadline);
  std::optional<std::string> load(bool or_previous);
  void store(std::string text, bool durable);

  const Folder& m_folder;
  std::string m_name;
  os::Fd m_file;
  Extent m_extent;
  // As last seen. The header has the text's checksum, so while it is the same, the text is.
  std::string m_header;
  std::string m_text;
};

} // namespace dlock::local
