// JSON to and from text. This is the only file that includes nlohmann's slow-compiling header.

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/utf8.h"
#include "formats/diagnose.h"
#include "formats/json.h"
#include "formats/limits.h"

namespace weft {
namespace {

/// About how many values `text` holds: each but the first follows a comma or a bracket. A parsed
/// value takes sixty times the room of "0,", so they are counted before any is made.
std::uint64_t count_values(std::string_view text) {
  std::uint64_t count = 1;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') quoted = !quoted;
    if (quoted && c == '\\') ++i;
    if (!quoted && (c == ',' || c == '[' || c == '{')) ++count;
  }
  return count;
}

/// "line 3, column 14" for the byte at `offset`, or only the column if the text is one line.
std::string place_in(std::string_view text, std::size_t offset) {
  const std::string_view before = text.substr(0, offset);
  const std::size_t column = offset - (before.rfind('\n') + 1) + 1;
  if (text.find('\n') == std::string_view::npos) return concat("column ", column);
  return concat("line ", std::count(before.begin(), before.end(), '\n') + 1, ", column ", column);
}

[[noreturn]] void refuse_text(std::string_view text, std::size_t offset, std::string_view source) {
  refuse_lookalike(text, source);
  const std::string fault = text.empty()            ? "it is empty"
                            : offset >= text.size() ? "it is cut off"
                            : utf8::valid_prefix(text) <= offset || text[offset] == '\0'
                                ? "it is not UTF-8 at " + place_in(text, offset)
                                : "see " + place_in(text, offset);
  fail(ErrorKind::InvalidFile, source, " is not valid JSON (", fault,
       "); repair it or get a fresh copy.");
}

}  // namespace

/// Builds the value from the events of nlohmann's parser, which does not recurse.
class Json::Parser {
 public:
  Parser(std::string_view text, std::string source)
      : text_(text), source_(std::make_shared<const std::string>(std::move(source))) {}

  Json run() && {
    if (text_.size() > limits::kJsonValues) {
      require_at_most(limits::kJsonValues, count_values(text_), *source_, "JSON values");
    }
    nlohmann::json::sax_parse(text_.data(), text_.data() + text_.size(), this);
    // That parser takes a zero byte for the end.
    if (const std::size_t zero = text_.find('\0'); zero != std::string_view::npos) {
      refuse_text(text_, zero, *source_);
    }
    return std::move(root_);
  }

  bool null() { return insert(nullptr); }
  bool boolean(bool value) { return insert(value); }
  bool number_integer(std::int64_t value) { return insert(value); }
  bool number_unsigned(std::uint64_t value) { return insert(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return insert(value); }
  bool string(const std::string& value) { return insert(value); }
  bool binary(const nlohmann::json::binary_t& /*value*/) { return false; }
  bool start_object(std::size_t /*size*/) { return enter(object()); }
  bool start_array(std::size_t /*size*/) { return enter(array()); }
  bool end_object() { return leave(); }
  bool end_array() { return leave(); }

  bool key(const std::string& key) {
    key_ = key;
    return true;
  }

  bool parse_error(std::size_t bytes_read, const std::string& /*token*/,
                   const std::exception& /*error*/) {
    refuse_text(text_, std::max<std::size_t>(bytes_read, 1) - 1, *source_);
  }

 private:
  Json& place(Json value) {
    value.source_ = source_;
    if (open_.empty()) return root_ = std::move(value);
    Json& parent = *open_.back();
    if (parent.is_object()) {
      value.key_ = key_;
    } else {
      // Only for messages, and cut so that a long key cannot multiply the memory needed.
      constexpr std::size_t kLongestLabel = 32;
      value.key_ = concat(std::string_view(parent.key_).substr(0, kLongestLabel), "[",
                          parent.children_.size(), "]");
    }
    return parent.children_.emplace_back(std::move(value));
  }

  bool insert(Json value) {
    place(std::move(value));
    return true;
  }

  bool enter(Json container) {
    require_at_most(limits::kJsonDepth, open_.size() + 1, *source_, "levels of nesting");
    open_.push_back(&place(std::move(container)));
    return true;
  }

  bool leave() {
    // Spare room could double the memory of many short lists. That of a long one is never touched.
    constexpr std::size_t kShort = 4096;
    if (std::vector<Json>& children = open_.back()->children_; children.size() < kShort) {
      children.shrink_to_fit();
    }
    open_.pop_back();
    return true;
  }

  std::string_view text_;
  std::shared_ptr<const std::string> source_;
  Json root_;
  std::vector<Json*> open_;  ///< Only the innermost grows, so the others never move.
  std::string key_;
};

class Json::Printer {
 public:
  explicit Printer(int indent) : indent_(static_cast<std::size_t>(std::max(indent, 0))) {}

  std::string run(const Json& value) && {
    print(value, 0);
    return std::move(text_);
  }

 private:
  void print(const Json& value, std::size_t depth) {
    switch (value.kind_) {
      case Kind::Null: text_ += "null"; break;
      case Kind::Bool: text_ += value.boolean() ? "true" : "false"; break;
      case Kind::Number: print_number(value); break;
      case Kind::String: print_string(value.text_); break;
      case Kind::Array:
      case Kind::Object: print_children(value, depth); break;
    }
  }

  void print_number(const Json& number) {
    switch (number.form_) {
      case Form::Natural: text_ += std::to_string(number.bits_); break;
      case Form::Negative: text_ += std::to_string(static_cast<std::int64_t>(number.bits_)); break;
      case Form::Real: text_ += nlohmann::json(std::bit_cast<double>(number.bits_)).dump(); break;
    }
  }

  void print_string(const std::string& text) {
    text_ += nlohmann::json(utf8::replace_invalid(text)).dump();
  }

  void print_children(const Json& parent, std::size_t depth) {
    text_ += parent.is_object() ? '{' : '[';
    for (const Json& child : parent.children_) {
      if (&child != parent.children_.data()) text_ += ',';
      break_line(depth + 1);
      if (parent.is_object()) {
        print_string(child.key_);
        text_ += indent_ > 0 ? ": " : ":";
      }
      print(child, depth + 1);
    }
    if (!parent.children_.empty()) break_line(depth);
    text_ += parent.is_object() ? '}' : ']';
  }

  void break_line(std::size_t depth) {
    if (indent_ > 0) text_.append(1, '\n').append(depth * indent_, ' ');
  }

  std::size_t indent_;
  std::string text_;
};

Json::Json(float value) : Json(static_cast<double>(value)) {
  if (!std::isfinite(value)) return;
  std::array<char, 32> digits{};
  const char* end = std::to_chars(digits.data(), digits.data() + digits.size(), value,
                                  std::chars_format::scientific)
                        .ptr;
  const auto shortest = parse({digits.data(), end}, "a float").as<double>();
  // Rounding twice misses a very few floats, and the largest one rounds upward.
  if (std::abs(shortest) <= std::numeric_limits<float>::max() &&
      static_cast<float>(shortest) == value) {
    bits_ = std::bit_cast<std::uint64_t>(shortest);
  }
}

Json Json::parse(std::string_view text, std::string source) {
  return Parser(text, std::move(source)).run();
}

std::string Json::dump(int indent) const { return Printer(indent).run(*this); }

}  // namespace weft
