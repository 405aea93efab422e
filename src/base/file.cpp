#include "base/file.h"

#include <algorithm>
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

using platform::FileKind;
using platform::SystemFile;

std::string explain(std::error_code cause) {
  using enum std::errc;
  const auto is = [&](auto... codes) { return ((cause == codes) || ...); };
  if (is(no_such_file_or_directory)) return "no such file or folder exists; check the path";
  if (is(is_a_directory)) return "it is a folder; name a file";
  if (is(file_exists, not_a_directory)) {
    return "a file stands where a folder should be; check the path";
  }
  if (is(permission_denied, operation_not_permitted, read_only_file_system)) {
    return "permission is denied; change the permissions or choose another path";
  }
  if (is(no_space_on_device, file_too_large)) {
    return "the disk has no room for it; free some space or choose another disk";
  }
  if (is(device_or_resource_busy)) {
    return "another program is using it; close that program or choose another path";
  }
  return cause.message();
}

void require_regular(FileKind kind, std::string_view verb, const Path& path) {
  if (kind == FileKind::Folder)
    fail_on_file(verb, path, make_error_code(std::errc::is_a_directory));
  if (kind == FileKind::PipeOrDevice) {
    fail(ErrorKind::Io, "Cannot ", verb, " ", path, ": it is a pipe or a device; name a file.");
  }
}

void write_all(const SystemFile& file, Bytes bytes) {
  while (!bytes.empty()) bytes = bytes.subspan(file.append(bytes));
}

void read_all(const SystemFile& file, std::uint64_t offset, std::span<std::byte> bytes,
              const Path& path) {
  // A browser holds a copy of each piece on its way.
  constexpr std::size_t kPiece = std::size_t{16} << 20U;
  while (!bytes.empty()) {
    const std::size_t count = file.read_at(offset, bytes.first(std::min(bytes.size(), kPiece)));
    if (count == 0) fail_on_file("read", path, make_error_code(std::errc::io_error));
    bytes = bytes.subspan(count);
    offset += count;
  }
}

bool fits_address_space(std::uint64_t size) {
  return std::cmp_less_equal(size, std::numeric_limits<std::ptrdiff_t>::max());
}

/// ".NAME.0.tmp", ".NAME.1.tmp" and so on. The names are fixed so that the next writer takes over
/// the draft of one that was killed.
Path draft_of(const Path& path, int number) {
  constexpr std::size_t kLongestName = 200;
  const std::string name = path.filename().string();
  const std::string_view start = std::string_view(name).substr(0, kLongestName);
  const std::string_view stem =
      start == name ? start : start.substr(0, utf8::complete_prefix(start));
  return path.parent_path() / concat(".", stem, ".", number, ".tmp");
}

}  // namespace

void fail_on_file(std::string_view verb, const Path& path, std::error_code cause) {
  fail(ErrorKind::Io, "Cannot ", verb, " ", path, ": ", explain(cause), ".");
}

bool is_file(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

bool is_folder(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

bool is_absolute_anywhere(std::string_view path) {
  const bool has_drive = path.size() > 2 && path.substr(1, 2) == ":/";
  return has_drive || Path(path).has_root_directory();
}

std::string changed_file_text(const Path& path) {
  return concat(path, " has changed while it was being read; restore it or let its writer finish, ",
                "and then start again or resume.");
}

void create_folder(const Path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) fail_on_file("create the folder", path, error);
}

std::string read_file(const Path& path) {
  constexpr std::size_t kRoomToGrow = 4096;
  const SystemFile file(path, SystemFile::Use::Read);
  std::string contents(static_cast<std::size_t>(file.stamp().size) + kRoomToGrow, '\0');
  for (std::size_t size = 0;;) {
    if (size == contents.size()) contents.resize(2 * size);
    const std::size_t count = file.read(std::as_writable_bytes(std::span(contents).subspan(size)));
    if (count == 0) {
      contents.resize(size);
      return contents;
    }
    size += count;
  }
}

std::string read_text(const Path& path) { return to_utf8(read_file(path), path.string()); }

void write_file(const Path& path, std::string_view contents) {
  AtomicWriter file(path);
  file.write(contents);
  file.commit();
}

InputFile::InputFile(const Path& path) {
  const auto file = std::make_shared<SystemFile>(path, SystemFile::Use::Map);
  require_regular(file->kind(), "read", path);
  const FileStamp stamp = file->stamp();
  size_ = stamp.size;
  if (size_ == 0) return;
  if (fits_address_space(size_)) {
    const auto size = static_cast<std::size_t>(size_);
    data_ = file->map(size);
    if (data_) {
      mapping_ = std::make_shared<platform::Mapping>(Bytes(data_, size), path, stamp);
      return;
    }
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
  platform::release_pages(part);
}

Appender::Appender(Path path) : file_(std::move(path), SystemFile::Use::Append) {}

std::uint64_t Appender::size() const { return file_.stamp().size; }

void Appender::write(std::string_view contents) { write_all(file_, bytes_of(contents)); }

void Appender::truncate(std::uint64_t size) { file_.resize(size); }

void Appender::sync() { file_.flush(); }

AtomicWriter::AtomicWriter(Path path) : path_(std::move(path)) {
  if (std::error_code unknown; std::filesystem::exists(path_, unknown) && !is_file(path_)) {
    require_regular(is_folder(path_) ? FileKind::Folder : FileKind::PipeOrDevice, "write", path_);
  }
  for (int number = 0; !file_; ++number) {
    draft_ = draft_of(path_, number);
    file_ = SystemFile::claim(draft_, path_);
  }
}

AtomicWriter::~AtomicWriter() {
  if (file_) try_to_remove_file(draft_);
}

void AtomicWriter::write(Bytes bytes) {
  require(file_.has_value(), "Cannot write more to ", path_, " after its commit.");
  const bool failed_before = std::exchange(failed_, true);
  write_all(*file_, bytes);
  failed_ = failed_before;
}

void AtomicWriter::commit() {
  require(file_.has_value(), "Cannot commit ", path_, " twice.");
  if (std::exchange(failed_, true)) {
    fail(ErrorKind::Io, "Cannot finish ", path_, " after a failed write; write it anew.");
  }
  file_->flush();
  rename_durably(draft_, path_);
  file_.reset();
}

std::optional<FileLock> FileLock::try_acquire(const Path& path) {
  SystemFile file(path, SystemFile::Use::Lock);
  if (!file.try_lock()) return std::nullopt;
  return FileLock(std::move(file));
}

}  // namespace weft
