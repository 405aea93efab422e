#pragma once

// Files. Every failure is an `Io` error that names the path.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/platform/system_file.h"

namespace weft {

namespace platform {
class Mapping;
}  // namespace platform

[[nodiscard]] inline Bytes bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

[[nodiscard]] inline std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// These follow links and never throw.
[[nodiscard]] bool is_file(const Path& path);
[[nodiscard]] bool is_folder(const Path& path);

/// The message for a file that has changed while it was in use.
[[nodiscard]] std::string changed_file_text(const Path& path);

/// Whether `path` is absolute on any system, as a path that a run or an adapter has stored may be.
/// Such paths are stored with "/" between their parts.
[[nodiscard]] bool is_absolute_anywhere(std::string_view path);

/// Creates the folder and its parents, unless they exist.
void create_folder(const Path& path);

/// The exact bytes of a file, which may be a pipe.
[[nodiscard]] std::string read_file(const Path& path);

/// The bytes of a file, through `to_utf8`.
[[nodiscard]] std::string read_text(const Path& path);

/// Writes through an `AtomicWriter`.
void write_file(const Path& path, std::string_view contents);

/// Bytes that last as long as any copy of this object.
class SharedBytes {
 public:
  SharedBytes() = default;
  SharedBytes(Bytes bytes, std::shared_ptr<const void> owner)
      : bytes_(bytes), owner_(std::move(owner)) {}

  [[nodiscard]] Bytes bytes() const { return bytes_; }

 private:
  Bytes bytes_;
  std::shared_ptr<const void> owner_;
};

/// A read-only file that may be larger than the address space. It is mapped where its file system
/// allows that. A browser's does not, so there each part is read when it is asked for. Copies share
/// the file.
class InputFile {
 public:
  /// Fills `bytes` with those from `offset` on, or throws.
  using Reader = std::function<void(std::uint64_t offset, std::span<std::byte> bytes)>;

  explicit InputFile(const Path& path);
  /// The caller keeps `bytes` alive.
  explicit InputFile(Bytes bytes) : size_(bytes.size()), data_(bytes.data()) {}
  InputFile(std::uint64_t size, Reader read)
      : size_(size), read_(std::make_shared<const Reader>(std::move(read))) {}

  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// Whether a part costs nothing, and its bytes last as long as the file.
  [[nodiscard]] bool is_in_memory() const { return !read_; }
  /// `size` bytes from `offset` on, or fewer where the file ends.
  [[nodiscard]] SharedBytes part(std::uint64_t offset, std::uint64_t size) const;

  /// Throws if the file has been written to since it was mapped, which changes its parts too.
  void require_unchanged() const;
  /// Ends the use of `part`, if it is this file's: calls `require_unchanged`, and lets the system
  /// take back the pages. It stays readable.
  void evict(Bytes part) const;

 private:
  std::uint64_t size_ = 0;
  const std::byte* data_ = nullptr;
  std::shared_ptr<const platform::Mapping> mapping_;
  std::shared_ptr<const Reader> read_;
};

/// A whole `InputFile` in memory, which the system pages in on demand where it can.
class MappedFile {
 public:
  explicit MappedFile(const Path& path) : file_(path), whole_(file_.part(0, file_.size())) {}

  [[nodiscard]] Bytes bytes() const { return whole_.bytes(); }
  void require_unchanged() const { file_.require_unchanged(); }
  void evict(Bytes part) const { file_.evict(part); }

 private:
  InputFile file_;
  SharedBytes whole_;
};

/// Adds to the end of a file, which it creates if need be. Writes are not buffered.
class Appender {
 public:
  explicit Appender(Path path);

  [[nodiscard]] std::uint64_t size() const;
  void write(std::string_view contents);
  /// Keeps only the first `size` bytes.
  void truncate(std::uint64_t size);
  /// Returns once all that was written is on the disk.
  void sync();

 private:
  platform::SystemFile file_;
};

/// Replaces a file all at once. The bytes go to a hidden neighbour, and `commit` puts them on the
/// disk and renames it. After any failure, or without `commit`, the old file is as it was.
/// Writes are not buffered.
class AtomicWriter {
 public:
  explicit AtomicWriter(Path path);
  AtomicWriter(const AtomicWriter&) = delete;
  AtomicWriter& operator=(const AtomicWriter&) = delete;
  ~AtomicWriter();

  void write(Bytes bytes);
  void write(std::string_view text) { write(bytes_of(text)); }
  void commit();

 private:
  Path path_;
  Path draft_;
  std::optional<platform::SystemFile> file_;  ///< None once committed.
  bool failed_ = false;
};

/// An advisory lock on a file, held until this object or the process ends. The file stays.
class FileLock {
 public:
  /// Nothing if another holds the lock, in this process or any other.
  [[nodiscard]] static std::optional<FileLock> try_acquire(const Path& path);

 private:
  explicit FileLock(platform::SystemFile file) : file_(std::move(file)) {}

  platform::SystemFile file_;
};

}  // namespace weft
