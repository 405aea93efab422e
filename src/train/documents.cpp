#include "train/documents.h"

#include <algorithm>

#include "base/utf8.h"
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
  return utf8::complete_prefix(text.substr(0, limit));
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
      read_records(file.path, {}, listener_, [&](const Record& record) {
        if (record.kind != Record::Kind::Text) {
          fail(ErrorKind::InvalidFile, record.place.text(),
               " is a conversation among plain texts; put conversations into a file of their own.");
        }
        read_document(record.text, file.path);
      });
      return;
    }
    repaired_ = false;
    read_document(SavedText(file.path).view(), file.path);
    if (repaired_) notice_invalid_bytes(file.path, listener_);
  }

 private:
  void read_document(std::string_view text, const Path& file) {
    for (bool first = true; !text.empty(); first = false) {
      const std::string_view piece = text.substr(0, piece_size(text, piece_bytes_));
      const bool valid = utf8::is_valid(piece);
      repaired_ |= !valid;
      take_({valid ? std::string(piece) : utf8::replace_invalid(piece), first, &file});
      text.remove_prefix(piece.size());
      done_ += piece.size();
      listener_.progress(work_, std::min(done_, total_), total_);
    }
  }

  const Listener& listener_;
  std::string_view work_;
  const std::function<void(Piece)>& take_;
  std::size_t piece_bytes_;
  std::uint64_t done_ = 0;
  std::uint64_t total_ = 0;
  bool repaired_ = false;
};

}  // namespace

void read_documents(const DataFiles& files, const Listener& listener, std::string_view work,
                    const std::function<void(Piece)>& take, std::size_t piece_bytes) {
  Reader reader(files, listener, work, take, piece_bytes);
  for (const DataFile& file : files) reader.read(file);
}

}  // namespace weft::train
