#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "base/file.h"
#include "formats/http.h"

namespace weft::hub {

/// Where Hugging Face's tools keep their files: HF_HOME, or else ~/.cache/huggingface.
[[nodiscard]] Path home();

/// Whether the first of these variables that is set says yes, as Hugging Face's tools read it.
[[nodiscard]] bool is_switched_on(std::initializer_list<const char*> variables);

/// Whether `text` is a hash of `digits` hexadecimal digits.
[[nodiscard]] bool is_hash(std::string_view text, std::size_t digits);

inline constexpr std::size_t kCommitDigits = 40;

/// What the hub says of a file.
struct RemoteFile {
  std::string name;
  std::string commit;  ///< May be empty for a file that does not exist.
  bool exists = false;
  std::string etag;  ///< The SHA-256 of a large file, or Git's hash of a small one.
  std::uint64_t size = 0;
};

/// Fetches one repository's files through the hub's `/resolve/` route, which mirrors serve too.
class Client {
 public:
  using Progress = std::function<void(std::uint64_t bytes)>;

  explicit Client(std::string repository);

  [[nodiscard]] RemoteFile describe(const std::string& name, std::string_view revision) const;

  /// Completes the file at `path`, which may hold its beginning already, and checks it.
  void download(const RemoteFile& file, const Path& path, const Progress& progress) const;

 private:
  class Download;

  [[nodiscard]] http::Url url_of(std::string_view name, std::string_view revision) const;
  /// Follows redirections until `is_final` accepts one, or there are no more.
  [[nodiscard]] http::Response exchange(
      http::Request request,
      const std::function<bool(const http::Response&)>& is_final = nullptr) const;
  [[noreturn]] void refuse(const http::Response& response, std::string_view name) const;

  std::string repository_;
  http::Url endpoint_;
  std::string token_;
  int timeout_seconds_;
};

}  // namespace weft::hub
