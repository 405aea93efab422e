#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <limits>
#include <system_error>
#include <utility>
#include <vector>

#include "base/encoding.h"
#include "base/fail.h"
#include "base/platform/mapping.h"
#include "base/utf8.h"

namespace weft {
namespace {

using detail::Descriptor;
using Status = struct stat;

/// macOS refuses to move 2 GiB or more in one call.
constexpr std::size_t kLargestTransfer = std::size_t{1} << 30U;
/// Less the user's umask.
constexpr mode_t kNewFileMode = 0666;

std::string explain(int code) {
  switch (code) {
    case ENOENT: return "no such file or folder exists; check the path";
    case EISDIR: return "it is a folder; name a file";
    case EEXIST:
    case ENOTDIR: return "a file stands where a folder should be; check the path";
    case EACCES:
    case EPERM:
    case EROFS: return "permission is denied; change the permissions or choose another path";
    case ENOSPC:
    case EDQUOT:
    case EFBIG: return "the disk has no room for it; free some space or choose another disk";
    default: return std::generic_category().message(code);
  }
}

[[noreturn]] void cannot(std::string_view verb, const Path& path, int code = errno) {
  fail(ErrorKind::Io, "Cannot ", verb, " ", path, ": ", explain(code), ".");
}

/// Repeats a system call that a signal has interrupted.
template <class Call>
auto uninterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

Descriptor try_open(const Path& path, int flags) {
  return Descriptor(
      uninterrupted([&] { return ::open(path.c_str(), flags | O_CLOEXEC, kNewFileMode); }));
}

Descriptor open_to(std::string_view verb, const Path& path, int flags) {
  Descriptor file = try_open(path, flags);
  if (file.number() < 0) cannot(verb, path);
  return file;
}

Status status_of(const Descriptor& file, const Path& path) {
  Status status{};
  if (::fstat(file.number(), &status) != 0) cannot("read", path);
  return status;
}

FileStamp stamp_of(const Status& status) {
#ifdef __APPLE__
  const timespec written = status.st_mtimespec;
#else
  const timespec written = status.st_mtim;
#endif
  return {static_cast<std::uint64_t>(status.st_dev), status.st_ino,
          static_cast<std::uint64_t>(status.st_size), written.tv_sec, written.tv_nsec};
}

void require_regular(const Status& status, std::string_view verb, const Path& path) {
  if (S_ISDIR(status.st_mode)) cannot(verb, path, EISDIR);
  if (!S_ISREG(status.st_mode)) {
    fail(ErrorKind::Io, "Cannot ", verb, " ", path, ": it is a pipe or a device; name a file.");
  }
}

void write_all(const Descriptor& file, Bytes bytes, const Path& path) {
  while (!bytes.empty()) {
    const std::size_t size = std::min(bytes.size(), kLargestTransfer);
    const auto written = uninterrupted([&] { return ::write(file.number(), bytes.data(), size); });
    if (written < 0) cannot("write", path);
    bytes = bytes.subspan(static_cast<std::size_t>(written));
  }
}

void read_all(const Descriptor& file, std::uint64_t offset, std::span<std::byte> bytes,
              const Path& path) {
  // A browser holds a copy of each piece on its way.
  constexpr std::size_t kPiece = std::size_t{16} << 20U;
  while (!bytes.empty()) {
    const auto count = uninterrupted([&] {
      return ::pread(file.number(), bytes.data(), std::min(bytes.size(), kPiece),
                     static_cast<off_t>(offset));
    });
    if (count <= 0) cannot("read", path, count < 0 ? errno : EIO);
    bytes = bytes.subspan(static_cast<std::size_t>(count));
    offset += static_cast<std::uint64_t>(count);
  }
}

bool fits_address_space(std::uint64_t size) {
  return std::cmp_less_equal(size, std::numeric_limits<std::ptrdiff_t>::max());
}

void resize(const Descriptor& file, std::uint64_t size, const Path& path) {
  if (uninterrupted([&] { return ::ftruncate(file.number(), static_cast<off_t>(size)); }) != 0) {
    cannot("write", path);
  }
}

void flush_to_disk(const Descriptor& file, const Path& path) {
#ifdef F_FULLFSYNC
  // On macOS, fsync leaves the bytes in the drive's cache.
  if (::fcntl(file.number(), F_FULLFSYNC) == 0) return;
#endif
  // EINVAL means that the file system has nothing to flush.
  if (uninterrupted([&] { return ::fsync(file.number()); }) != 0 && errno != EINVAL) {
    cannot("write", path);
  }
}

/// Some cluster file systems have no locks; there the work goes on unguarded.
bool try_lock(const Descriptor& file) {
  return uninterrupted([&] { return ::flock(file.number(), LOCK_EX | LOCK_NB); }) == 0 ||
         errno != EWOULDBLOCK;
}

/// Whether `file` is this user's, and has not been renamed since it was opened as `path`.
bool is_still_ours(const Descriptor& file, const Path& path, bool created) {
  const Status opened = status_of(file, path);
  Status named{};
  return ::lstat(path.c_str(), &named) == 0 && named.st_ino == opened.st_ino &&
         (created || opened.st_uid == ::geteuid());
}

/// Opens the first of ".NAME.0.tmp", ".NAME.1.tmp", … that no other writer has locked. The names
/// are fixed so that the next writer takes over the draft of one that was killed.
std::pair<Path, Descriptor> claim_draft(const Path& path) {
  constexpr std::size_t kLongestName = 200;
  const std::string name = path.filename().string();
  const std::string_view stem = std::string_view(name).substr(0, kLongestName);
  for (int number = 0;; ++number) {
    Path draft = path.parent_path() /
                 concat(".", stem.substr(0, utf8::complete_prefix(stem)), ".", number, ".tmp");
    Descriptor file = try_open(draft, O_WRONLY | O_CREAT | O_EXCL);
    const bool created = file.number() >= 0;
    if (!created && errno != EEXIST) cannot("write", path);
    if (!created) file = try_open(draft, O_WRONLY | O_NOFOLLOW | O_NONBLOCK);
    if (file.number() >= 0 && try_lock(file) && is_still_ours(file, draft, created)) {
      resize(file, 0, path);
      return {std::move(draft), std::move(file)};
    }
  }
}

}  // namespace

detail::Descriptor::Descriptor(Descriptor&& other) noexcept
    : number_(std::exchange(other.number_, -1)) {}

Descriptor& detail::Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

detail::Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

bool is_file(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

bool is_folder(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

FileStamp FileStamp::of(const Path& path) {
  Status status{};
  return ::stat(path.c_str(), &status) == 0 ? stamp_of(status) : FileStamp();
}

std::string changed_file_text(const Path& path) {
  return concat(path, " has changed while it was being read; restore it or let its writer finish, ",
                "and then start again or resume.");
}

void create_folder(const Path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) cannot("create the folder", path, error.value());
}

std::string read_file(const Path& path) {
  constexpr std::size_t kRoomToGrow = 4096;
  const Descriptor file = open_to("read", path, O_RDONLY);
  std::string contents(static_cast<std::size_t>(status_of(file, path).st_size) + kRoomToGrow, '\0');
  for (std::size_t size = 0;;) {
    if (size == contents.size()) contents.resize(2 * size);
    const std::size_t room = std::min(contents.size() - size, kLargestTransfer);
    const auto count = uninterrupted([&] { return ::read(file.number(), &contents[size], room); });
    if (count < 0) cannot("read", path);
    if (count == 0) {
      contents.resize(size);
      return contents;
    }
    size += static_cast<std::size_t>(count);
  }
}

std::string read_text(const Path& path) { return to_utf8(read_file(path), path.string()); }

void write_file(const Path& path, std::string_view contents) {
  AtomicWriter file(path);
  file.write(contents);
  file.commit();
}

void rename_durably(const Path& from, const Path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) cannot("write", to);
  // The rename has happened, so a folder that cannot be flushed is no failure.
  const Descriptor folder = try_open(to.has_parent_path() ? to.parent_path() : ".", O_RDONLY);
  if (folder.number() >= 0) ::fsync(folder.number());
}

InputFile::InputFile(const Path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  const auto file = std::make_shared<Descriptor>(open_to("read", path, O_RDONLY | O_NONBLOCK));
  const Status status = status_of(*file, path);
  require_regular(status, "read", path);
  size_ = static_cast<std::uint64_t>(status.st_size);
  if (size_ == 0) return;
  if (fits_address_space(size_)) {
    const auto size = static_cast<std::size_t>(size_);
    void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file->number(), 0);
    if (address != MAP_FAILED) {
      data_ = static_cast<const std::byte*>(address);
      mapping_ = std::make_shared<platform::Mapping>(Bytes(data_, size), path, stamp_of(status));
      return;
    }
    if (errno != ENODEV) cannot("map", path);
  }
  read_ = std::make_shared<const Reader>(
      [file, path](std::uint64_t offset, std::span<std::byte> bytes) {
        read_all(*file, offset, bytes, path);
      });
}

