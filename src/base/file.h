#pragma once

// Files. Every failure is an `Io` error that names the path. file.cpp makes all the platform calls.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace weft {

using Path = std::filesystem::path;
using Bytes = std::span<const std::byte>;

[[nodiscard]] inline Bytes bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

[[nodiscard]] inline std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// These follow links and never throw.
[[nodiscard]] bool is_file(const Path& path);
[[nodiscard]] bool is_folder(const Path& path);

/// Creates the folder and its parents, unless they exist.
void create_folder(const Path& path);

/// The exact bytes of a file, which may be a pipe.
[[nodiscard]] std::string read_file(const Path& path);

/// Text as people save it, in UTF-8: a byte order mark is dropped, and UTF-16 that has one is
/// converted. Line ends and invalid UTF-8 stay as they are.
[[nodiscard]] std::string read_text(const Path& path);

/// Writes through an `AtomicWriter`.
void write_file(const Path& path, std::string_view contents);

/// Renames a file or a folder so that the new name survives a power cut. It replaces a file.
void rename_durably(const Path& from, const Path& to);

/// A whole file, read-only, in memory that the system pages in on demand. Copies share the mapping.
class MappedFile {
 public:
  explicit MappedFile(const Path& path);

  [[nodiscard]] Bytes bytes() const { return {data_.get(), size_}; }

  /// Lets the system take back the pages of `part`, if it is within `bytes()`. It stays readable.
  void evict(Bytes part) const;

 private:
  std::shared_ptr<const std::byte> data_;
  std::size_t size_ = 0;
};

namespace detail {

/// An open file, closed with this object.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

}  // namespace detail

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
  Path path_;
  detail::Descriptor file_;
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
  Path draft_;  ///< Empty once committed.
  detail::Descriptor file_;
  bool failed_ = false;
};

/// An advisory lock on a file, held until this object or the process ends. The file stays.
class FileLock {
 public:
  /// Nothing if another holds the lock, in this process or any other.
  [[nodiscard]] static std::optional<FileLock> try_acquire(const Path& path);

 private:
  explicit FileLock(detail::Descriptor file) : file_(std::move(file)) {}

  detail::Descriptor file_;
};

}  // namespace weft
