#include "backend/zookeeper/session.hpp"

#include "base/error.hpp"
#include "os/library.hpp"

#define THREADED
#include <zookeeper/zookeeper.h>

#include <fcntl.h>

#include <atomic>
#include <functional>
#include <thread>
#include <utility>

namespace dlock::zookeeper {

namespace {

constexpr Duration k_address_trust = 100ms;

struct Client {
  os::Library library{"libzookeeper_mt.so.2", "libzookeeper-mt2"};
  DLOCK_IMPORT(zerror);
  DLOCK_IMPORT(zoo_acreate2);
  DLOCK_IMPORT(zoo_add_auth);
  DLOCK_IMPORT(zoo_aget);
  DLOCK_IMPORT(zoo_aget_children);
  DLOCK_IMPORT(zoo_amulti);
  DLOCK_IMPORT(zoo_aset);
  DLOCK_IMPORT(zoo_check_op_init);
  DLOCK_IMPORT(zoo_create_op_init);
  DLOCK_IMPORT(zoo_delete_op_init);
  DLOCK_IMPORT(zoo_recv_timeout);
  DLOCK_IMPORT(zoo_set_debug_level);
  DLOCK_IMPORT(zoo_set_op_init);
  DLOCK_IMPORT(zoo_set_servers);
  DLOCK_IMPORT(zookeeper_close);
  DLOCK_IMPORT(zookeeper_init2);
  DLOCK_IMPORT(ZOO_AUTH_FAILED_STATE);
  DLOCK_IMPORT(ZOO_CONNECTED_STATE);
  DLOCK_IMPORT(ZOO_CONTAINER);
  DLOCK_IMPORT(ZOO_CREATOR_ALL_ACL);
  DLOCK_IMPORT(ZOO_EPHEMERAL);
  DLOCK_IMPORT(ZOO_EPHEMERAL_SEQUENTIAL);
  DLOCK_IMPORT(ZOO_EXPIRED_SESSION_STATE);
  DLOCK_IMPORT(ZOO_OPEN_ACL_UNSAFE);
  DLOCK_IMPORT(ZOO_PERSISTENT);

  // What it logs outside a session would go to the job's stderr.
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): 0 is its level for silence
  Client() { zoo_set_debug_level(ZooLogLevel()); }
};

const Client& zk() {
  static const Client functions;
  return functions;
}

int mode_of(Lifetime lifetime) {
  switch (lifetime) {
  case Lifetime::container:
    return *zk().ZOO_CONTAINER;
  case Lifetime::ephemeral:
    return *zk().ZOO_EPHEMERAL;
  case Lifetime::ephemeral_sequential:
    return *zk().ZOO_EPHEMERAL_SEQUENTIAL;
  case Lifetime::persistent:
    break;
  }
  return *zk().ZOO_PERSISTENT;
}

Fault fault_of(int result) {
  switch (result) {
  case ZNOAUTH:
  case ZAUTHFAILED:
  case ZINVALIDACL:
  case ZSESSIONCLOSEDREQUIRESASLAUTH:
    return Fault::denied;
  case ZCONNECTIONLOSS:
  case ZOPERATIONTIMEOUT:
  case ZSESSIONEXPIRED:
  case ZSESSIONMOVED:
  case ZINVALIDSTATE:
  case ZCLOSING:
  case ZMARSHALLINGERROR: // how a transaction reports a session that is over
  case ZTHROTTLEDOP:
    return Fault::transient;
  default:
    return Fault::unsuitable;
  }
}

int size_of(const std::string& data) {
  return static_cast<int>(data.size());
}

} // namespace

// Shared with the library's threads.
struct Session::State {
  std::string servers;
  zhandle_t* handle = nullptr;
  const ACL_vector* acl = nullptr;
  os::Event changed;
  std::atomic<int> connection{0};
  bool answers = false;

  Error failure(Fault fault, std::string_view cause) const {
    return {fault, cat("cannot use ZooKeeper at ", servers, ": ", cause, "; ",
                       fault == Fault::denied ? "check the user and password, and the node's ACL"
                       : fault == Fault::unsuitable ? "dlock-stores(7) says what dlock needs"
                                                    : k_outage_cure)};
  }
};

// One request. Its completion shares it, because the caller may give up first.
struct Session::Call {
  os::Event done;
  std::atomic<int> result{ZOPERATIONTIMEOUT};
  Answer answer;
  std::vector<zoo_op_result_t> step_results;

  static void complete(const void* context, int code, const Stat* stat = nullptr,
                       const std::function<void(Answer&)>& fill = {}) {
    const std::unique_ptr<const std::shared_ptr<Call>> owner(
        static_cast<const std::shared_ptr<Call>*>(context));
    Call& call = **owner;
    if (code == ZOK && stat != nullptr) {
      call.answer = {
          .version = stat->version, .created_ms = stat->ctime, .modified_ms = stat->mtime};
    }
    if (code == ZOK && fill) {
      fill(call.answer);
    }
    call.result = code;
    call.done.raise();
  }
};

