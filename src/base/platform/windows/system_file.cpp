#include "base/platform/system_file.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "base/platform/windows/win32.h"

namespace weft {
namespace {

using platform::last_error;

constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
/// Opens a folder too, and a link rather than what it leads to.
constexpr DWORD kEntryItself = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;

// NOLINTNEXTLINE(performance-no-int-to-ptr)
HANDLE native(std::intptr_t handle) { return reinterpret_cast<HANDLE>(handle); }

HANDLE try_open(const Path& path, DWORD access, DWORD disposition, DWORD flags,
                DWORD sharing = kShareAll) {
  return ::CreateFileW(path.c_str(), access, sharing, nullptr, disposition, flags, nullptr);
}

/// Calls `use` with an existing file or folder, and returns whether both succeeded.
template <class Use>
bool with_entry(const Path& path, DWORD access, DWORD flags, const Use& use) {
  HANDLE entry = try_open(path, access, OPEN_EXISTING, flags);
  if (entry == INVALID_HANDLE_VALUE) return false;
  const bool has_succeeded = use(entry);
  ::CloseHandle(entry);
  return has_succeeded;
}

bool has_attribute(const Path& path, DWORD attribute) {
  const DWORD attributes = ::GetFileAttributesW(path.c_str());
  return attributes != INVALID_FILE_ATTRIBUTES && (attributes & attribute) != 0;
}

bool is_taken(const Path& path) { return has_attribute(path, ~DWORD{0}); }

/// Windows reports a folder in the place of a file as a lack of permission.
[[noreturn]] void cannot(std::string_view verb, const Path& path,
                         std::error_code cause = last_error()) {
  const bool is_folder = has_attribute(path, FILE_ATTRIBUTE_DIRECTORY);
  fail_on_file(verb, path, is_folder ? make_error_code(std::errc::is_a_directory) : cause);
}

std::uint64_t joined(DWORD high, DWORD low) { return (std::uint64_t{high} << 32U) | low; }

FileStamp stamp_of(HANDLE file) {
  constexpr std::int64_t kTicksPerSecond = 10'000'000;
  constexpr std::int64_t kSecondsFrom1601To1970 = 11'644'473'600;
  BY_HANDLE_FILE_INFORMATION info{};
  if (!::GetFileInformationByHandle(file, &info)) return {};
  const auto ticks = static_cast<std::int64_t>(
      joined(info.ftLastWriteTime.dwHighDateTime, info.ftLastWriteTime.dwLowDateTime));
  return {info.dwVolumeSerialNumber, joined(info.nFileIndexHigh, info.nFileIndexLow),
          joined(info.nFileSizeHigh, info.nFileSizeLow),
          (ticks / kTicksPerSecond) - kSecondsFrom1601To1970, ticks % kTicksPerSecond * 100};
}

OVERLAPPED place_at(std::uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32U);
  return place;
}

std::size_t read_from(HANDLE file, OVERLAPPED* place, std::span<std::byte> bytes,
                      const Path& path) {
  DWORD count = 0;
  if (::ReadFile(file, bytes.data(), static_cast<DWORD>(bytes.size()), &count, place)) return count;
  if (::GetLastError() == ERROR_HANDLE_EOF || last_error() == std::errc::broken_pipe) return 0;
  cannot("read", path);
}

/// A new file has the permissions of its folder, which may be wider than those of the old one.
void copy_permissions(const Path& from, const Path& to) {
  DWORD size = 0;
  ::GetFileSecurityW(from.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
  std::vector<std::byte> permissions(size);
  if (size > 0 && ::GetFileSecurityW(from.c_str(), DACL_SECURITY_INFORMATION, permissions.data(),
                                     size, &size)) {
    ::SetFileSecurityW(to.c_str(), DACL_SECURITY_INFORMATION, permissions.data());
  }
}

/// On NTFS this replaces a file in one step, even while others have it open.
bool rename_as_posix_does(const Path& from, const Path& to) {
  // Not every SDK names FileRenameInfoEx and its flags.
  constexpr auto kRenameWithFlags = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
  constexpr DWORD kReplaceAsPosixDoes = 0x1U | 0x2U;
  std::error_code ignored;
  const std::wstring name = std::filesystem::absolute(to, ignored).native();
  const std::size_t name_bytes = name.size() * sizeof(wchar_t);
  std::vector<std::byte> request(sizeof(FILE_RENAME_INFO) + name_bytes);
  std::memcpy(request.data(), &kReplaceAsPosixDoes, sizeof(DWORD));
  reinterpret_cast<FILE_RENAME_INFO*>(request.data())->FileNameLength =
      static_cast<DWORD>(name_bytes);
  std::memcpy(&request[offsetof(FILE_RENAME_INFO, FileName)], name.data(), name_bytes);
  return with_entry(from, DELETE, kEntryItself, [&](HANDLE entry) {
    return ::SetFileInformationByHandle(entry, kRenameWithFlags, request.data(),
                                        static_cast<DWORD>(request.size())) != 0;
  });
}

bool rename_in_one_step(const Path& from, const Path& to) {
  return ::MoveFileExW(from.c_str(), to.c_str(),
                       MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH) ||
         rename_as_posix_does(from, to);
}

/// The file goes when its last user closes it.
bool remove_when_unused(const Path& path) {
  return with_entry(path, DELETE, FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT,
                    [](HANDLE) { return true; });
}

/// A file that someone has mapped can be neither replaced nor deleted, but it can be renamed. This
/// frees its name, and returns its new one: the first of ".weft.0.old", … that is not in use.
std::optional<Path> move_aside(const Path& path) {
  if (!is_taken(path) || has_attribute(path, FILE_ATTRIBUTE_DIRECTORY)) return std::nullopt;
  for (int number = 0;; ++number) {
    Path aside = path.parent_path() / (".weft." + std::to_string(number) + ".old");
    if (::MoveFileExW(path.c_str(), aside.c_str(), MOVEFILE_REPLACE_EXISTING)) return aside;
    if (::GetLastError() == ERROR_SHARING_VIOLATION || !is_taken(aside)) return std::nullopt;
  }
}

bool rename_in_two_steps(const Path& from, const Path& to) {
  const std::optional<Path> aside = move_aside(to);
  if (!aside) return false;
  const bool is_done = rename_in_one_step(from, to);
  is_done ? remove_when_unused(*aside) : rename_in_one_step(*aside, to);
  return is_done;
}

}  // namespace

FileStamp FileStamp::of(const Path& path) {
  FileStamp stamp;
  with_entry(path, FILE_READ_ATTRIBUTES, FILE_FLAG_BACKUP_SEMANTICS, [&](HANDLE entry) {
    stamp = stamp_of(entry);
    return true;
  });
  return stamp;
}

void rename_durably(const Path& from, const Path& to) {
  // Virus scanners and the search index open a new file for a moment, and let nobody rename it.
  constexpr DWORD kLongestPause = 512;
  for (DWORD milliseconds = 1; milliseconds <= kLongestPause; milliseconds *= 2) {
    if (::MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH))
      return;
    const std::error_code cause = last_error();
    if (cause != std::errc::permission_denied && cause != std::errc::device_or_resource_busy) {
      cannot("write", to, cause);
    }
    if (rename_as_posix_does(from, to) || rename_in_two_steps(from, to)) return;
    ::Sleep(milliseconds);
  }
  cannot("write", to, make_error_code(std::errc::device_or_resource_busy));
}

