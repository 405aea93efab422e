// The only file that includes httplib's slow-compiling header.

#include "formats/http.h"

// Certificates are verified against the system's store. On Windows httplib would then ask for their
// revocation too, and refuse any for which it gets no answer, such as those of a company's proxy.
#define CPPHTTPLIB_DISABLE_WINDOWS_AUTOMATIC_ROOT_CERTIFICATES_UPDATE
#include <httplib.h>

#include <limits>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/fail.h"
#include "base/platform/network.h"

namespace weft::http {
namespace {

constexpr std::size_t kPieceSize = std::size_t{1} << 16U;
constexpr int kConnectSeconds = 15;

/// OpenSSL's own default is a path on the machine that built it.
void trust_system_certificates(httplib::Client& client) {
  const std::string file =
      first_variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
  if (!file.empty()) return client.set_ca_cert_path(file);
  const std::string folder = first_variable({"SSL_CERT_DIR"});
  if (!folder.empty()) return client.set_ca_cert_path("", folder);
  const std::string bundle = platform::system_certificates();
  if (!bundle.empty()) client.set_ca_cert_path(bundle);
}

[[noreturn]] void fail_connection(const Url& url, const std::optional<Url>& proxy,
                                  httplib::Error error) {
  using enum httplib::Error;
  if (error == SSLLoadingCerts || error == SSLServerVerification ||
      error == SSLServerHostnameVerification) {
    fail(ErrorKind::Network, "Cannot verify the certificate of ", url.origin(),
         "; set SSL_CERT_FILE to a file with the certificates that you trust.");
  }
  if (proxy && error == ProxyConnection) {
    fail(ErrorKind::Network, "The proxy ", proxy->origin(), " does not lead to ", url.origin(),
         "; check that it runs and allows that host, and the login in its address.");
  }
  const bool is_unreachable = error == Connection || error == ConnectionTimeout;
  throw Setback(
      concat("The connection to ", url.origin(), proxy ? " through " + proxy->origin() : "",
             " failed (", ascii::lower(httplib::to_string(error)),
             "); check the network and try again."),
      is_unreachable ? Setback::Outlook::Doubtful : Setback::Outlook::Passing);
}

// Of httplib's calls only `open_stream` sends the query as it is given. The others encode it anew,
// which can void the signature of a download's address.
httplib::ClientImpl::StreamHandle open(httplib::Client& client, const Request& request,
                                       const std::optional<Url>& proxy) {
  client.set_socket_options(platform::mute_pipe_signal);
  client.set_connection_timeout(kConnectSeconds);
  client.set_read_timeout(request.timeout_seconds);
  client.set_payload_max_length(std::numeric_limits<std::size_t>::max());
  if (request.url.secure) trust_system_certificates(client);

  std::string target = request.url.target;
  httplib::Headers headers(request.headers.begin(), request.headers.end());
  headers.emplace("User-Agent", "weft");
  headers.emplace("Accept-Encoding", "identity");
  if (proxy) {
    client.set_proxy(proxy->host, proxy->port);
    if (request.url.secure) {
      client.set_proxy_basic_auth(proxy->user, proxy->password);
    } else {
      // Without a tunnel, the request itself is addressed to the proxy.
      target.insert(0, request.url.origin());
      if (!proxy->user.empty()) {
        headers.insert(
            httplib::make_basic_authentication_header(proxy->user, proxy->password, true));
      }
    }
  }
  return client.open_stream(request.on_response ? "GET" : "HEAD", target, {}, headers);
}

}  // namespace

Response send(const Request& request) {
  const platform::PipeSignalBlock block;
  const std::optional<Url> proxy = proxy_for(request.url);
  httplib::Client client(request.url.origin());
  auto stream = open(client, request, proxy);
  if (!stream.is_valid()) fail_connection(request.url, proxy, stream.error);

  Response response{stream.response->status};
  if (proxy && response.status == httplib::ProxyAuthenticationRequired_407) {
    fail_connection(request.url, proxy, httplib::Error::ProxyConnection);
  }
  for (const auto& [name, value] : stream.response->headers) {
    response.headers[ascii::lower(name)] = value;
  }
  if (!request.on_response || !request.on_response(response)) return response;

  std::string piece(kPieceSize, '\0');
  while (const auto size = stream.read(piece.data(), piece.size())) {
    if (size < 0) fail_connection(request.url, proxy, stream.get_read_error());
    if (!request.on_data({piece.data(), static_cast<std::size_t>(size)})) break;
  }
  return response;
}

}  // namespace weft::http