Session::Session(Ensemble ensemble, Duration timeout, const Deadline& deadline)
    : m_ensemble(std::move(ensemble)), m_state(std::make_shared<State>()) {
  const Client& client = zk();
  Strings names;
  std::ranges::transform(m_ensemble.servers, std::back_inserter(names), &net::Address::text);
  m_state->servers = join(names, ",");
  m_addresses = resolve_servers(deadline);
  const auto on_event = [](zhandle_t*, int, int state, const char*, void* context) {
    static_cast<State*>(context)->connection = state;
    static_cast<State*>(context)->changed.raise();
  };
  m_state->handle = client.zookeeper_init2(
      m_addresses.c_str(), on_event, static_cast<int>(std::min<Duration>(timeout, 24h).count()),
      nullptr, m_state.get(), 0, [](const char*) {});
  if (m_state->handle == nullptr) {
    throw system_error("cannot start the ZooKeeper client");
  }
  m_state->acl = m_ensemble.digest ? client.ZOO_CREATOR_ALL_ACL : client.ZOO_OPEN_ACL_UNSAFE;
  log_in();
}

// The library would look the names up itself, with no deadline.
std::string Session::resolve_servers(const Deadline& deadline) {
  std::set<std::string> addresses;
  std::optional<Error> failure;
  m_resolved_at = now();
  for (const net::Address& server : m_ensemble.servers) {
    try {
      for (const net::SocketAddress& address : net::resolve(server, deadline)) {
        addresses.insert(cat(address.numeric_host(), ":", server.port));
        m_peers.insert(address.bytes());
      }
    } catch (const Error& error) {
      failure = error;
    }
  }
  if (failure && addresses.empty()) {
    throw m_state->failure(failure->fault(), failure->what());
  }
  return join({addresses.begin(), addresses.end()}, ",");
}

// The library sends every login that it has been given on each new connection.
void Session::log_in() {
  if (m_ensemble.digest) {
    const std::string digest = m_ensemble.digest();
    if (std::exchange(m_digest, digest) != digest) {
      zk().zoo_add_auth(m_state->handle, "digest", digest.data(), size_of(digest), nullptr,
                        nullptr);
    }
  }
}

// The library would stay with a silent server for two thirds of the session, by when the job has
// been stopped. Breaking its socket makes it take the session to the next server.
bool Session::await_or_move_on(const os::Event& event, const Deadline& deadline) const {
  constexpr Duration k_silence = 150ms;
  const Instant start = now();
  const bool happened = os::wait_for(event.fd(), POLLIN, deadline);
  if (!happened && time_since(start) >= k_silence) {
    for (const int fd : os::library_descriptors()) {
      // The copy keeps the number from passing to another socket meanwhile.
      const os::Fd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
      if (std::ranges::any_of(m_peers,
                              [&](const std::string& peer) { return net::leads_to(copy, peer); })) {
        shutdown(copy.get(), SHUT_RDWR);
      }
    }
  }
  return happened;
}

// Closing waits for the server, which only a live connection will answer at once.
Session::~Session() {
  if (m_state->answers || is_over()) {
    zk().zookeeper_close(m_state->handle);
  } else {
    std::thread([state = m_state] { zk().zookeeper_close(state->handle); }).detach();
  }
}

bool Session::is_over() const {
  const int state = m_state->connection;
  return state == *zk().ZOO_EXPIRED_SESSION_STATE || state == *zk().ZOO_AUTH_FAILED_STATE;
}

Duration Session::timeout() const {
  return Duration(zk().zoo_recv_timeout(m_state->handle));
}

void Session::await_connection(const Deadline& deadline) {
  while (m_state->connection != *zk().ZOO_CONNECTED_STATE) {
    if (m_state->connection == *zk().ZOO_AUTH_FAILED_STATE) {
      throw m_state->failure(Fault::denied, "authentication failed");
    }
    if (!is_over() && time_since(m_resolved_at) > k_address_trust) {
      const std::string addresses = resolve_servers(deadline.share(2));
      if (std::exchange(m_addresses, addresses) != addresses) {
        zk().zoo_set_servers(m_state->handle, addresses.c_str());
      }
      log_in();
    }
    if (is_over() || !await_or_move_on(m_state->changed, deadline)) {
      throw m_state->failure(Fault::transient,
                             is_over() ? "the session expired" : "no server answers");
    }
    m_state->changed.consume();
  }
}

