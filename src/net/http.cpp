#include "net/http.hpp"

#include "os/clock.hpp"

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

namespace dlock::net {

namespace http = boost::beast::http;

namespace {

// Of a whole response, or of one line of an endless one.
constexpr size_t k_largest_body = size_t{256} * 1024 * 1024;
constexpr uint32_t k_largest_head = 65536;

} // namespace

struct HttpConnection::Parser : http::response_parser<http::string_body> {
  std::string field(http::field name) const {
    const auto value = get()[name];
    return {value.data(), value.size()};
  }
};

HttpConnection::HttpConnection(Stream stream, Address address)
    : m_stream(std::move(stream)), m_address(std::move(address)) {}
HttpConnection::HttpConnection(HttpConnection&&) noexcept = default;
HttpConnection& HttpConnection::operator=(HttpConnection&&) noexcept = default;
HttpConnection::~HttpConnection() = default;

bool HttpConnection::is_ready() try {
  if (m_parser && !(m_parser->is_done() && m_parser->keep_alive() && m_unparsed.empty())) {
    return false;
  }
  auto bytes = m_stream.receive_if_there();
  while (bytes && bytes->empty()) {
    bytes = m_stream.receive_if_there();
  }
  return !bytes;
} catch (const Error&) {
  return false;
}

HttpResponse HttpConnection::call(const HttpRequest& request, const Deadline& deadline) {
  send(request);
  m_parser->body_limit(k_largest_body);
  return finish(deadline);
}

HttpResponse HttpConnection::subscribe(const HttpRequest& request, const Deadline& deadline) {
  send(request);
  m_parser->body_limit(UINT64_MAX);
  while (!m_parser->is_header_done()) {
    feed(m_stream.receive(deadline));
  }
  return m_parser->get().result() == http::status::ok ? head() : finish(deadline);
}

Strings HttpConnection::take_lines() {
  std::string& body = m_parser->get().body();
  for (std::optional<std::string_view> bytes;
       !m_parser->is_done() && !body.contains('\n') && (bytes = m_stream.receive_if_there());) {
    feed(*bytes);
  }
  const size_t size = body.rfind('\n') + 1;
  if (size == 0 && m_parser->is_done()) {
    throw Error(Fault::transient, "it ended the watch");
  }
  Strings lines;
  for (const std::string_view line : split(std::string_view(body).substr(0, size), '\n')) {
    if (!line.empty()) {
      lines.emplace_back(line);
    }
  }
  body.erase(0, size);
  return lines;
}

void HttpConnection::send(const HttpRequest& request) {
  m_parser = std::make_unique<Parser>();
  m_parser->eager(true);
  m_parser->header_limit(k_largest_head);
  std::string text =
      cat(request.method, " ", request.target, " HTTP/1.1\r\nHost: ", m_address.text(),
          "\r\nContent-Length: ", request.body.size(), "\r\n");
  for (const auto& [name, value] : request.headers) {
    if (printable(value) != value) {
      throw Error(Fault::usage, "the token has a line break or a control character; give it alone");
    }
    text += cat(name, ": ", value, "\r\n");
  }
  m_stream.queue(cat(text, "\r\n", request.body));
}

void HttpConnection::feed(std::string_view bytes) {
  m_unparsed += bytes;
  boost::beast::error_code problem;
  while (!problem && !m_unparsed.empty() && !m_parser->is_done()) {
    m_unparsed.erase(0, m_parser->put(boost::asio::buffer(m_unparsed), problem));
  }
  if (problem == http::error::body_limit || m_parser->get().body().size() > k_largest_body) {
    throw Error(Fault::unsuitable, "its answer is over 256 MiB; narrow the prefix");
  }
  if (problem && problem != http::error::need_more) {
    throw Error(Fault::unsuitable, "it does not answer in HTTP");
  }
}

HttpResponse HttpConnection::head() const {
  const auto seconds = to_integer(m_parser->field(http::field::retry_after));
  return {.status = static_cast<int>(m_parser->get().result_int()),
          .date = os::parse_utc(m_parser->field(http::field::date), "%a, %d %b %Y %H:%M:%S GMT"),
          .retry_after =
              seconds ? std::optional(std::clamp<int64_t>(*seconds, 0, 3600) * 1s) : std::nullopt};
}

HttpResponse HttpConnection::finish(const Deadline& deadline) {
  try {
    while (!m_parser->is_done()) {
      feed(m_stream.receive(deadline));
    }
  } catch (const Error&) {
    // Some bodies end only with the connection.
    if (!(m_stream.was_closed() && m_parser->is_header_done() && m_parser->need_eof())) {
      throw;
    }
  }
  HttpResponse response = head();
  response.body = std::move(m_parser->get().body());
  return response;
}

} // namespace dlock::net
