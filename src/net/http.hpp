#pragma once

#include "base/duration.hpp"
#include "net/stream.hpp"

#include <map>

namespace dlock::net {

struct HttpRequest {
  std::string_view method;
  std::string target;
  std::string body;
  std::map<std::string, std::string> headers;
};

struct HttpResponse {
  int status = 0;
  std::string body;
  std::optional<WallTime> date;
  std::optional<Duration> retry_after;
};

// One connection in HTTP/1.1. Its errors give the bare cause, and leave it unusable.
class HttpConnection {
public:
  HttpConnection(Stream stream, Address address);
  HttpConnection(HttpConnection&&) noexcept;
  HttpConnection& operator=(HttpConnection&&) noexcept;
  ~HttpConnection();

  const Address& address() const { return m_address; }
  int fd() const { return m_stream.fd(); }

  // False in the middle of a response, and once the server has hung up.
  bool is_ready();

  HttpResponse call(const HttpRequest& request, const Deadline& deadline);

  // For a response that goes on and on. With the status 200, it returns after the head.
  HttpResponse subscribe(const HttpRequest& request, const Deadline& deadline);
  // The lines that have come since, without waiting. Throws once there will be no more.
  Strings take_lines();

private:
  struct Parser;

  void send(const HttpRequest& request);
  void feed(std::string_view bytes);
  HttpResponse head() const;
  HttpResponse finish(const Deadline& deadline);

  Stream m_stream;
  Address m_address;
  std::unique_ptr<Parser> m_parser;
  std::string m_unparsed;
};

} // namespace dlock::net
