#include "data/file_text.h"

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "base/encoding.h"
#include "base/fail.h"
#include "base/utf8.h"

namespace weft::data {
namespace {

constexpr std::size_t kBlockBytes = 256 << 10;
constexpr std::size_t kNone = std::string_view::npos;

ByteSource open_plain(const Path& path) {
  return [file = InputFile(path), done = std::uint64_t{0}](std::span<char> buffer) mutable {
    const SharedBytes part = file.part(done, buffer.size());
    std::ranges::copy(text_of(part.bytes()), buffer.begin());
    file.evict(part.bytes());
    done += part.bytes().size();
    return part.bytes().size();
  };
}

}  // namespace

bool is_gzipped(const Path& path) { return ascii::lower(path.extension().string()) == ".gz"; }

std::string extension_of(const Path& path) {
  return ascii::lower((is_gzipped(path) ? path.stem() : path).extension().string());
}

FileText::FileText(Path path, const std::string& encoding, Checking checking)
    : path_(std::move(path)),
      stamp_(FileStamp::of(path_)),
      source_(is_gzipped(path_) ? open_gzip(path_) : open_plain(path_)),
      checking_(checking) {
  read_block();
  if (!as_utf8(buffer_, encoding)) {
    while (read_block()) {
    }
    buffer_ = to_utf8(std::move(buffer_), path_.string(), encoding);
    unchecked_ = buffer_.size();
  }
  if (checking == Checking::On)
    require_text(view().substr(0, utf8::complete_prefix(view())), path_.string());
  check_new_text(!source_);
  // Some editors add a mark each time that they save.
  while (view().starts_with(kByteOrderMark)) take(kByteOrderMark.size());
}

// The buffer at least doubles, so a reader that scans a long record again each time stays linear.
bool FileText::read_block() {
  if (!source_) return false;
  const std::size_t done = std::min(begin_, buffer_.size() - unchecked_);
  buffer_.erase(0, done);
  begin_ -= done;
  const std::size_t size = buffer_.size();
  buffer_.resize(size + std::max(size, kBlockBytes));
  const std::size_t count = source_(std::span(buffer_).subspan(size));
  buffer_.resize(size + count);
  unchecked_ += count;
  if (count > 0) return true;
  source_ = nullptr;
  if (FileStamp::of(path_) != stamp_) fail(ErrorKind::Io, changed_file_text(path_));
  return false;
}

void FileText::check_new_text(bool is_all) {
  std::string_view text = std::string_view(buffer_).substr(buffer_.size() - unchecked_);
  if (!is_all) text = text.substr(0, utf8::complete_prefix(text));
  unchecked_ -= text.size();
  if (checking_ == Checking::Off) return;
  if (!utf8::is_valid(text)) require_text(text, path_.string(), checked_lines_ + 1);
  const std::int64_t feeds = std::ranges::count(text, '\n');
  checked_lines_ += feeds > 0 ? feeds : std::ranges::count(text, '\r');
}

bool FileText::read_more() {
  const bool has_more = read_block();
  check_new_text(!has_more);
  return has_more;
}

std::string_view FileText::peek(std::size_t size) {
  while (view().size() < size && read_more()) {
  }
  return view();
}

std::string_view FileText::take(std::size_t size) {
  const std::string_view taken = view().substr(0, size);
  begin_ += taken.size();
  return taken;
}

std::optional<std::string_view> FileText::take_line() {
  std::size_t size = first_line(view()).size();
  // The byte after a CR shows whether it ends the line alone.
  while (size + 1 >= view().size() && read_more()) size = first_line(view()).size();
  if (view().empty()) return std::nullopt;
  return take(size + (view().substr(size).starts_with("\r\n") ? 2 : 1)).substr(0, size);
}

std::string_view first_line(std::string_view text) {
  const auto ends_line = [](char c) { return c == '\n' || c == '\r'; };
  return text.substr(0, std::ranges::find_if(text, ends_line) - text.begin());
}

std::string with_line_feeds(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for (std::size_t end = 0; (end = text.find('\r')) != kNone;) {
    result.append(text.substr(0, end)) += '\n';
    text.remove_prefix(end + (text.substr(end).starts_with("\r\n") ? 2 : 1));
  }
  return result += text;
}

}  // namespace weft::data
