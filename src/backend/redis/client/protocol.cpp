#include "backend/redis/client/protocol.hpp"

#include "base/error.hpp"

#include <hiredis/hiredis.h>

#include <utility>

namespace dlock::redis {

namespace {

const Reply& nil() {
  static const Reply reply;
  return reply;
}

void* attach(const redisReadTask* task, Reply reply) {
  constexpr int k_deepest = 6;
  int depth = 0;
  for (const redisReadTask* above = task->parent; above != nullptr; above = above->parent) {
    ++depth;
  }
  if (depth > k_deepest) {
    return nullptr;
  }
  if (task->parent == nullptr) {
    return &(*static_cast<Reply*>(task->privdata) = std::move(reply));
  }
  return &static_cast<Reply*>(task->parent->obj)->items.emplace_back(std::move(reply));
}

// hiredis's own builders would allocate an array of whatever length the server announces.
redisReplyObjectFunctions* builders() {
  static redisReplyObjectFunctions functions = [] {
    redisReplyObjectFunctions made{};
    made.createString = [](const redisReadTask* task, char* text, size_t size) {
      const auto kind = task->type == REDIS_REPLY_ERROR ? Reply::Kind::error : Reply::Kind::text;
      return attach(task, {.kind = kind, .text = {text, size}});
    };
    made.createArray = [](const redisReadTask* task, auto /*length*/) -> void* {
      return attach(task, {.kind = Reply::Kind::array});
    };
    made.createInteger = [](const redisReadTask* task, long long value) {
      return attach(task, {.kind = Reply::Kind::integer, .integer = value});
    };
    made.createNil = [](const redisReadTask* task) { return attach(task, {}); };
    made.freeObject = [](void* /*owned_by_the_reader*/) {};
    return made;
  }();
  return &functions;
}

} // namespace

std::optional<int64_t> Reply::number() const {
  return kind == Kind::integer ? integer : kind == Kind::text ? to_integer(text) : std::nullopt;
}

const Reply& Reply::at(size_t index) const {
  return index < items.size() ? items[index] : nil();
}

const Reply& Reply::operator[](std::string_view name) const {
  for (size_t i = 0; i + 1 < items.size(); i += 2) {
    if (items[i].text == name) {
      return items[i + 1];
    }
  }
  return nil();
}

// hiredis would format into a buffer of its own, and a listing sends a great many commands.
void append_command(std::string& buffer, const Command& command) {
  constexpr size_t k_framing = 16;
  size_t size = buffer.size() + k_framing;
  for (const std::string_view word : command) {
    size += word.size() + k_framing;
  }
  buffer.reserve(size);
  buffer.append("*").append(std::to_string(command.size())).append("\r\n");
  for (const std::string_view word : command) {
    buffer.append("$")
        .append(std::to_string(word.size()))
        .append("\r\n")
        .append(word)
        .append("\r\n");
  }
}

ReplyReader::ReplyReader() : m_reader(redisReaderCreateWithFunctions(builders()), redisReaderFree) {
  if (!m_reader) {
    throw std::bad_alloc();
  }
  m_reader->privdata = m_root.get();
}

void ReplyReader::feed(std::string_view bytes) {
  m_bytes += bytes.size();
  redisReaderFeed(m_reader.get(), bytes.data(), bytes.size());
}

std::optional<Reply> ReplyReader::next(size_t limit) {
  void* finished = nullptr;
  if (redisReaderGetReply(m_reader.get(), &finished) != REDIS_OK ||
      (finished != nullptr && finished != m_root.get())) {
    throw Error(Fault::unsuitable, "what answers there is not Redis");
  }
  if (finished != nullptr) {
    m_bytes = 0;
    return std::exchange(*m_root, {});
  }
  if (m_bytes > limit) {
    throw Error(Fault::unsuitable, "its reply does not end, so it is not Redis");
  }
  return std::nullopt;
}

} // namespace dlock::redis
