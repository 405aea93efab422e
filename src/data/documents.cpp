#include "data/documents.h"

#include <algorithm>
#include <utility>

#include "base/utf8.h"
#include "data/file_text.h"
#include "data/record_fields.h"
#include "data/records.h"

namespace weft::data {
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

class Reader {
 public:
  Reader(const DataFiles& files, const Listener& listener, std::string_view work,
         const std::function<void(Piece)>& take, std::size_t piece_bytes)
      : listener_(listener), work_(work), take_(take), piece_bytes_(piece_bytes) {
    for (const DataFile& file : files) total_ += InputFile(file.path).size();
  }

  void read(const DataFile& file) {
    if (file.kind == FileKind::Records) {
      read_records(file, {}, [&](const Record& record) {
        unused_.add(record);
        if (record.kind != Record::Kind::Text) {
          fail(ErrorKind::InvalidFile, record.place.text(),
               " is a conversation among plain texts; put conversations into a file of their own.");
        }
        for (std::string_view rest = record.text; !rest.empty();) {
          rest.remove_prefix(pass_piece(rest, rest.size() == record.text.size(), file));
        }
      });
      return;
    }
    using enum FileText::Checking;
    FileText text(file.path, file.reading.encoding, file.reading.takes_all ? Off : On);
    for (bool is_first = true; !text.peek(piece_bytes_ + 1).empty(); is_first = false) {
      text.take(pass_piece(text.view(), is_first, file));
    }
  }

  void finish() const { unused_.tell(listener_); }

 private:
  /// Passes on the first piece of `text`, and returns its size.
  std::size_t pass_piece(std::string_view text, bool starts_document, const DataFile& file) {
    const std::string_view piece = text.substr(0, piece_size(text, piece_bytes_));
    // A record spells its line ends out, so they do not depend on how the file was saved.
    std::string clean = file.kind == FileKind::Text ? with_line_feeds(piece) : std::string(piece);
    if (file.reading.takes_all) clean = utf8::replace_invalid(clean);
    take_({std::move(clean), starts_document, &file.path});
    done_ += piece.size();
    listener_.progress(work_, std::min(done_, total_), total_);
    return piece.size();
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

}  // namespace weft::data