template <typename Start>
std::shared_ptr<Session::Call> Session::begin(std::shared_ptr<Call> call, const Deadline& deadline,
                                              const Start& start) {
  m_state->answers = false;
  await_connection(deadline);
  // The library refuses a request before it has queued it, or else always completes it.
  auto* const context = new std::shared_ptr<Call>(call);
  if (const int refusal = start(m_state->handle, context); refusal != ZOK) {
    Call::complete(context, refusal);
  }
  return call;
}

Answer Session::finish(const std::shared_ptr<Call>& call, const Deadline& deadline) {
  m_state->answers = false;
  await_or_move_on(call->done, deadline);
  const int result = call->result;
  m_state->answers = fault_of(result) != Fault::transient;
  switch (result) {
  case ZOK:
    return call->answer;
  case ZNONODE:
    return {Code::no_node};
  case ZNODEEXISTS:
    return {Code::node_exists};
  case ZBADVERSION:
    return {Code::bad_version};
  default:
    throw m_state->failure(fault_of(result), zk().zerror(result));
  }
}

std::shared_ptr<Session::Call> Session::begin_read(Part part, const std::string& path, bool watch,
                                                   const Deadline& deadline) {
  if (const auto asked = m_asked_ahead.find({part, path}); asked != m_asked_ahead.end()) {
    return asked->second;
  }
  const auto got_data = [](int code, const char* data, int size, const Stat* stat,
                           const void* context) {
    Call::complete(context, code, stat, [&](Answer& answer) {
      answer.data.assign(data != nullptr ? data : "", static_cast<size_t>(std::max(size, 0)));
    });
  };
  const auto got_children = [](int code, const String_vector* names, const void* context) {
    Call::complete(context, code, nullptr, [&](Answer& answer) {
      answer.children.assign(names->data, names->data + names->count);
    });
  };
  return begin(std::make_shared<Call>(), deadline, [&](zhandle_t* handle, const void* call) {
    return part == Part::data
               ? zk().zoo_aget(handle, path.c_str(), watch ? 1 : 0, got_data, call)
               : zk().zoo_aget_children(handle, path.c_str(), watch ? 1 : 0, got_children, call);
  });
}

Answer Session::get(const std::string& path, bool watch, const Deadline& deadline) {
  return finish(begin_read(Part::data, path, watch, deadline), deadline);
}

Answer Session::children(const std::string& path, bool watch, const Deadline& deadline) {
  return finish(begin_read(Part::children, path, watch, deadline), deadline);
}

void Session::ask_ahead(Part part, const std::string& path, const Deadline& deadline) {
  m_asked_ahead.emplace(std::pair(part, path), begin_read(part, path, false, deadline));
}

Answer Session::set(const std::string& path, const Deadline& deadline) {
  return perform(std::make_shared<Call>(), deadline, [&](zhandle_t* handle, const void* call) {
    const auto done = [](int code, const Stat* stat, const void* context) {
      Call::complete(context, code, stat);
    };
    return zk().zoo_aset(handle, path.c_str(), "", 0, -1, done, call);
  });
}

Answer Session::create(const std::string& path, const std::string& data, Lifetime lifetime,
                       const Deadline& deadline) {
  return perform(std::make_shared<Call>(), deadline, [&](zhandle_t* handle, const void* call) {
    const auto done = [](int code, const char*, const Stat* stat, const void* context) {
      Call::complete(context, code, stat);
    };
    return zk().zoo_acreate2(handle, path.c_str(), data.data(), size_of(data), m_state->acl,
                             mode_of(lifetime), done, call);
  });
}

Code Session::transact(const std::vector<Step>& steps, const Deadline& deadline) {
  std::vector<zoo_op_t> operations(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    const char* const path = step.path.c_str();
    const auto version = static_cast<int>(step.version);
    if (step.kind == Step::Kind::create) {
      zk().zoo_create_op_init(&operations[i], path, step.data.data(), size_of(step.data),
                              m_state->acl, mode_of(step.lifetime), nullptr, 0);
    } else if (step.kind == Step::Kind::set) {
      zk().zoo_set_op_init(&operations[i], path, step.data.data(), size_of(step.data), version,
                           nullptr);
    } else {
      (step.kind == Step::Kind::remove ? zk().zoo_delete_op_init
                                       : zk().zoo_check_op_init)(&operations[i], path, version);
    }
  }
  const auto pending = std::make_shared<Call>();
  pending->step_results.resize(steps.size());
  return perform(pending, deadline,
                 [&](zhandle_t* handle, const void* call) {
                   const auto done = [](int code, const void* context) {
                     Call::complete(context, code);
                   };
                   return zk().zoo_amulti(handle, static_cast<int>(steps.size()), operations.data(),
                                          pending->step_results.data(), done, call);
                 })
      .code;
}

void Session::await_event(const Deadline& deadline) {
  os::wait_for(m_state->changed.fd(), POLLIN, deadline);
  m_state->changed.consume();
}

} // namespace dlock::zookeeper
