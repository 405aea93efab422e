#include "formats/hub_client.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/fail.h"
#include "base/sha256.h"

namespace weft::hub {
namespace {

constexpr int kMostRedirections = 10;
/// Attempts in a row that bring no new byte.
constexpr int kMostFruitlessAttempts = 3;
constexpr auto kPauseBeforeRetry = std::chrono::milliseconds(250);
constexpr int kDefaultTimeoutSeconds = 30;
constexpr std::size_t kSha256Digits = 64;
constexpr std::size_t kLongestEtag = 128;
/// The hub gives a SHA-256 for every file that is larger.
constexpr std::uint64_t kLargestPlainFile = 10 << 20;

enum Status {
  Ok = 200,
  PartialContent = 206,
  Unauthorized = 401,
  Forbidden = 403,
  NotFound = 404,
  TooManyRequests = 429,
};

bool is_redirection(const http::Response& response) {
  return response.status / 100 == 3 && !response.header("location").empty();
}

http::Url read_endpoint() {
  const std::string named = first_variable({"HF_ENDPOINT"});
  std::optional<http::Url> url = http::Url::parse(named.empty() ? "https://huggingface.co" : named);
  require(url.has_value(), "HF_ENDPOINT is not a web address; set it to one like https://HOST.");
  if (!url->target.ends_with('/')) url->target += '/';
  return *url;
}

std::string read_token() {
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  std::string token = first_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) {
    const std::string named = path_variable({"HF_TOKEN_PATH"});
    const Path file = named.empty() ? home() / "token" : Path(named);
    if (is_file(file)) token = read_text(file);
  }
  token = std::string(ascii::trim(token));
  require(
      std::all_of(token.begin(), token.end(), [](char c) { return c > ' ' && c <= '~'; }),
      "The Hugging Face token has a space or a stray character; set HF_TOKEN to the token alone.");
  return token;
}

int read_timeout() {
  const auto seconds = ascii::parse<std::uint16_t>(first_variable({"HF_HUB_DOWNLOAD_TIMEOUT"}));
  return seconds > 0 ? *seconds : kDefaultTimeoutSeconds;
}

/// Empty unless it is fit to name a file.
std::string clean_etag(std::string_view etag) {
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  etag = ascii::trim(etag, "\"");
  const bool plain = std::all_of(etag.begin(), etag.end(),
                                 [](char c) { return ascii::is_letter_or_digit(c) || c == '-'; });
  return std::string(plain && etag.size() <= kLongestEtag ? etag : "");
}

}  // namespace

Path home() {
  if (std::string named = path_variable({"HF_HOME"}); !named.empty()) return named;
  const std::string cache = path_variable({"XDG_CACHE_HOME"});
  return (cache.empty() ? Path(platform::home_folder()) / ".cache" : Path(cache)) / "huggingface";
}

