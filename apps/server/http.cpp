// The program's only file that includes httplib's slow-compiling header. httplib parses requests
// and frames responses. The connections are Weft's own, since httplib's have no deadline for a
// whole request, and cut off streams when the server stops.

#include "server/http.h"

// The hub's client has httplib with TLS, whose classes have other members under the same names.
#define httplib httplib_without_tls
#define CPPHTTPLIB_LISTEN_BACKLOG 1024
#include <httplib.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <future>
#include <list>
#include <system_error>
#include <utility>
#include <vector>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/task.h"
#include "server/base64.h"
#include "server/connection.h"

namespace weft::server {
namespace {

constexpr std::chrono::milliseconds kStopInterval(50);
constexpr std::chrono::milliseconds kLinger(1000);

Refusal too_many_connections() {
  return {503, "The server has too many connections; try again shortly."};
}

/// A connection, and the thread that owns it.
struct Peer {
  std::weak_ptr<Connection> connection;
  std::future<void> thread;
};

/// Whether there is a place for one more, if need be that of the peer that has waited longest.
bool make_room(const std::list<Peer>& peers, std::size_t places) {
  if (peers.size() < places) return true;
  std::size_t taken = 0;
  std::vector<std::pair<Connection::Clock::time_point, std::shared_ptr<Connection>>> waiting;
  for (const Peer& peer : peers) {
    const std::shared_ptr<Connection> connection = peer.connection.lock();
    if (!connection || connection->is_dismissed()) continue;
    ++taken;
    if (const auto since = connection->waiting_since()) waiting.emplace_back(*since, connection);
  }
  std::ranges::sort(waiting);
  return taken < places ||
         std::ranges::any_of(waiting, [](const auto& own) { return own.second->dismiss(); });
}

/// A connection as httplib reads and writes it.
class Wire final : public httplib::Stream {
 public:
  explicit Wire(Connection& connection) : connection_(connection) {}

  bool is_readable() const override { return connection_.has_unread(); }
  bool wait_readable() const override { return true; }
  bool wait_writable() const override { return true; }
  ssize_t read(char* bytes, std::size_t size) override { return connection_.read({bytes, size}); }
  ssize_t write(const char* bytes, std::size_t size) override {
    return connection_.write({bytes, size}) ? static_cast<ssize_t>(size) : -1;
  }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return static_cast<socket_t>(connection_.socket()); }
  time_t duration() const override { return 0; }

 private:
  Connection& connection_;
};

void copy(Response from, httplib::Response& to) {
  to.status = from.status;
  for (const auto& [name, value] : from.headers) to.set_header(name, value);
  if (from.stream) {
    to.set_chunked_content_provider(
        from.content_type, [stream = std::move(from.stream)](std::size_t, httplib::DataSink& sink) {
          try {
            stream([&](std::string_view bytes) {
              return bytes.empty() || sink.write(bytes.data(), bytes.size());
            });
          } catch (const std::exception&) {
            return false;  // Without its last chunk, the client knows that the body is cut off.
          }
          sink.done();
          return true;
        });
  } else if (!from.content_type.empty()) {
    to.set_content(std::move(from.body), from.content_type);
  }
}

/// One request and its response.
class Exchange {
 public:
  Exchange(Service& service, Connection& connection, const Limits& limits)
      : service_(service), connection_(connection), limits_(limits) {
    connection.allow(limits.head_bytes);
  }

  [[nodiscard]] bool keeps_connection() const { return keeps_connection_; }

  /// Takes the head, and hides from httplib what it would act on: routes, ranges and forms.
  void begin(httplib::Request& raw) {
    request_.method = raw.method;
    request_.path = std::exchange(raw.path, "/");
    request_.is_abandoned = [&connection = connection_] { return connection.is_broken(); };
    for (const auto& [name, value] : raw.headers) {
      std::string& joined = request_.headers[ascii::lower(name)];
      joined += joined.empty() ? value : ", " + value;
    }
    raw.ranges.clear();
    raw.headers.erase("Content-Type");
    if (!raw.has_header("Transfer-Encoding") && !raw.has_header("Content-Length")) {
      raw.set_header("Content-Length", "0");
    }
    refusal_ = service_.screen(request_);
    if (!refusal_ && raw.get_header_value_u64("Content-Length") > limits_.body_bytes) {
      refusal_ = refusal_for(413);
    }
    // Chunks have some bytes of their own.
    connection_.allow(refusal_ ? 0 : 2 * limits_.body_bytes);
  }

  /// Whether the head alone settles it.
  bool is_refused(httplib::Response& response) const {
    if (refusal_) response.status = refusal_->status;
    return refusal_.has_value();
  }

  void answer(const httplib::Request& raw, httplib::Response& response) {
    if (!connection_.begin_answer()) {
      response.status = 503;
      return;
    }
    request_.body = raw.body;
    try {
      copy(service_.answer(request_), response);
      is_answered_ = true;
      keeps_connection_ = response.status < 400;
    } catch (const std::exception& error) {
      refusal_ = Refusal{500, error.what()};
      response.status = 500;
    }
  }

  /// Words a failure, unless the service has done so.
  void explain(httplib::Response& response) {
    if (is_answered_) return;
    const Refusal refusal = refusal_ ? *refusal_ : refusal_for(response.status);
    copy(service_.refuse(request_, refusal), response);
    response.set_header("Content-Length", std::to_string(response.body.size()));
    connection_.allow(0);
  }

