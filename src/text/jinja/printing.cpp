#include "text/jinja/printing.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/utf8.h"
#include "text/jinja/bounds.h"
#include "text/unicode.h"

namespace weft::jinja {
namespace {

using Kind = Value::Kind;

/// The shortest digits that give `number` back, laid out as Python does.
std::string real_text(double number) {
  const double size = std::abs(number);
  const bool is_plain = size == 0 || (size >= 1e-4 && size < 1e16);
  const auto format = is_plain ? std::chars_format::fixed : std::chars_format::scientific;
  std::array<char, 32> buffer{};
  char* end = std::to_chars(buffer.data(), buffer.data() + buffer.size(), number, format).ptr;
  const std::string text(buffer.data(), end);
  return is_plain && text.find('.') == std::string::npos ? text + ".0" : text;
}

std::string hex_escape(char letter, int digits, char32_t code) {
  std::string text{'\\', letter};
  while (digits-- > 0) text += "0123456789abcdef"[(code >> (4 * digits)) & 15];
  return text;
}

std::string utf16_escape(char32_t code) {
  if (code < 0x10000) return hex_escape('u', 4, code);
  return utf16_escape(0xD800 + ((code - 0x10000) >> 10)) + utf16_escape(0xDC00 + (code & 0x3FF));
}

bool is_printable(char32_t code) { return code == ' ' || unicode::is_visible(code); }

/// Writes JSON or Python's `repr`, which differ only in how they spell the leaves.
class Printer {
 public:
  Printer(const JsonStyle& style, bool json, Budget& budget)
      : style_(style), json_(json), budget_(budget) {}

  Text print(const Value& value) && {
    write(value, 0);
    return std::move(out_);
  }

 private:
  void write(const Value& value, int level) {
    budget_.spend(sizeof(Value));
    switch (value.kind()) {
      case Kind::None: return out_.append(json_ ? "null" : "None");
      case Kind::Bool:
        if (json_) return out_.append(value.is_true() ? "true" : "false");
        return out_.append(value.is_true() ? "True" : "False");
      case Kind::Integer: return out_.append(std::to_string(value.integer()));
      case Kind::Real: return out_.append(real_text(value.real()));
      case Kind::String: return write_string(value.text());
      case Kind::List: return write_list(value.list(), level);
      case Kind::Dict: return write_dict(value.dict().entries(), level);
      default: fault("cannot write ", value.describe(), json_ ? " as JSON" : " as text");
    }
  }

  void write_list(const List& items, int level) {
    out_.append("[");
    for (const Value& item : items) {
      if (&item != &items.front()) out_.append(style_.between_items);
      break_line(level + 1);
      write(item, level + 1);
    }
    if (!items.empty()) break_line(level);
    out_.append("]");
  }

  void write_dict(std::vector<Dict::Entry> entries, int level) {
    if (style_.sort_keys) {
      std::sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) {
        return a.first.is_whole() ? a.first.integer() < b.first.integer()
                                  : a.first.text().bytes() < b.first.text().bytes();
      });
    }
    out_.append("{");
    for (const Dict::Entry& entry : entries) {
      if (&entry != &entries.front()) out_.append(style_.between_items);
      break_line(level + 1);
      // JSON has only strings as keys.
      const std::string_view quote = json_ && entry.first.is_whole() ? "\"" : "";
      out_.append(quote);
      write(entry.first, level + 1);
      out_.append(quote);
      out_.append(style_.after_key);
      write(entry.second, level + 1);
    }
    if (!entries.empty()) break_line(level);
    out_.append("}");
  }

  void break_line(int level) {
    if (!style_.indent) return;
    out_.append("\n");
    for (int i = 0; i < level; ++i) {
      budget_.spend();
      out_.append(*style_.indent);
    }
  }

  void write_string(const Text& text) {
    const std::string_view bytes = text.bytes();
    budget_.spend_on_rewriting(bytes.size());
    const auto has = [&](char c) { return bytes.find(c) != std::string_view::npos; };
    const char quote = json_ || (has('\'') && !has('"')) ? '"' : '\'';
    out_.append({&quote, 1});
    for (std::size_t offset = 0; offset < bytes.size();) {
      const utf8::Character character = utf8::first_character(bytes.substr(offset));
      const std::string escaped = escape(character.code, quote);
      out_.append(escaped.empty() ? bytes.substr(offset, character.size) : escaped,
                  text.origin(offset));
      offset += character.size;
    }
    out_.append({&quote, 1});
  }

  /// Empty for a character that stands for itself.
  [[nodiscard]] std::string escape(char32_t code, char quote) const {
    if (code == static_cast<char32_t>(quote) || code == '\\')
      return {'\\', static_cast<char>(code)};
    const std::u32string_view named = json_ ? U"\n\r\t\b\f" : U"\n\r\t";
    if (const auto place = named.find(code); place != std::u32string_view::npos) {
      return {'\\', "nrtbf"[place]};
    }
    if (json_) return code < ' ' || (style_.ensure_ascii && code > '~') ? utf16_escape(code) : "";
    if (is_printable(code)) return "";
    if (code < 0x100) return hex_escape('x', 2, code);
    return code < 0x10000 ? hex_escape('u', 4, code) : hex_escape('U', 8, code);
  }

  const JsonStyle& style_;
  bool json_;
  Budget& budget_;
  Text out_;
};

}  // namespace

Text to_text(const Value& value, Budget& budget) {
  if (!value.is_defined()) return {};
  budget.spend(value.deep_size());
  return value.is(Kind::String) ? value.text() : Printer({}, false, budget).print(value);
}

Text to_json(const Value& value, const JsonStyle& style, Budget& budget) {
  return Printer(style, true, budget).print(value);
}

}  // namespace weft::jinja
