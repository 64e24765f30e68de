#include "backend/local/lock_file.hpp"

#include "base/fields.hpp"
#include "os/signals.hpp"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

namespace dlock::local {

namespace {

constexpr std::string_view k_format = "dlock-file-1";
constexpr int64_t k_header_size = 192;
constexpr int64_t k_largest_text = int64_t{256} * 1024 * 1024;

// FNV-1a, cut to what a record's numbers can hold.
int64_t checksum_of(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) {
    hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  }
  return static_cast<int64_t>(hash >> 12U);
}

std::string read_at(int fd, int64_t offset, int64_t size) {
  std::string bytes(static_cast<size_t>(size), '\0');
  bytes.resize(
      static_cast<size_t>(std::max<ssize_t>(pread(fd, bytes.data(), bytes.size(), offset), 0)));
  return bytes;
}

bool write_at(int fd, int64_t offset, std::string_view bytes) {
  errno = ENOSPC; // what a short write means
  return pwrite(fd, bytes.data(), bytes.size(), offset) == std::ssize(bytes);
}

} // namespace

std::string LockFile::read(const Deadline& deadline) {
  if (!is_current()) {
    m_file = m_folder.open_file(m_name, false);
  }
  std::optional<std::string> text = m_file ? load(false) : "";
  if (!text) {
    // Two writes have overtaken this read.
    update(
        [&text](std::string current) {
          text = std::move(current);
          return std::nullopt;
        },
        false, deadline);
  }
  return std::move(*text);
}

void LockFile::update(const std::function<std::optional<std::string>(std::string)>& edit,
                      bool durable, const Deadline& deadline) {
  // Ctrl-Z in here would hold up everyone else.
  const os::SignalBlock block;
  lock(deadline);
  const std::unique_ptr<os::Fd, void (*)(os::Fd*)> unlock(
      &m_file, [](os::Fd* file) { flock(file->get(), LOCK_UN); });
  auto text = load(true);
  if (!text) {
    throw Error(Fault::unsuitable,
                cat(quote(m_folder.path() + "/" + m_name),
                    " is damaged, or is not this dlock's; remove it, or upgrade dlock"));
  }
  if (auto edited = edit(std::move(*text))) {
    edited->empty() ? m_folder.remove(m_name) : store(std::move(*edited), durable);
  }
}

bool LockFile::is_current() const {
  struct stat status{};
  return m_file && fstat(m_file.get(), &status) == 0 && status.st_nlink > 0;
}

// It is held for microseconds, and a blocking call could not keep a deadline.
void LockFile::lock(const Deadline& deadline) {
  for (std::chrono::microseconds pause = 20us;;
       pause = std::min<std::chrono::microseconds>(pause * 2, 5ms)) {
    if (!m_file) {
      m_file = m_folder.open_file(m_name, true);
    }
    if (flock(m_file.get(), LOCK_EX | LOCK_NB) == 0) {
      if (is_current()) {
        return;
      }
      m_file.close();
    } else if (errno != EWOULDBLOCK) {
      throw m_folder.failure("lock", m_name);
    } else if (deadline.passed()) {
      throw Error(Fault::transient,
                  cat("another process keeps ", quote(m_folder.path() + "/" + m_name),
                      " locked; see whether it is stopped"));
    } else {
      os::sleep_until(deadline.no_later_than(now() + pause));
    }
  }
}

std::optional<std::string> LockFile::load(bool or_previous) {
  std::string header = read_at(m_file.get(), 0, k_header_size);
  if (!header.empty() && header == m_header) {
    return m_text;
  }
  m_header.clear();
  m_extent = {};
  if (header.find_first_not_of('\0') == std::string::npos) {
    return "";
  }
  const FieldReader line(trim(header));
  // After a power cut, the header can be on the disk without the text that it points to.
  for (const std::string prefix : {"", "old_"}) {
    m_extent = {line.number(prefix + "at"), line.number(prefix + "size"),
                line.number(prefix + "sum")};
    if (line.tag() != k_format || m_extent.size < 0 || m_extent.size > k_largest_text) {
      break;
    }
    std::string text = read_at(m_file.get(), m_extent.offset, m_extent.size);
    if (m_extent.size == 0 || checksum_of(text) == m_extent.checksum) {
      m_header = prefix.empty() ? std::move(header) : "";
      m_text = text;
      return text;
    }
    if (!or_previous) {
      break;
    }
  }
  return std::nullopt;
}

void LockFile::store(std::string text, bool durable) {
  const bool fits_in_front = k_header_size + std::ssize(text) <= m_extent.offset;
  const Extent next{fits_in_front ? k_header_size
                                  : std::max(k_header_size, m_extent.offset + m_extent.size),
                    std::ssize(text), checksum_of(text)};
  std::string header = FieldWriter(k_format)
                           .add("at", next.offset)
                           .add("size", next.size)
                           .add("sum", next.checksum)
                           .add("old_at", m_extent.offset)
                           .add("old_size", m_extent.size)
                           .add("old_sum", m_extent.checksum)
                           .text();
  header.resize(k_header_size - 1, ' ');
  header += '\n';
  if (!write_at(m_file.get(), next.offset, text) || !write_at(m_file.get(), 0, header) ||
      (durable && (fdatasync(m_file.get()) != 0 || fsync(m_folder.fd()) != 0))) {
    throw m_folder.failure("write", m_name);
  }
  m_extent = next;
  m_header = std::move(header);
  m_text = std::move(text);
}

} // namespace dlock::local
