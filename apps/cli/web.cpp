#include <map>

#include "base/file.h"
#include "base/platform/system.h"
#include "command.h"
#include "server/guard.h"
#include "server/http.h"
#include "stop_signal.h"

namespace weft::cli {
namespace {

using server::Refusal;
using server::Request;
using server::Response;

constexpr const char* kHost = "127.0.0.1";
constexpr int kUsualPort = 8000;

/// No script or style but the site's own files. Models may come from anywhere.
constexpr const char* kContentPolicy =
    "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; connect-src * blob:; "
    "img-src 'self' data: blob:; object-src 'none'; base-uri 'none'; frame-ancestors 'none'";

std::string content_type_of(const Path& path) {
  static const std::map<std::string, std::string> types{{".html", "text/html; charset=utf-8"},
                                                        {".css", "text/css; charset=utf-8"},
                                                        {".js", "text/javascript; charset=utf-8"},
                                                        {".txt", "text/plain; charset=utf-8"},
                                                        {".json", "application/json"},
                                                        {".wasm", "application/wasm"},
                                                        {".svg", "image/svg+xml"},
                                                        {".png", "image/png"}};
  const auto found = types.find(path.extension().string());
  return found == types.end() ? "application/octet-stream" : found->second;
}

/// The files of one folder, but for hidden ones.
class Site final : public server::Service {
 public:
  explicit Site(Path folder) : folder_(std::move(folder)) {}

  std::optional<Refusal> screen(const Request& request) override {
    if (auto refusal = guard_.check_source(request)) return refusal;
    if (request.method == "GET" || request.method == "HEAD") return std::nullopt;
    return Refusal{405, "This server only gives files; use GET."};
  }

  Response answer(const Request& request) override {
    const std::string& name = request.path;
    // "/." also begins every way up. On Windows a backslash parts names too, and a colon names a
    // drive or a hidden stream of a file.
    const bool is_plain = name.starts_with('/') && name.find("/.") == std::string::npos &&
                          name.find_first_of(std::string_view("\0\\:", 3)) == std::string::npos;
    const Path path = concat(folder_, name, name.ends_with('/') ? "index.html" : "");
    if (!is_plain || !is_file(path)) return refuse(request, {404, "There is no such file."});
    return {.content_type = content_type_of(path), .body = read_file(path), .headers = headers_};
  }

  Response refuse(const Request& /*request*/, const Refusal& refusal) override {
    return {.status = refusal.status,
            .content_type = "text/plain; charset=utf-8",
            .body = refusal.message + '\n',
            .headers = headers_};
  }

 private:
  Path folder_;
  server::Guard guard_{.host = kHost};
  server::Headers headers_{{"Content-Security-Policy", kContentPolicy},
                           {"X-Content-Type-Options", "nosniff"},
                           {"Cache-Control", "no-cache"}};
};

/// An installed program has the site beside it, and one in a checkout has what tools/web built.
std::string own_site() {
  const Path prefix = Path(platform::program_file()).parent_path().parent_path();
  const Path installed = prefix / "share" / "weft" / "site";
  return (is_folder(installed) ? installed : prefix.parent_path() / "web" / "site").string();
}

class Web final : public Command {
 public:
  Usage usage(Session& /*session*/) override {
    return {"web",
            "Serve the site that runs and trains models in a browser",
            "weft web --port 8000",
            {text_flag("--site", "DIR", site_, "The site (default: the one that came with Weft)"),
             number_flag(
                 "--port", port_, {0, 65535},
                 concat("The port, on loopback; 0 takes a free one (default: ", kUsualPort, ")"))}};
  }

  Json run(Session& session) override {
    if (!is_folder(site_)) {
      fail(ErrorKind::Io, "There is no site in ", site_,
           "; build it with tools/web, or name its folder with --site.");
    }
    server::HttpServer http(kHost, port_);
    Site site(site_);
    const StopSignal stop;
    session.print(concat("Open ", http.url(), "/ in a browser. Ctrl-C stops the server.\n"));
    Json result = Json::object({{"url", http.url()}});
    session.announce(result);
    http.serve(site, StopSignal::came);
    return result;
  }

 private:
  std::string site_ = own_site();
  int port_ = kUsualPort;
};

}  // namespace

std::unique_ptr<Command> web_command() { return std::make_unique<Web>(); }

}  // namespace weft::cli
