// The only file that includes httplib's slow-compiling header.

#include "formats/http.h"

#include <httplib.h>
#include <pthread.h>

#include <csignal>
#include <exception>
#include <functional>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/fail.h"
#include "base/file.h"

namespace weft::http {
namespace {

constexpr std::string_view kUserAgent = "weft";
constexpr int kConnectSeconds = 15;

/// Writing to a connection that the other side has closed raises SIGPIPE, which ends a process.
/// This holds it back from the calling thread, without touching the program's handlers.
class PipeSignalBlock {
 public:
  PipeSignalBlock() {
    sigemptyset(&pipe_);
    sigaddset(&pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_, &before_);
  }
  PipeSignalBlock(const PipeSignalBlock&) = delete;
  PipeSignalBlock& operator=(const PipeSignalBlock&) = delete;

  ~PipeSignalBlock() {
    sigset_t pending;
    sigpending(&pending);
    int taken = 0;
    if (sigismember(&pending, SIGPIPE) && !sigismember(&before_, SIGPIPE)) sigwait(&pipe_, &taken);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t pipe_{};
  sigset_t before_{};
};

/// OpenSSL's own default is a path on the machine that built it.
void trust_system_certificates(httplib::Client& client) {
  const std::string file =
      first_variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
  if (!file.empty()) return client.set_ca_cert_path(file);
  const std::string folder = first_variable({"SSL_CERT_DIR"});
  if (!folder.empty()) return client.set_ca_cert_path("", folder);
#ifndef __APPLE__  // There httplib reads the keychain.
  for (const char* bundle : {"/etc/ssl/certs/ca-certificates.crt",  // Debian, Arch
                             "/etc/pki/tls/certs/ca-bundle.crt",    // Fedora, Red Hat
                             "/etc/ssl/ca-bundle.pem",              // SUSE
                             "/etc/ssl/cert.pem"}) {                // Alpine, the BSDs
    if (is_file(bundle)) return client.set_ca_cert_path(bundle);
  }
#endif
}

/// A client's way through a proxy.
class ProxyRoute {
 public:
  ProxyRoute(httplib::Client& client, const Url& url) : proxy_(proxy_for(url)) {
    if (!proxy_) return;
    client.set_proxy(proxy_->host, proxy_->port);
    client.set_proxy_basic_auth(proxy_->user, proxy_->password);
    awaits_tunnel_ = url.secure;
    if (url.secure) client.set_header_writer(std::bind_front(&ProxyRoute::write_headers, this));
  }
  ProxyRoute(const ProxyRoute&) = delete;
  ProxyRoute& operator=(const ProxyRoute&) = delete;

  /// httplib passes a proxy's refusal off as the server's answer.
  void check(const Response& response, const Url& url) const {
    if (proxy_ && (awaits_tunnel_ || response.status == httplib::ProxyAuthenticationRequired_407)) {
      fail(ErrorKind::Network, "The proxy ", proxy_->origin(), " refuses to reach ", url.origin(),
           " (HTTP status ", response.status, "); check its rules, and the login in its address.");
    }
  }

 private:
  /// httplib repeats the proxy's password inside the tunnel, where it would reach the server. Only
  /// the requests inside carry our user agent.
  ssize_t write_headers(httplib::Stream& stream, httplib::Headers& headers) {
    const auto agent = headers.find("User-Agent");
    if (agent != headers.end() && agent->second == kUserAgent) {
      awaits_tunnel_ = false;
      headers.erase("Proxy-Authorization");
    }
    std::string text;
    for (const auto& [name, value] : headers) text += concat(name, ": ", value, "\r\n");
    return stream.write(text + "\r\n");
  }

  std::optional<Url> proxy_;
  bool awaits_tunnel_ = false;
};

void configure(httplib::Client& client, const Request& request) {
  client.set_path_encode(false);
  client.set_decompress(false);
  client.set_connection_timeout(kConnectSeconds);
  client.set_read_timeout(request.timeout_seconds);
  if (request.url.secure) trust_system_certificates(client);
}

Response convert(const httplib::Response& response) {
  Response result{response.status};
  for (const auto& [name, value] : response.headers) result.headers[ascii::lower(name)] = value;
  return result;
}

[[noreturn]] void fail_connection(const Url& url, httplib::Error error) {
  using enum httplib::Error;
  if (error == SSLLoadingCerts || error == SSLServerVerification ||
      error == SSLServerHostnameVerification) {
    fail(ErrorKind::Network, "Cannot verify the certificate of ", url.origin(),
         "; set SSL_CERT_FILE to a file with the certificates that you trust.");
  }
  const std::optional<Url> proxy = proxy_for(url);
  fail(ErrorKind::Network, "The connection to ", url.origin(),
       proxy ? " through " + proxy->origin() : "", " failed (",
       ascii::lower(httplib::to_string(error)), "); check the network and try again.");
}

}  // namespace

Response send(const Request& request) {
  const PipeSignalBlock block;
  httplib::Client client(request.url.origin());
  configure(client, request);
  ProxyRoute route(client, request.url);
  httplib::Headers headers(request.headers.begin(), request.headers.end());
  headers.emplace("User-Agent", kUserAgent);
  headers.emplace("Accept-Encoding", "identity");

  // An exception must not unwind through httplib, which would leave its socket open.
  std::exception_ptr thrown;
  const auto guarded = [&](const auto& action) {
    try {
      return action();
    } catch (...) {
      thrown = std::current_exception();
      return false;
    }
  };
  std::optional<Response> declined;
  const auto on_response = [&](const httplib::Response& response) {
    return guarded([&] {
      Response converted = convert(response);
      if (!request.on_response(converted)) declined = std::move(converted);
      return !declined;
    });
  };
  const auto on_data = [&](const char* data, std::size_t size) {
    return guarded([&] {
      request.on_data({data, size});
      return true;
    });
  };

  const httplib::Result result = request.on_response
                                     ? client.Get(request.url.target, headers, on_response, on_data)
                                     : client.Head(request.url.target, headers);
  if (thrown) std::rethrow_exception(thrown);
  if (!declined && !result) fail_connection(request.url, result.error());
  Response response = declined ? *declined : convert(*result);
  route.check(response, request.url);
  return response;
}

}  // namespace weft::http
