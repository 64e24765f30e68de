#pragma once

#include "backend/store_options.hpp"
#include "base/text.hpp"
#include "net/socket.hpp"
#include "os/deadline.hpp"

#include <map>
#include <memory>
#include <set>

namespace dlock::zookeeper {

// The answers that are not failures. Any other is thrown as an Error.
enum class Code { ok, no_node, node_exists, bad_version };

enum class Lifetime { persistent, container, ephemeral, ephemeral_sequential };

enum class Part { data, children };

struct Answer {
  Code code = Code::ok;
  std::string data;
  Strings children;
  int64_t version = 0;
  int64_t created_ms = 0;
  int64_t modified_ms = 0;
};

struct Step {
  enum class Kind { create, set, remove, check };
  Kind kind;
  std::string path;
  std::string data{};
  int64_t version = -1; // -1: any
  Lifetime lifetime = Lifetime::persistent;
};

struct Ensemble {
  std::vector<net::Address> servers;
  Secret digest; // USER:PASSWORD
};

// One ZooKeeper session. The library's threads keep it alive, and move it between servers.
class Session {
public:
  // Loads the library and starts to connect.
  Session(Ensemble ensemble, Duration timeout, const Deadline& deadline);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Once it is, its ephemeral nodes are gone and it serves no further call.
  bool is_over() const;
  // What the server granted, which may not be what was asked.
  Duration timeout() const;

  // With `watch`, the next change of the node ends await_event.
  Answer get(const std::string& path, bool watch, const Deadline& deadline);
  Answer children(const std::string& path, bool watch, const Deadline& deadline);
  Answer set(const std::string& path, const Deadline& deadline);
  Answer create(const std::string& path, const std::string& data, Lifetime lifetime,
                const Deadline& deadline);
  // All the steps or none.
  Code transact(const std::vector<Step>& steps, const Deadline& deadline);

  // Sends a read now, whose answer get or children gives until it is forgotten. The server answers
  // in order.
  void ask_ahead(Part part, const std::string& path, const Deadline& deadline);
  void forget_answers() { m_asked_ahead.clear(); }

  // Returns when a watch has fired or the connection has changed.
  void await_event(const Deadline& deadline);

private:
  struct State;
  struct Call;

  template <typename Start>
  std::shared_ptr<Call> begin(std::shared_ptr<Call> call, const Deadline& deadline,
                              const Start& start);
  std::shared_ptr<Call> begin_read(Part part, const std::string& path, bool watch,
                                   const Deadline& deadline);
  Answer finish(const std::shared_ptr<Call>& call, const Deadline& deadline);
  template <typename Start>
  Answer perform(std::shared_ptr<Call> call, const Deadline& deadline, const Start& start) {
    return finish(begin(std::move(call), deadline, start), deadline);
  }
  void await_connection(const Deadline& deadline);
  bool await_or_move_on(const os::Event& event, const Deadline& deadline) const;
  std::string resolve_servers(const Deadline& deadline);
  void log_in();

  Ensemble m_ensemble;
  std::string m_addresses;       // as the library has them
  std::set<std::string> m_peers; // every address that it has had
  Instant m_resolved_at;
  std::string m_digest;
  std::shared_ptr<State> m_state;
  std::map<std::pair<Part, std::string>, std::shared_ptr<Call>> m_asked_ahead;
};

} // namespace dlock::zookeeper
