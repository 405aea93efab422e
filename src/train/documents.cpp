#include "train/documents.h"

#include <algorithm>
#include <utility>

#include "base/encoding.h"
#include "base/utf8.h"
#include "train/record_fields.h"
#include "train/records.h"
#include "train/saved_text.h"

namespace weft::train {
namespace {

/// The size of the first piece of `text`.
std::size_t piece_size(std::string_view text, std::size_t limit) {
  if (text.size() <= limit) return text.size();
  for (std::size_t end = limit; end > 0; --end) {
    if (text[end] == ' ' && text[end - 1] > ' ' && text[end - 1] <= '~') return end;
  }
  // Some scripts have no spaces. One token in a piece may then be cut in two.
  return text[limit - 1] == '\r' ? limit - 1 : utf8::complete_prefix(text.substr(0, limit));
}

/// As Python reads text: CRLF and a lone CR become LF.
std::string with_line_feeds(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for (std::size_t end = 0; (end = text.find('\r')) != std::string_view::npos;) {
    result.append(text.substr(0, end)) += '\n';
    text.remove_prefix(end + (text.substr(end).starts_with("\r\n") ? 2 : 1));
  }
  return result += text;
}

class Reader {
 public:
  Reader(const DataFiles& files, const Listener& listener, std::string_view work,
         const std::function<void(Piece)>& take, std::size_t piece_bytes)
      : listener_(listener), work_(work), take_(take), piece_bytes_(piece_bytes) {
    for (const DataFile& file : files) total_ += InputFile(file.path).size();
  }

  void read(const DataFile& file) {
    if (file.kind == FileKind::Records) {
      read_records(file.path, file.reading.encoding, {}, [&](const Record& record) {
        unused_.add(record);
        if (record.kind != Record::Kind::Text) {
          fail(ErrorKind::InvalidFile, record.place.text(),
               " is a conversation among plain texts; put conversations into a file of their own.");
        }
        read_document(record.text, file);
      });
      return;
    }
    const SavedText text(file.path, file.reading.encoding);
    if (!file.reading.takes_all) require_text(text.view(), file.path.string());
    read_document(text.view(), file);
    text.require_unchanged();
  }

  void finish() const { unused_.tell(listener_); }

 private:
  void read_document(const std::string_view whole, const DataFile& file) {
    for (std::string_view text = whole; !text.empty();) {
      const std::string_view piece = text.substr(0, piece_size(text, piece_bytes_));
      // A record spells its line ends out, so they do not depend on how the file was saved.
      std::string clean = file.kind == FileKind::Text ? with_line_feeds(piece) : std::string(piece);
      if (file.reading.takes_all) clean = utf8::replace_invalid(clean);
      take_({std::move(clean), text.size() == whole.size(), &file.path});
      text.remove_prefix(piece.size());
      done_ += piece.size();
      listener_.progress(work_, std::min(done_, total_), total_);
    }
  }

  const Listener& listener_;
  std::string_view work_;
  const std::function<void(Piece)>& take_;
  std::size_t piece_bytes_;
  UnusedFields unused_;
  std::uint64_t done_ = 0;
  std::uint64_t total_ = 0;
};

}  // namespace

void read_documents(const DataFiles& files, const Listener& listener, std::string_view work,
                    const std::function<void(Piece)>& take, std::size_t piece_bytes) {
  Reader reader(files, listener, work, take, piece_bytes);
  for (const DataFile& file : files) reader.read(file);
  reader.finish();
}

}  // namespace weft::train