 private:
  [[nodiscard]] Refusal refusal_for(int status) const {
    if (connection_.is_dismissed()) return too_many_connections();
    if (connection_.is_late()) {
      return {408, concat("The request took more than ", limits_.patience.count() / 1000.0,
                          " seconds to arrive; send it faster.")};
    }
    if (connection_.is_too_long() && request_.method.empty()) {
      return {431, concat("The request's head exceeds ", bytes_text(limits_.head_bytes),
                          "; send fewer headers.")};
    }
    if (connection_.is_too_long() || status == 413) {
      return {413, concat("The request's body exceeds ", bytes_text(limits_.body_bytes),
                          "; send a shorter one.")};
    }
    return {status, concat("The request cannot be read (", httplib::status_message(status),
                           "); send plain HTTP/1.1.")};
  }

  Service& service_;
  Connection& connection_;
  const Limits& limits_;
  Request request_;
  std::optional<Refusal> refusal_;
  bool is_answered_ = false;
  bool keeps_connection_ = false;
};

/// httplib's handlers belong to the server, and learn of their connection only by their thread.
thread_local Exchange* current = nullptr;

}  // namespace

class HttpServer::Listener : httplib::Server {
 public:
  Listener(const std::string& host, int asked_port, const Limits& limits) : limits_(limits) {
    install_handlers();
    // httplib's default would let two servers share a port.
    set_socket_options(platform::allow_rebinding);
    errno = 0;  // An unknown host sets none, and must not be blamed on an earlier error.
    port = asked_port == 0 ? bind_to_any_port(host)
                           : (bind_to_port(host, asked_port) ? asked_port : -1);
    if (port < 0) {
      const std::error_code cause = platform::why_binding_failed();
      const bool is_known =
          cause == std::errc::address_in_use || cause == std::errc::permission_denied;
      fail(ErrorKind::Network, "Cannot listen on ", host, ", port ", asked_port, " (",
           is_known ? cause.message() : "not an address of this machine", "); choose another --",
           is_known ? "port." : "host.");
    }
    is_loopback = socket_.emplace(svr_sock_.load()).is_loopback();
    url =
        concat("http://", host.find(':') == std::string::npos ? host : "[" + host + "]", ':', port);
  }

  void serve(Service& service, const std::function<bool()>& should_stop) {
    std::list<Peer> peers;
    while (!should_stop()) {
      std::optional<platform::Socket> client = socket_->accept(kStopInterval);
      peers.remove_if([](const Peer& peer) {
        return peer.thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
      });
      if (!client) continue;
      const auto connection = std::make_shared<Connection>(std::move(*client), limits_.patience);
      try {
        if (!make_room(peers, limits_.connections)) throw std::length_error("connections");
        peers.push_back({connection, start_task([&, own = connection]() mutable {
                           converse(service, *std::exchange(own, nullptr));
                         })});
      } catch (const std::exception&) {
        turn_away(service, *connection);
      }
    }
    is_stopping_ = true;
    // httplib's own copy of the handle stays, for it ends every stream once that is gone.
    socket_.reset();
  }

  int port = 0;
  std::string url;
  bool is_loopback = true;

 private:
  void install_handlers() {
    const Handler answer = [](const httplib::Request& request, httplib::Response& response) {
      current->answer(request, response);
    };
    Get("/", answer).Post("/", answer).Options("/", answer);
    Put("/", answer).Patch("/", answer).Delete("/", answer);
    set_pre_routing_handler([](const httplib::Request&, httplib::Response& response) {
      return current->is_refused(response) ? HandlerResponse::Handled : HandlerResponse::Unhandled;
    });
    set_expect_100_continue_handler([](const httplib::Request&, httplib::Response& response) {
      return current->is_refused(response) ? response.status : 100;
    });
    set_error_handler(HandlerWithResponse([](const httplib::Request&, httplib::Response& response) {
      current->explain(response);
      return HandlerResponse::Unhandled;
    }));
    set_payload_max_length(limits_.body_bytes);
    set_keep_alive_timeout(limits_.patience);
  }

  void converse(Service& service, Connection& connection) {
    Wire wire(connection);
    bool is_new = true;
    while (connection.await_request([&] { return is_stopping_.load(); })) {
      is_new = false;
      Exchange exchange(service, connection, limits_);
      current = &exchange;
      const bool is_last = is_stopping_;
      bool is_closed = false;
      const bool is_sent = process_request(wire, "", 0, "", 0, is_last, is_closed,
                                           [&](httplib::Request& raw) { exchange.begin(raw); });
      current = nullptr;
      if (!is_sent || is_closed || is_last || !exchange.keeps_connection()) {
        connection.linger(kLinger);
        return;
      }
    }
    // Clients expect a connection to close between requests, but not before the first.
    if (is_new && connection.is_dismissed()) turn_away(service, connection);
  }

  static void turn_away(Service& service, Connection& connection) {
    const Response response = service.refuse({}, too_many_connections());
    connection.write(concat("HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n",
                            "Content-Type: ", response.content_type, "\r\nContent-Length: ",
                            response.body.size(), "\r\n\r\n", response.body));
    connection.linger(std::chrono::milliseconds(1));
  }

  Limits limits_;
  std::optional<platform::Socket> socket_;
  std::atomic<bool> is_stopping_ = false;
};

std::string base64(std::span<const std::byte> bytes) {
  return httplib::detail::base64_encode(
      {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

HttpServer::HttpServer(const std::string& host, int port, const Limits& limits)
    : listener_(std::make_unique<Listener>(host, port, limits)) {}

HttpServer::~HttpServer() = default;

int HttpServer::port() const { return listener_->port; }
std::string HttpServer::url() const { return listener_->url; }
bool HttpServer::is_loopback() const { return listener_->is_loopback; }

void HttpServer::serve(Service& service, const std::function<bool()>& should_stop) {
  listener_->serve(service, should_stop);
}

}  // namespace weft::server
