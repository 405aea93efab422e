#include "base/platform/system_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

namespace weft {
namespace {

using Status = struct stat;

/// Less the user's umask.
constexpr mode_t kNewFileMode = 0666;

[[noreturn]] void cannot(std::string_view verb, const Path& path) {
  // Standard C++ has no name for a full quota.
  fail_on_file(verb, path, {errno == EDQUOT ? ENOSPC : errno, std::generic_category()});
}

/// Repeats a system call that a signal has interrupted.
template <class Call>
auto uninterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

/// The bytes that a read or a write has moved.
template <class Call>
std::size_t transfer(std::string_view verb, const Path& path, const Call& call) {
  const ssize_t count = uninterrupted(call);
  if (count < 0) cannot(verb, path);
  return static_cast<std::size_t>(count);
}

int try_open(const Path& path, int flags) {
  return uninterrupted([&] { return ::open(path.c_str(), flags | O_CLOEXEC, kNewFileMode); });
}

int number(std::intptr_t handle) { return static_cast<int>(handle); }

Status status_of(std::intptr_t handle, const Path& path) {
  Status status{};
  if (::fstat(number(handle), &status) != 0) cannot("read", path);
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

/// Whether the file is this user's, and has not been renamed since it was opened as `path`.
bool is_still_ours(const Status& opened, const Path& path, bool created) {
  Status named{};
  return ::lstat(path.c_str(), &named) == 0 && named.st_ino == opened.st_ino &&
         (created || opened.st_uid == ::geteuid());
}

}  // namespace

FileStamp FileStamp::of(const Path& path) {
  Status status{};
  return ::stat(path.c_str(), &status) == 0 ? stamp_of(status) : FileStamp();
}

void rename_durably(const Path& from, const Path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) cannot("write", to);
  // The rename has happened, so a folder that cannot be flushed is no failure.
  const int folder = try_open(to.has_parent_path() ? to.parent_path() : ".", O_RDONLY);
  if (folder < 0) return;
  ::fsync(folder);
  ::close(folder);
}

void try_to_remove_file(const Path& path) { ::unlink(path.c_str()); }

namespace platform {

SystemFile::SystemFile(Path path, Use use) : path_(std::move(path)) {
  const auto open_to = [&](std::string_view verb, int flags) {
    handle_ = try_open(path_, flags);
    if (handle_ == kNone) cannot(verb, path_);
  };
  switch (use) {
    case Use::Read: open_to("read", O_RDONLY); break;
    case Use::Map: open_to("read", O_RDONLY | O_NONBLOCK); break;
    case Use::Append: open_to("write", O_WRONLY | O_CREAT | O_APPEND); break;
    case Use::Lock: open_to("lock", O_RDWR | O_CREAT); break;
  }
}

SystemFile::~SystemFile() {
  if (handle_ != kNone) ::close(number(handle_));
}

std::optional<SystemFile> SystemFile::claim(const Path& draft, const Path& target) {
  int opened = try_open(draft, O_WRONLY | O_CREAT | O_EXCL);
  const bool created = opened >= 0;
  if (!created && errno != EEXIST) cannot("write", target);
  if (!created) opened = try_open(draft, O_WRONLY | O_NOFOLLOW | O_NONBLOCK);
  if (opened < 0) return std::nullopt;

  SystemFile file(opened, target);
  if (!file.try_lock() || !is_still_ours(status_of(opened, target), draft, created)) {
    return std::nullopt;
  }
  file.resize(0);
  if (Status old{}; ::stat(target.c_str(), &old) == 0) {
    ::fchmod(opened, old.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
  }
  return file;
}

FileKind SystemFile::kind() const {
  const mode_t mode = status_of(handle_, path_).st_mode;
  if (S_ISREG(mode)) return FileKind::Regular;
  return S_ISDIR(mode) ? FileKind::Folder : FileKind::PipeOrDevice;
}

FileStamp SystemFile::stamp() const { return stamp_of(status_of(handle_, path_)); }

std::size_t SystemFile::read(std::span<std::byte> bytes) const {
  const std::size_t size = std::min(bytes.size(), kLargestTransfer);
  return transfer("read", path_, [&] { return ::read(number(handle_), bytes.data(), size); });
}

std::size_t SystemFile::read_at(std::uint64_t offset, std::span<std::byte> bytes) const {
  const std::size_t size = std::min(bytes.size(), kLargestTransfer);
  return transfer("read", path_, [&] {
    return ::pread(number(handle_), bytes.data(), size, static_cast<off_t>(offset));
  });
}

std::size_t SystemFile::append(Bytes bytes) const {
  const std::size_t size = std::min(bytes.size(), kLargestTransfer);
  return transfer("write", path_, [&] { return ::write(number(handle_), bytes.data(), size); });
}

void SystemFile::resize(std::uint64_t size) const {
  if (uninterrupted([&] { return ::ftruncate(number(handle_), static_cast<off_t>(size)); }) != 0) {
    cannot("write", path_);
  }
}

void SystemFile::flush() const {
#ifdef F_FULLFSYNC
  // On macOS, fsync leaves the bytes in the drive's cache.
  if (::fcntl(number(handle_), F_FULLFSYNC) == 0) return;
#endif
  // EINVAL means that the file system has nothing to flush.
  if (uninterrupted([&] { return ::fsync(number(handle_)); }) != 0 && errno != EINVAL) {
    cannot("write", path_);
  }
}

bool SystemFile::try_lock() const {
  return uninterrupted([&] { return ::flock(number(handle_), LOCK_EX | LOCK_NB); }) == 0 ||
         errno != EWOULDBLOCK;
}

const std::byte* SystemFile::map(std::size_t size) const {
  const void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, number(handle_), 0);
  if (address != MAP_FAILED) return static_cast<const std::byte*>(address);
  if (errno != ENODEV) cannot("map", path_);
  return nullptr;
}

void unmap(Bytes pages) { ::munmap(const_cast<std::byte*>(pages.data()), pages.size()); }

void release_pages(Bytes part) {
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(part.data()) %
                           static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  ::madvise(const_cast<std::byte*>(part.data() - lead), lead + part.size(), MADV_DONTNEED);
}

}  // namespace platform
}  // namespace weft