void try_to_remove_file(const Path& path) {
  // Deleting a file that is open may leave its name taken until it is closed.
  if (const std::optional<Path> aside = move_aside(path)) {
    if (!::DeleteFileW(aside->c_str())) remove_when_unused(*aside);
  }
}

namespace platform {

SystemFile::SystemFile(Path path, Use use) : path_(std::move(path)) {
  const bool reads = use == Use::Read || use == Use::Map;
  handle_ = reinterpret_cast<std::intptr_t>(
      reads ? try_open(path_, GENERIC_READ, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL)
            : try_open(path_, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS, FILE_ATTRIBUTE_NORMAL));
  if (handle_ == kNone) cannot(reads ? "read" : use == Use::Lock ? "lock" : "write", path_);
}

SystemFile::~SystemFile() {
  if (handle_ != kNone) ::CloseHandle(native(handle_));
}

std::optional<SystemFile> SystemFile::claim(const Path& draft, const Path& target) {
  // A writer keeps others out by not sharing the right to write.
  HANDLE opened = try_open(draft, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS,
                           FILE_FLAG_OPEN_REPARSE_POINT, FILE_SHARE_READ | FILE_SHARE_DELETE);
  if (opened == INVALID_HANDLE_VALUE) {
    const std::error_code cause = last_error();
    if (cause == std::errc::device_or_resource_busy || is_taken(draft)) return std::nullopt;
    cannot("write", target, cause);
  }
  SystemFile file(reinterpret_cast<std::intptr_t>(opened), target);
  BY_HANDLE_FILE_INFORMATION info{};
  ::GetFileInformationByHandle(opened, &info);
  const bool is_link =
      (info.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 || info.nNumberOfLinks > 1;
  if (is_link) return std::nullopt;
  file.resize(0);
  copy_permissions(target, draft);
  return file;
}

FileKind SystemFile::kind() const {
  return ::GetFileType(native(handle_)) == FILE_TYPE_DISK ? FileKind::Regular
                                                          : FileKind::PipeOrDevice;
}

FileStamp SystemFile::stamp() const { return stamp_of(native(handle_)); }

std::size_t SystemFile::read(std::span<std::byte> bytes) const {
  return read_from(native(handle_), nullptr, bytes.first(std::min(bytes.size(), kLargestTransfer)),
                   path_);
}

std::size_t SystemFile::read_at(std::uint64_t offset, std::span<std::byte> bytes) const {
  OVERLAPPED place = place_at(offset);
  return read_from(native(handle_), &place, bytes.first(std::min(bytes.size(), kLargestTransfer)),
                   path_);
}

std::size_t SystemFile::append(Bytes bytes) const {
  OVERLAPPED end = place_at(~std::uint64_t{0});
  const auto size = static_cast<DWORD>(std::min(bytes.size(), kLargestTransfer));
  DWORD count = 0;
  if (!::WriteFile(native(handle_), bytes.data(), size, &count, &end)) cannot("write", path_);
  return count;
}

void SystemFile::resize(std::uint64_t size) const {
  FILE_END_OF_FILE_INFO end{};
  end.EndOfFile.QuadPart = static_cast<LONGLONG>(size);
  if (!::SetFileInformationByHandle(native(handle_), FileEndOfFileInfo, &end, sizeof end)) {
    cannot("write", path_);
  }
}

void SystemFile::flush() const {
  if (!::FlushFileBuffers(native(handle_))) cannot("write", path_);
}

// The first byte, which is also what Python's `filelock` takes in the hub's cache.
bool SystemFile::try_lock() const {
  OVERLAPPED first = place_at(0);
  return ::LockFileEx(native(handle_), LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0,
                      &first) ||
         ::GetLastError() != ERROR_LOCK_VIOLATION;
}

const std::byte* SystemFile::map(std::size_t size) const {
  HANDLE section = ::CreateFileMappingW(native(handle_), nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (!section) cannot("map", path_);
  const void* address = ::MapViewOfFile(section, FILE_MAP_READ, 0, 0, size);
  const std::error_code cause = last_error();
  ::CloseHandle(section);
  if (!address) cannot("map", path_, cause);
  return static_cast<const std::byte*>(address);
}

void unmap(Bytes pages) { ::UnmapViewOfFile(pages.data()); }

// Unlocking pages that are not locked takes them out of the process's working set.
void release_pages(Bytes part) {
  ::VirtualUnlock(const_cast<std::byte*>(part.data()), part.size());
}

}  // namespace platform
}  // namespace weft
