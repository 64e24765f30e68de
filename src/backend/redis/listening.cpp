#include "backend/redis/listening.hpp"

#include "backend/redis/info.hpp"
#include "base/log.hpp"

namespace dlock::redis {

namespace {

void stop_listening(Server& server) {
  server.listener.reset();
  server.channels.clear();
  server.tracking = false;
}

// Sends commands on the listener. The listener is kept only if they get their answers.
std::vector<Reply> ask_listener(Router& router, Server& server,
                                const std::vector<Command>& commands, const Deadline& deadline) {
  try {
    if (!server.listener) {
      server.listener = router.dial(server.commands.address(), deadline);
    }
    return server.listener->pipeline(commands, deadline);
  } catch (...) {
    stop_listening(server);
    throw;
  }
}

} // namespace

bool subscribe(Router& router, Server& server, const Strings& channels, const Deadline& deadline) {
  std::vector<Command> commands;
  for (const std::string& channel : channels) {
    if (server.may_listen && server.channels.insert(channel).second) {
      commands.push_back({"SUBSCRIBE", channel});
      if (server.in_cluster == true) {
        commands.push_back({"SSUBSCRIBE", channel});
      }
    }
  }
  if (commands.empty()) {
    return false;
  }
  try {
    // A message can take the place of a confirmation, which then ends the next wait early.
    const bool is_first = !server.listener;
    const Reply first = ask_listener(router, server, commands, deadline).front();
    if (is_first && first.is_error()) {
      throw Error(Fault::denied, first.text);
    }
  } catch (const Error& error) {
    log::detail(cat("cannot subscribe, so polling instead: ", error.what()));
    stop_listening(server);
    server.may_listen = deadline.passed();
  }
  return true;
}

bool track_keys(Router& router, Server& server, const Deadline& deadline) {
  if (server.tracking || now() < server.track_again_at) {
    return false;
  }
  stop_listening(server);
  Duration pause = 1min;
  try {
    auto replies = ask_listener(
        router, server,
        {{"INFO", "replication"}, {"CLIENT", "ID"}, {"SUBSCRIBE", "__redis__:invalidate"}},
        deadline);
    // There its id would be that of a stranger's connection to the primary.
    if (Info(replies.front().text)["role"] == "slave") {
      throw Error(Fault::transient,
                  "a balancer has put the second connection through to a replica");
    }
    replies.erase(replies.begin());
    if (std::ranges::none_of(replies, &Reply::is_error)) {
      replies = server.commands.pipeline(
          {{"CLIENT", "TRACKING", "off"},
           {"CLIENT", "TRACKING", "on", "REDIRECT", cat(replies[0].integer), "NOLOOP"}},
          deadline);
    }
    server.tracking = std::ranges::none_of(replies, &Reply::is_error);
  } catch (const Error& error) {
    log::detail(error.what());
    pause = 1s; // trouble passes sooner than a refusal
  }
  if (!server.tracking) {
    log::detail("cannot track the lock, so checking it every second");
    stop_listening(server);
    server.track_again_at = now() + pause;
  }
  return true;
}

std::vector<Heard> await_messages(const std::vector<Server*>& servers, const Deadline& deadline) {
  std::vector<pollfd> watched;
  for (const Server* server : servers) {
    // Nothing is due on a command connection, so any event there is its end.
    watched.push_back({server->commands.fd(), POLLRDHUP, 0});
    watched.push_back({server->listener ? server->listener->fd() : -1, POLLIN, 0});
  }
  os::wait_for_any(watched, deadline);
  std::vector<Heard> heard;
  for (size_t i = 0; i < servers.size(); ++i) {
    Server& server = *servers[i];
    try {
      for (const Reply& message : watched[2 * i + 1].revents != 0 ? server.listener->take_messages()
                                                                  : std::vector<Reply>()) {
        heard.push_back({message.at(1).text, message.at(2).text});
      }
    } catch (const Error&) {
      stop_listening(server);
    }
  }
  return heard;
}

} // namespace dlock::redis
