#include "formats/hub_client.h"

#include <algorithm>
#include <chrono>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/fail.h"
#include "formats/json.h"
#include "formats/limits.h"

namespace weft::hub {
namespace {

using Outlook = http::Setback::Outlook;

constexpr int kMostRedirections = 10;
constexpr int kDefaultTimeoutSeconds = 30;
constexpr std::size_t kLongestEtag = 128;

enum Status {
  Ok = 200,
  PartialContent = 206,
  Unauthorized = 401,
  Forbidden = 403,
  NotFound = 404,
  RequestTimeout = 408,
  TooManyRequests = 429,
};

/// The seconds of `Retry-After: 55`, or of the hub's `RateLimit: "resolvers";r=0;t=55`, which says
/// that no request remains for that long.
std::chrono::seconds asked_pause(const http::Response& response) {
  std::string_view seconds = response.header("retry-after");
  bool is_exhausted = false;
  for (std::string_view rest = response.header("ratelimit"); !rest.empty();) {
    const std::string_view field = ascii::trim(ascii::take_until(rest, ';'));
    is_exhausted = is_exhausted || field == "r=0";
    if (is_exhausted && field.starts_with("t=")) seconds = field.substr(2);
  }
  return std::chrono::seconds(ascii::parse<std::uint32_t>(seconds).value_or(0));
}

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

Client::Client(std::string repository)
    : repository_(std::move(repository)),
      endpoint_(read_endpoint()),
      token_(read_token()),
      timeout_seconds_(read_timeout()) {}

RemoteFile Client::describe(const std::string& name, std::string_view revision) const {
  // The hub describes a file in its redirection to the storage, which knows nothing of commits.
  http::Response said;
  const Answer last = exchange({.url = url_of(name, revision)}, [&](const auto& response) {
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
  if (last.status == NotFound && code == "EntryNotFound") return file;
  // Some mirrors have only a bare 404 for a missing file, but a proxy in trouble sends that too. If
  // it comes from the storage, the hub has just said that the file exists.
  const bool is_from_storage = is_redirection(said) && !file.commit.empty();
  if (last.status == NotFound && code.empty() && !is_from_storage) return {.name = name};
  if (last.status != Ok && !is_redirection(last)) refuse(last, name);

  auto size = ascii::parse<std::uint64_t>(either("x-linked-size", "content-length"));
  if (!size && !file.commit.empty()) {
    // An answer to HEAD need not tell the length.
    const Answer start = exchange(
        {.url = url_of(name, file.commit), .on_response = [](const auto&) { return false; }});
    if (start.status != Ok) refuse(start, name);
    size = ascii::parse<std::uint64_t>(start.header("content-length"));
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

std::vector<std::string> Client::list(std::string_view revision) const {
  http::Request request{.url = endpoint_,
                        .on_response = [](const auto& response) { return response.status == Ok; }};
  request.url.target += concat(is_data_set(repository_) ? "api/" : "api/models/", repository_,
                               "/revision/", revision);
  std::string body;
  request.on_data = [&](std::string_view data) {
    return (body += data).size() < limits::kHeaderBytes;
  };
  const Answer answer = exchange(std::move(request));
  if (answer.status != Ok) refuse(answer, "the list of files");
  const Json model = Json::parse(body, concat("the hub's description of ", repository_));
  std::vector<std::string> names;
  for (const Json& file : model.at("siblings").items())
    names.push_back(file.get<std::string>("rfilename"));
  return names;
}

void Client::read(const RemoteFile& file, std::uint64_t begin, std::uint64_t end,
                  const Receiver& receive) const {
  const auto refuse_bytes = [&](std::string_view fault) {
    fail(ErrorKind::InvalidFile, "The download of ", file.name, ' ', fault, "; try again.");
  };
  // Of the next byte to arrive. A server that ignores the range starts at the first.
  std::uint64_t offset = 0;
  const auto on_response = [&](const http::Response& response) {
    if (response.status != PartialContent) return response.status == Ok;
    if (!response.header("content-range").starts_with(concat("bytes ", begin, '-'))) {
      refuse_bytes("resumed at the wrong byte");
    }
    offset = begin;
    return true;
  };
  const auto on_data = [&](std::string_view data) {
    if (data.size() > file.size - offset) refuse_bytes("is longer than was announced");
    const std::uint64_t first = std::max(offset, begin);
    const std::uint64_t last = std::min<std::uint64_t>(offset + data.size(), end);
    if (first < last) receive(first, data.substr(first - offset, last - first));
    offset += data.size();
    return offset < end || end == file.size;
  };

  http::Request request{
      .url = url_of(file.name, file.commit), .on_response = on_response, .on_data = on_data};
  if (begin > 0 || end < file.size) {
    request.headers["range"] = concat("bytes=", begin, '-', end < file.size ? concat(end - 1) : "");
  }
  const Answer answer = exchange(std::move(request));
  if (answer.status != Ok && answer.status != PartialContent) refuse(answer, file.name);
  if (offset < end) {
    throw http::Setback(concat("The download of ", file.name, " ended after ", offset, " of ",
                               file.size, " bytes; run again to resume it."),
                        Outlook::Passing);
  }
}

http::Url Client::url_of(std::string_view name, std::string_view revision) const {
  http::Url url = endpoint_;
  url.target += concat(repository_, "/resolve/", revision);
  while (!name.empty()) url.target += concat('/', http::escape(ascii::take_until(name, '/')));
  return url;
}

Client::Answer Client::exchange(http::Request request,
                                const std::function<bool(const http::Response&)>& is_final) const {
  request.timeout_seconds = timeout_seconds_;
  for (int hop = 0; hop <= kMostRedirections; ++hop) {
    request.headers.erase("authorization");
    if (!token_.empty() && request.url.origin() == endpoint_.origin()) {
      request.headers["authorization"] = "Bearer " + token_;
    }
    http::Response response = http::send(request);
    if ((is_final && is_final(response)) || !is_redirection(response)) {
      return {std::move(response), request.url.origin()};
    }

    const std::optional<http::Url> next = request.url.follow(response.header("location"));
    if (!next || (request.url.secure && !next->secure)) {
      fail(ErrorKind::Network, request.url.origin(),
           " redirects to an address that is invalid or not encrypted; check HF_ENDPOINT.");
    }
    request.url = *next;
  }
  fail(ErrorKind::Network, endpoint_.origin(), " redirects without end; check HF_ENDPOINT.");
}

void Client::refuse(const Answer& answer, std::string_view name) const {
  refuse_if_closed(answer);
  const std::chrono::seconds pause = asked_pause(answer);
  const std::string when = pause.count() > 0 ? concat("in ", pause.count(), " seconds") : "later";
  const bool is_endpoint = answer.origin == endpoint_.origin();
  if (answer.status == TooManyRequests) {
    throw http::Setback(
        concat(answer.origin, " has had too many requests from here; try again ", when,
               is_endpoint && token_.empty() ? ", or set HF_TOKEN for a higher limit." : "."),
        Outlook::Passing, pause);
  }
  const std::string cause = concat(
      answer.origin, is_endpoint ? "" : concat(", to which ", endpoint_.origin(), " redirects,"),
      " answered the request for ", name, " of ", repository_, " with HTTP status ", answer.status);
  if (answer.status == RequestTimeout || answer.status / 100 == 5) {
    throw http::Setback(concat(cause, "; try again ", when, '.'), Outlook::Passing, pause);
  }
  // Each attempt gets a newly signed address, so a refusal by the storage need not last.
  const bool is_refusal = answer.status == Unauthorized || answer.status == Forbidden;
  throw http::Setback(
      concat(cause, is_refusal ? "; check that no firewall or proxy blocks that host."
                               : "; try again later."),
      Outlook::Doubtful);
}

void Client::refuse_if_closed(const Answer& answer) const {
  const std::string_view code = answer.header("x-error-code");
  const std::string_view reason = answer.header("x-error-message");
  if (code == "GatedRepo") {
    fail(ErrorKind::Network, repository_, " is gated; accept its terms at ", endpoint_.origin(),
         "/", repository_, " and set HF_TOKEN to your access token.");
  }
  if (code == "RevisionNotFound") {
    fail(ErrorKind::Network, "The hub no longer has the cached revision of ", repository_,
         "; delete the model's folder in the Hugging Face cache.");
  }
  if (reason == "Access to this resource is disabled.") {
    fail(ErrorKind::Network, repository_, " has been disabled on the hub; choose another model.");
  }
  // The hub does not reveal whether a private repository exists.
  if (code == "RepoNotFound" ||
      (answer.status == Unauthorized && answer.origin == endpoint_.origin())) {
    fail(ErrorKind::Network, repository_, " is neither a local path nor a model that ",
         endpoint_.origin(), " lets you read; check the name, and for a private model HF_TOKEN.");
  }
  if (answer.status == Forbidden && !reason.empty()) {
    fail(ErrorKind::Network, answer.origin, " forbids reading ", repository_, " (", reason,
         "); check what your HF_TOKEN permits.");
  }
}

}  // namespace weft::hub
