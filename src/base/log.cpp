#include "base/log.hpp"

#include "base/text.hpp"

#include <spdlog/details/log_msg.h>
#include <spdlog/pattern_formatter.h>

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace dlock::log {

namespace {

// One write a line, so that the job's output does not land inside it.
void write_line(const std::string& line) {
  pollfd room{STDERR_FILENO, POLLOUT, 0};
  // Whoever shares stderr may have made it non-blocking.
  while (::write(STDERR_FILENO, line.data(), line.size()) < 0 && errno == EAGAIN &&
         poll(&room, 1, -1) > 0) {
  }
}

// spdlog's own asynchronous logger cannot be flushed with a time limit.
class Backlog {
public:
  void push(std::string line) {
    constexpr size_t k_capacity = 256;
    const std::lock_guard guard(m_mutex);
    if (m_lines.size() < k_capacity) {
      m_lines.push_back(std::move(line));
    }
    start_writer();
  }

  void drain(Duration patience) {
    std::unique_lock guard(m_mutex);
    start_writer();
    m_emptied.wait_for(guard, patience, [this] { return m_lines.empty(); });
  }

private:
  void start_writer() try {
    if (!m_is_writing && !m_lines.empty()) {
      std::thread([this] { write_all(); }).detach();
      m_is_writing = true;
    }
  } catch (const std::system_error&) { // NOLINT(bugprone-empty-catch): the next call tries again
  }

  void write_all() {
    std::unique_lock guard(m_mutex);
    while (!m_lines.empty()) {
      const std::string line = m_lines.front();
      guard.unlock();
      write_line(line);
      guard.lock();
      m_lines.pop_front();
    }
    m_is_writing = false;
    m_emptied.notify_all();
  }

  std::mutex m_mutex;
  std::condition_variable m_emptied;
  std::deque<std::string> m_lines;
  bool m_is_writing = false;
};

struct State {
  Verbosity verbosity = Verbosity::normal;
  Format format = Format::text;
  Backlog* backlog = nullptr; // never freed: its thread may be blocked until the process ends
};

constinit State g_state;

std::string format_line(spdlog::level::level_enum level, const std::string& message) {
  std::string text = printable(message);
  const char* pattern = is_verbose() ? "dlock: %H:%M:%S.%e %v" : "dlock: %v";
  if (g_state.format == Format::json) {
    text = replace_all(replace_all(text, "\\", "\\\\"), "\"", "\\\"");
    pattern = R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":"%v"})";
  }
  spdlog::memory_buf_t line;
  spdlog::pattern_formatter(pattern, spdlog::pattern_time_type::utc)
      .format(spdlog::details::log_msg("", level, text), line);
  return {line.data(), line.size()};
}

void emit(spdlog::level::level_enum level, const std::string& message) {
  if (g_state.backlog != nullptr) {
    g_state.backlog->push(format_line(level, message));
  } else {
    write_line(format_line(level, message));
  }
}

} // namespace

void configure(Verbosity verbosity, Format format) {
  g_state.verbosity = verbosity;
  g_state.format = format;
}

bool is_verbose() {
  return g_state.verbosity == Verbosity::verbose;
}

void error(const std::string& message) {
  emit(spdlog::level::err, message);
}

void warning(const std::string& message) {
  if (g_state.verbosity != Verbosity::quiet) {
    emit(spdlog::level::warn, message);
  }
}

void detail(const std::string& message) {
  if (is_verbose()) {
    emit(spdlog::level::info, message);
  }
}

void stop_blocking() {
  if (g_state.backlog == nullptr) {
    g_state.backlog = new Backlog;
  }
}

void drain(Duration patience) {
  if (g_state.backlog != nullptr) {
    g_state.backlog->drain(patience);
  }
}

} // namespace dlock::log
