#include "chat/rendered_text.h"

#include <set>

#include "text/definition.h"

namespace weft::chat {

using jinja::Origin;

std::vector<TextRange> written_by_template(const jinja::Text& text) {
  std::vector<TextRange> ranges;
  for (std::size_t offset = 0; offset < text.size(); ++offset) {
    if (text.origin(offset) != Origin::Template) continue;
    if (ranges.empty() || ranges.back().end != offset) ranges.push_back({offset, offset});
    ++ranges.back().end;
  }
  return ranges;
}

std::vector<std::string> plain_markers(const Tokenizer& tokenizer, std::string_view source) {
  std::vector<std::string> markers;
  for (const text::AddedToken& token : tokenizer.definition().added) {
    const std::string& text = token.text;
    if (token.special || text.size() < 3 || (text[0] != '<' && text[0] != '[')) continue;
    // Weft's own format for tools may use tokens that the template does not.
    if (text.find("tool") != std::string::npos || source.find(text) != std::string_view::npos) {
      markers.push_back(text);
    }
  }
  return markers;
}

// A tokenizer finds such a token wherever it is spelt, so the text is encoded in pieces that end
// within each.
std::vector<std::int32_t> encode(const Tokenizer& tokenizer, const jinja::Text& text,
                                 std::span<const std::string> markers) {
  const std::string& bytes = text.bytes();
  std::set<std::size_t> ends{bytes.size()};
  for (const std::string& marker : markers) {
    for (auto at = bytes.find(marker); at != std::string::npos; at = bytes.find(marker, at + 1)) {
      if (text.origin(at + 1) == Origin::ToolResult) ends.insert(at + 1);
    }
  }
  std::vector<std::int32_t> ids;
  std::size_t begin = 0;
  for (const std::size_t end : ends) {
    const jinja::Text piece = text.part(begin, end);
    const std::vector<TextRange> trusted = written_by_template(piece);
    const auto own = begin == 0 ? tokenizer.encode(piece.bytes(), trusted)
                                : tokenizer.encode_continuation(piece.bytes(), trusted);
    ids.insert(ids.end(), own.begin(), own.end());
    begin = end;
  }
  return ids;
}

}  // namespace weft::chat