SharedBytes InputFile::part(std::uint64_t offset, std::uint64_t size) const {
  offset = std::min(offset, size_);
  size = std::min(size, size_ - offset);
  if (!fits_address_space(size)) {
    fail(ErrorKind::OutOfMemory, "Cannot hold ", bytes_text(size),
         " of a file in memory at once; use a smaller file, or a 64-bit build.");
  }
  const auto count = static_cast<std::size_t>(size);
  if (is_in_memory()) return {{data_ + offset, count}, mapping_};
  const auto copy = std::make_shared<std::vector<std::byte>>(count);
  if (count > 0) (*read_)(offset, *copy);
  return {*copy, copy};
}

void InputFile::require_unchanged() const {
  if (mapping_) mapping_->require_unchanged();
}

void InputFile::evict(Bytes part) const {
  const auto address = [](const std::byte* at) { return reinterpret_cast<std::uintptr_t>(at); };
  const std::size_t offset = address(part.data()) - address(data_);
  if (!mapping_ || offset >= size_ || part.size() > size_ - offset) return;
  require_unchanged();
  const std::size_t lead = offset % static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  ::madvise(const_cast<std::byte*>(part.data() - lead), lead + part.size(), MADV_DONTNEED);
}

Appender::Appender(Path path)
    : path_(std::move(path)), file_(open_to("write", path_, O_WRONLY | O_CREAT | O_APPEND)) {}

