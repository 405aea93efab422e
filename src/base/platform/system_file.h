#pragma once

// Files as the system offers them. base/file.h builds reading, mapping and atomic saving on these.
// Unless a function says otherwise, a failure is an `Io` error that names the path.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <system_error>
#include <utility>

namespace weft {

using Path = std::filesystem::path;
using Bytes = std::span<const std::byte>;

/// Tells one file from another, and a file from what it was before it was last written to.
struct FileStamp {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
  std::int64_t written_seconds = 0;
  std::int64_t written_nanoseconds = 0;

  /// Follows links, and is all zeros if there is no such file.
  [[nodiscard]] static FileStamp of(const Path& path);
  bool operator==(const FileStamp&) const = default;
};

/// Throws "Cannot `verb` `path`", with the cause and its remedy.
[[noreturn]] void fail_on_file(std::string_view verb, const Path& path, std::error_code cause);

/// Renames a file or a folder so that the new name survives a power cut. It replaces a file, and
/// whoever has that one open or mapped goes on reading it.
void rename_durably(const Path& from, const Path& to);

/// Removes a file, if it can. Whoever has it open or mapped goes on reading it.
void try_to_remove_file(const Path& path);

namespace platform {

enum class FileKind : std::uint8_t { Regular, Folder, PipeOrDevice };

/// An open file, closed with this object. It keeps nobody from renaming or removing the file.
class SystemFile {
 public:
  enum class Use : std::uint8_t {
    Read,
    Map,     ///< As `Read`, but it does not wait for the writer of a pipe.
    Append,  ///< This and `Lock` create the file if need be.
    Lock,
  };

  SystemFile(Path path, Use use);
  SystemFile(SystemFile&& other) noexcept
      : handle_(std::exchange(other.handle_, kNone)), path_(std::move(other.path_)) {}
  SystemFile& operator=(SystemFile&& other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(path_, other.path_);
    return *this;
  }
  ~SystemFile();

  /// Opens `draft` for writing, as an empty file with the permissions of `target`, which errors
  /// then name. It takes over the draft of a writer that was killed. It gives nothing if another
  /// writer has the draft, or if something else has that name.
  [[nodiscard]] static std::optional<SystemFile> claim(const Path& draft, const Path& target);

  [[nodiscard]] FileKind kind() const;
  [[nodiscard]] FileStamp stamp() const;

  /// These move at most 1 GiB, and return how many bytes that was. A read gives 0 at the end.
  [[nodiscard]] std::size_t read(std::span<std::byte> bytes) const;
  [[nodiscard]] std::size_t read_at(std::uint64_t offset, std::span<std::byte> bytes) const;
  [[nodiscard]] std::size_t append(Bytes bytes) const;

  void resize(std::uint64_t size) const;
  /// Returns once all that was written is on the disk.
  void flush() const;
  /// False if another holds the lock. Where a file system has no locks, work goes on unguarded.
  [[nodiscard]] bool try_lock() const;

  /// The first `size` bytes as read-only pages, which outlive this object until `unmap`. Null if
  /// the file system cannot map files.
  [[nodiscard]] const std::byte* map(std::size_t size) const;

 private:
  static constexpr std::intptr_t kNone = -1;
  /// macOS and Windows refuse to move some gigabytes in one call.
  static constexpr std::size_t kLargestTransfer = std::size_t{1} << 30U;

  SystemFile(std::intptr_t handle, Path path) : handle_(handle), path_(std::move(path)) {}

  std::intptr_t handle_ = kNone;
  Path path_;
};

void unmap(Bytes pages);
/// Lets the system take back the memory of some mapped bytes. They stay readable.
void release_pages(Bytes part);

}  // namespace platform
}  // namespace weft
