#include "formats/hub_download.h"

#include <algorithm>

#include "base/fail.h"
#include "base/sha256.h"
#include "formats/hub_backoff.h"
#include "formats/sha1.h"

namespace weft::hub {
namespace {

constexpr std::size_t kSha1Digits = 40;
constexpr std::size_t kSha256Digits = 64;
/// The hub itself gives a SHA-256 for every file that is larger.
constexpr std::uint64_t kLargestPlainFile = 10 << 20;

/// `Client::read`, resumed after each setback.
void transfer(const Client& client, const RemoteFile& file, std::uint64_t begin, std::uint64_t end,
              const ResolveOptions& options, const Client::Receiver& receive) {
  Backoff backoff(file.name, options);
  const auto advance = [&](std::uint64_t offset, std::string_view bytes) {
    receive(offset, bytes);
    begin += bytes.size();
    backoff.note_progress();
  };
  backoff.run([&] {
    if (begin < end) client.read(file, begin, end, advance);
  });
}

/// Git hashes a file after a header with its size. Some mirrors hash the file alone.
bool has_sha1(const Path& path, std::string_view expected) {
  const MappedFile file(path);
  const std::string header = concat("blob ", file.bytes().size(), '\0');
  return sha1({bytes_of(header), file.bytes()}) == expected || sha1({file.bytes()}) == expected;
}

/// A partly downloaded file, hashed as it grows.
class Download {
 public:
  Download(const Client& client, const RemoteFile& remote, const Path& path,
           const ResolveOptions& options)
      : client_(client),
        remote_(remote),
        path_(path),
        options_(options),
        file_(path),
        size_(file_.size()) {
    // After a power cut the kept part may be wrong, and only a checksum would tell.
    const bool has_checksum =
        is_hash(remote.etag, kSha256Digits) || is_hash(remote.etag, kSha1Digits);
    if (size_ > remote.size || (!has_checksum && remote.size <= kLargestPlainFile)) restart();
    hash_.add(MappedFile(path).bytes());
  }

  void run() {
    // Damage on the way, or in the part that an earlier run left, is unlikely to come twice.
    if (!complete() && !complete()) refuse("does not match its checksum");
    file_.sync();
  }

 private:
  /// False if the file turned out wrong, and has been emptied.
  bool complete() {
    report();
    transfer(client_, remote_, size_, remote_.size, options_,
             [&](std::uint64_t /*offset*/, std::string_view bytes) { append(bytes); });
    // Where the file system ignores locks, a second writer's bytes would escape the running hash.
    if (file_.size() != size_) {
      restart();
      refuse("was also written by another process");
    }
    if (is_intact()) return true;
    restart();
    return false;
  }

  void append(std::string_view bytes) {
    file_.write(bytes);
    hash_.add(bytes);
    size_ += bytes.size();
    report();
  }

  /// The last report is the caller's, once the file is in its place.
  void report() const {
    if (!options_.progress || size_ == remote_.size) return;
    options_.progress({.file = remote_.name, .done = size_, .total = remote_.size});
  }

  [[nodiscard]] bool is_intact() const {
    if (is_hash(remote_.etag, kSha256Digits)) return hash_.hex() == remote_.etag;
    return !is_hash(remote_.etag, kSha1Digits) || has_sha1(path_, remote_.etag);
  }

  void restart() {
    file_.truncate(0);
    hash_ = Sha256();
    size_ = 0;
  }

  [[noreturn]] void refuse(std::string_view fault) const {
    fail(ErrorKind::InvalidFile, "The download of ", remote_.name, " ", fault,
         ", and was discarded; try again.");
  }

  const Client& client_;
  const RemoteFile& remote_;
  const Path& path_;
  const ResolveOptions& options_;
  Appender file_;
  std::uint64_t size_;
  Sha256 hash_;
};

}  // namespace

void download(const Client& client, const RemoteFile& file, const Path& path,
              const ResolveOptions& options) {
  Download(client, file, path, options).run();
}

InputFile open_remote(const Client& client, const RemoteFile& file, const ResolveOptions& options) {
  return {file.size, [client, file, options](std::uint64_t begin, std::span<std::byte> part) {
            transfer(client, file, begin, begin + part.size(), options,
                     [&](std::uint64_t offset, std::string_view bytes) {
                       std::ranges::copy(bytes_of(bytes), part.subspan(offset - begin).begin());
                     });
          }};
}

}  // namespace weft::hub
