#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "formats/http.h"

namespace weft::hub {

/// Where Hugging Face's tools keep their files: HF_HOME, or else ~/.cache/huggingface.
[[nodiscard]] Path home();

/// Whether the first of these variables that is set says yes, as Hugging Face's tools read it.
[[nodiscard]] bool is_switched_on(std::initializer_list<const char*> variables);

[[nodiscard]] inline bool is_offline() {
  return is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
}

/// What goes before "owner/name" in the repository of a data set.
inline constexpr std::string_view kDataSets = "datasets/";

[[nodiscard]] inline bool is_data_set(std::string_view repository) {
  return repository.starts_with(kDataSets) && repository.rfind('/') > kDataSets.size();
}

/// Whether `text` is a hash of `digits` hexadecimal digits.
[[nodiscard]] bool is_hash(std::string_view text, std::size_t digits);

inline constexpr std::size_t kCommitDigits = 40;

/// What the hub says of a file.
struct RemoteFile {
  std::string name;
  std::string commit{};  ///< Empty for a file that does not exist, unless the hub vouches for that.
  bool exists = false;
  std::string etag{};  ///< The SHA-256 of a large file, or Git's hash of a small one.
  std::uint64_t size = 0;
};

/// Asks for one repository's files through the hub's `/resolve/` route, which mirrors serve too.
/// Each call is one attempt, and throws an `http::Setback` where another may succeed.
class Client {
 public:
  /// Takes bytes of a file, and the offset of the first of them.
  using Receiver = std::function<void(std::uint64_t offset, std::string_view bytes)>;

  explicit Client(std::string repository);

  [[nodiscard]] RemoteFile describe(const std::string& name, std::string_view revision) const;

  /// The names of all its files. This alone needs the hub's API.
  [[nodiscard]] std::vector<std::string> list(std::string_view revision) const;

  /// Gives `receive` the bytes from `begin` up to `end`, in order.
  void read(const RemoteFile& file, std::uint64_t begin, std::uint64_t end,
            const Receiver& receive) const;

 private:
  /// The last response of an exchange, and where it came from.
  struct Answer : http::Response {
    std::string origin;
  };

  [[nodiscard]] http::Url url_of(std::string_view name, std::string_view revision) const;
  /// Follows redirections until `is_final` accepts one, or there are no more.
  [[nodiscard]] Answer exchange(
      http::Request request,
      const std::function<bool(const http::Response&)>& is_final = nullptr) const;
  /// Throws the error that an unwelcome status means.
  [[noreturn]] void refuse(const Answer& answer, std::string_view name) const;
  /// Throws if the hub itself has said why it keeps the repository closed.
  void refuse_if_closed(const Answer& answer) const;

  std::string repository_;
  http::Url endpoint_;
  std::string token_;
  int timeout_seconds_;
};

}  // namespace weft::hub
