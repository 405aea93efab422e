#include "train/documents.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/utf8.h"
#include "formats/json.h"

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
    for (const DataFile& file : files) total_ += MappedFile(file.path).bytes().size();
  }

  void read(const DataFile& file) {
    const MappedFile mapped(file.path);
    std::string_view text = text_of(mapped.bytes());
    std::string converted;
    if (text.starts_with("\xEF\xBB\xBF")) {
      text.remove_prefix(3);
    } else if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
      converted = utf8::from_saved_text(std::string(text));
      text = converted;
    }
    repaired_ = false;
    if (file.kind == FileKind::JsonLines) {
      read_lines(text, file.path);
    } else {
      read_document(text, file.path);
    }
    if (repaired_) {
      listener_.notice(file.path, " is not all UTF-8; its invalid bytes are read as U+FFFD");
    }
  }

 private:
  void read_lines(std::string_view text, const Path& file) {
    for (std::int64_t number = 1; !text.empty(); ++number) {
      const std::string_view line = ascii::take_until(text, '\n');
      if (ascii::trim(line).empty()) continue;
      const std::string source = concat("line ", number, " of ", file);
      const Json record = Json::parse(line, source);
      const Json* document = record.is_object() ? record.find("text") : nullptr;
      if (document == nullptr) {
        fail(ErrorKind::InvalidFile, source,
             R"( has no "text"; each line must be an object such as {"text": "a document"}.)");
      }
      read_document(document->as<std::string_view>(), file);
    }
  }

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