std::uint64_t Appender::size() const {
  return static_cast<std::uint64_t>(status_of(file_, path_).st_size);
}

void Appender::write(std::string_view contents) { write_all(file_, bytes_of(contents), path_); }

void Appender::truncate(std::uint64_t size) { resize(file_, size, path_); }

void Appender::sync() { flush_to_disk(file_, path_); }

AtomicWriter::AtomicWriter(Path path) : path_(std::move(path)), file_(-1) {
  Status old{};
  const bool replaces = ::stat(path_.c_str(), &old) == 0;
  if (replaces) require_regular(old, "write", path_);
  std::tie(draft_, file_) = claim_draft(path_);
  if (replaces) ::fchmod(file_.number(), old.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
}

AtomicWriter::~AtomicWriter() {
  if (!draft_.empty()) ::unlink(draft_.c_str());
}

void AtomicWriter::write(Bytes bytes) {
  require(!draft_.empty(), "Cannot write more to ", path_, " after its commit.");
  const bool failed_before = std::exchange(failed_, true);
  write_all(file_, bytes, path_);
  failed_ = failed_before;
}

void AtomicWriter::commit() {
  require(!draft_.empty(), "Cannot commit ", path_, " twice.");
  if (std::exchange(failed_, true)) {
    fail(ErrorKind::Io, "Cannot finish ", path_, " after a failed write; write it anew.");
  }
  flush_to_disk(file_, path_);
  rename_durably(draft_, path_);
  draft_.clear();
  file_ = Descriptor(-1);
}

std::optional<FileLock> FileLock::try_acquire(const Path& path) {
  Descriptor file = open_to("lock", path, O_RDWR | O_CREAT);
  if (!try_lock(file)) return std::nullopt;
  return FileLock(std::move(file));
}

}  // namespace weft