bool is_switched_on(std::initializer_list<const char*> variables) {
  const std::string value = ascii::lower(first_variable(variables));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

bool is_hash(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

/// A partly downloaded file, hashed as it grows.
class Client::Download {
 public:
  Download(const Client& client, const RemoteFile& remote, const Path& path,
           const Progress& progress)
      : client_(client), remote_(remote), progress_(progress), file_(path), size_(file_.size()) {
    // After a power cut the kept part may be wrong, and only a checksum would tell.
    if (size_ > remote.size || (!has_checksum() && remote.size <= kLargestPlainFile)) restart();
    hash_.add(MappedFile(path).bytes());
  }

  void run() {
    const bool resumed = size_ > 0;
    complete();
    if (resumed && !is_intact()) {
      // The part from an earlier run may be what is wrong.
      restart();
      complete();
    }
    if (!is_intact()) discard("does not match its checksum");
    // Where the file system ignores locks, a second writer's bytes would escape the checksum.
    if (file_.size() != size_) discard("was also written by another process");
    file_.sync();
  }

 private:
  void complete() {
    std::uint64_t furthest = size_;
    for (int fruitless = 0; size_ < remote_.size;) {
      try {
        request_rest();
      } catch (const Error& error) {
        fruitless = size_ > furthest ? 0 : fruitless + 1;
        furthest = std::max(furthest, size_);
        if (error.kind() != ErrorKind::Network || fruitless == kMostFruitlessAttempts) throw;
        std::this_thread::sleep_for(fruitless * kPauseBeforeRetry);
      }
    }
  }

  void request_rest() {
    progress_(size_);
    http::Request request{.url = client_.url_of(remote_.name, remote_.commit),
                          .on_response = [&](const auto& response) { return accept(response); },
                          .on_data = [&](std::string_view data) { append(data); }};
    if (size_ > 0) request.headers["range"] = concat("bytes=", size_, "-");
    const http::Response response = client_.exchange(std::move(request));
    if (response.status != Ok && response.status != PartialContent) {
      client_.refuse(response, remote_.name);
    }
    if (size_ < remote_.size) {
      fail(ErrorKind::Network, "The download of ", remote_.name, " ended after ", size_, " of ",
           remote_.size, " bytes; run again to resume it.");
    }
  }

  bool accept(const http::Response& response) {
    if (response.status == PartialContent) {
      if (response.header("content-range").starts_with(concat("bytes ", size_, "-"))) return true;
      discard("resumed at the wrong byte");
    }
    // A server that ignores the range sends everything.
    if (response.status == Ok) restart();
    return response.status == Ok;
  }

  void append(std::string_view data) {
    if (data.size() > remote_.size - size_) discard("is longer than was announced");
    file_.write(data);
    hash_.add(data);
    size_ += data.size();
    if (size_ < remote_.size) progress_(size_);
  }

  [[nodiscard]] bool has_checksum() const { return is_hash(remote_.etag, kSha256Digits); }
  [[nodiscard]] bool is_intact() const { return !has_checksum() || hash_.hex() == remote_.etag; }

  void restart() {
    file_.truncate(0);
    hash_ = Sha256();
    size_ = 0;
  }

  [[noreturn]] void discard(std::string_view fault) {
    restart();
    fail(ErrorKind::InvalidFile, "The download of ", remote_.name, " ", fault,
         ", and was discarded; try again.");
  }

  const Client& client_;
  const RemoteFile& remote_;
  const Progress& progress_;
  Appender file_;
  std::uint64_t size_;
  Sha256 hash_;
};

Client::Client(std::string repository)
    : repository_(std::move(repository)),
      endpoint_(read_endpoint()),
      token_(read_token()),
      timeout_seconds_(read_timeout()) {}

RemoteFile Client::describe(const std::string& name, std::string_view revision) const {
  // The hub describes a file in its redirection to the storage, which knows nothing of commits.
  http::Response said;
  const http::Response last = exchange({.url = url_of(name, revision)}, [&](const auto& response) {
    if (said.header("x-repo-commit").empty()) said = response;
    return !said.header("x-linked-etag").empty() && !said.header("x-linked-size").empty();
  });
  const auto either = [&](std::string_view linked, std::string_view plain) {
    return said.header(linked).empty() ? last.header(plain) : said.header(linked);
  };

  RemoteFile file{.name = name};
  if (is_hash(said.header("x-repo-commit"), kCommitDigits))
    file.commit = said.header("x-repo-commit");
  const std::string_view code = last.header("x-error-code");
  if (last.status == NotFound && (code.empty() || code == "EntryNotFound")) return file;
  if (last.status != Ok && !is_redirection(last)) refuse(last, name);

  auto size = ascii::parse<std::uint64_t>(either("x-linked-size", "content-length"));
  if (!size && !file.commit.empty()) {
    // An answer to HEAD need not tell the length.
    const http::Response start = exchange(
        {.url = url_of(name, file.commit), .on_response = [](const auto&) { return false; }});
    if (start.status == Ok) size = ascii::parse<std::uint64_t>(start.header("content-length"));
  }
  file.etag = clean_etag(either("x-linked-etag", "etag"));
  if (file.commit.empty() || file.etag.empty() || !size) {
    fail(ErrorKind::Network, endpoint_.origin(), " does not answer like the Hugging Face hub; ",
         "check HF_ENDPOINT, and that no proxy or login page is in the way.");
  }
  file.exists = true;
  file.size = *size;
  return file;
}

void Client::download(const RemoteFile& file, const Path& path, const Progress& progress) const {
  Download(*this, file, path, progress).run();
}

http::Url Client::url_of(std::string_view name, std::string_view revision) const {
  http::Url url = endpoint_;
  url.target += concat(repository_, "/resolve/", revision);
  while (!name.empty()) url.target += concat('/', http::escape(ascii::take_until(name, '/')));
  return url;
}

http::Response Client::exchange(http::Request request,
                                const std::function<bool(const http::Response&)>& is_final) const {
  request.timeout_seconds = timeout_seconds_;
  for (int hop = 0; hop <= kMostRedirections; ++hop) {
    request.headers.erase("authorization");
    if (!token_.empty() && request.url.origin() == endpoint_.origin()) {
      request.headers["authorization"] = "Bearer " + token_;
    }
    http::Response response = http::send(request);
    if ((is_final && is_final(response)) || !is_redirection(response)) return response;

    const std::optional<http::Url> next = request.url.follow(response.header("location"));
    if (!next || (request.url.secure && !next->secure)) {
      fail(ErrorKind::Network, request.url.origin(),
           " redirects to an address that is invalid or not encrypted; check HF_ENDPOINT.");
    }
    request.url = *next;
  }
  fail(ErrorKind::Network, endpoint_.origin(), " redirects without end; check HF_ENDPOINT.");
}

void Client::refuse(const http::Response& response, std::string_view name) const {
  const std::string_view code = response.header("x-error-code");
  if (code == "GatedRepo") {
    fail(ErrorKind::Network, repository_, " is gated; accept its terms at ", endpoint_.origin(),
         "/", repository_, " and set HF_TOKEN to your access token.");
  }
  if (code == "RevisionNotFound") {
    fail(ErrorKind::Network, "The hub no longer has the cached revision of ", repository_,
         "; delete the model's folder in the Hugging Face cache.");
  }
  if (response.header("x-error-message") == "Access to this resource is disabled.") {
    fail(ErrorKind::Network, repository_, " has been disabled on the hub; choose another model.");
  }
  if (response.status == TooManyRequests) {
    fail(ErrorKind::Network, endpoint_.origin(),
         " has had too many requests from here; wait a few ",
         token_.empty() ? "minutes, or set HF_TOKEN for a higher limit." : "minutes.");
  }
  // The hub does not reveal whether a private repository exists.
  if (code == "RepoNotFound" || response.status == Unauthorized || response.status == Forbidden) {
    fail(ErrorKind::Network, repository_, " is neither a local path nor a model that ",
         endpoint_.origin(), " lets you read; check the name, and for a private model HF_TOKEN.");
  }
  fail(ErrorKind::Network, endpoint_.origin(), " answered the request for ", name, " of ",
       repository_, " with HTTP status ", response.status, "; try again later.");
}

}  // namespace weft::hub
