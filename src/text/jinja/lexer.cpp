#include "text/jinja/lexer.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/utf8.h"
#include "text/jinja/bounds.h"
#include "text/jinja/text.h"

namespace weft::jinja {
namespace {

using Kind = Token::Kind;

constexpr std::size_t kNowhere = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_word(char c) { return ascii::is_letter_or_digit(c) || c == '_'; }

/// Every line end becomes a line feed, and one at the very end goes.
std::string with_plain_line_ends(std::string_view source) {
  std::string text;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : rest_(source), line_(line) {}

  std::vector<Token> run() && {
    while (read_data()) {
      const std::string_view opening = take(2);
      if (!accept("-")) accept("+");
      if (opening == "{#") {
        skip_comment();
      } else {
        read_tag(opening, opening == "{{" ? "}}" : "%}");
      }
    }
    add(Kind::End, "");
    return std::move(tokens_);
  }

 private:
  [[nodiscard]] char peek(std::size_t ahead = 0) const {
    return ahead < rest_.size() ? rest_[ahead] : '\0';
  }

  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::count(taken.begin(), taken.end(), '\n'));
    if (!taken.empty()) at_line_start_ = taken.back() == '\n';
    return taken;
  }

  bool accept(std::string_view text) {
    return rest_.starts_with(text) && !take(text.size()).empty();
  }

  void add(Kind kind, std::string_view text) {
    tokens_.push_back({kind, std::string(text), line_});
  }

  void skip_space() {
    while (!rest_.empty()) {
      const utf8::Character character = utf8::first_character(rest_);
      if (!is_space(character.code)) break;
      take(character.size);
    }
  }

  /// Reads up to the next tag, and tells whether there is one.
  bool read_data() {
    std::size_t size = rest_.find('{');
    while (size != kNowhere && std::string_view("{%#").find(peek(size + 1)) == kNowhere) {
      size = rest_.find('{', size + 1);
    }
    const bool began_line = at_line_start_;
    std::string_view data = take(size);
    const std::size_t visible = strip(Text(data), Ends::Right).size();
    if (peek(2) == '-') {
      data = data.substr(0, visible);
    } else if (!rest_.empty() && peek(1) != '{' && peek(2) != '+') {
      const std::size_t last_line = data.rfind('\n') + 1;
      if ((last_line > 0 || began_line) && visible <= last_line) data = data.substr(0, last_line);
    }
    if (!data.empty()) add(Kind::Data, data);
    return !rest_.empty();
  }

  /// Takes `closing` if it comes next, with the white space that goes with it.
  bool accept_closing(std::string_view closing) {
    const char control = peek() == '-' || (peek() == '+' && closing != "}}") ? peek() : '\0';
    if (!rest_.substr(control ? 1 : 0).starts_with(closing)) return false;
    add(Kind::Sign, closing);
    take(closing.size() + (control ? 1 : 0));
    if (control == '-') skip_space();
    if (!control && closing != "}}") accept("\n");
    return true;
  }

  void skip_comment() {
    const std::size_t end = rest_.find("#}");
    if (end == kNowhere) fault("opens a comment and never closes it");
    const bool has_control = end > 0 && (peek(end - 1) == '-' || peek(end - 1) == '+');
    take(has_control ? end - 1 : end);
    accept_closing("#}");
    tokens_.pop_back();
  }

  void read_tag(std::string_view opening, std::string_view closing) {
    const int first_line = line_;
    add(Kind::Sign, opening);
    open_braces_ = 0;
    for (skip_space(); open_braces_ > 0 || !accept_closing(closing); skip_space()) {
      if (rest_.empty()) {
        line_ = first_line;
        fault("opens a tag with '", opening, "' and never closes it");
      }
      read_token();
    }
  }

  void read_token() {
    if (peek() == '"' || peek() == '\'') return read_string();
    if (is_digit(peek())) return read_number();
    if (is_in_word(peek())) return add(Kind::Word, take(end_of_run(0, is_in_word)));
    for (const std::string_view sign : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (accept(sign)) return add(Kind::Sign, sign);
    }
    if (std::string_view("+-*/%~<>=.,:|()[]{}").find(peek()) == kNowhere) {
      fault("has an unexpected '", rest_.substr(0, utf8::first_character(rest_).size), "'");
    }
    open_braces_ += int{peek() == '{'} - int{peek() == '}'};
    add(Kind::Sign, take(1));
  }

  [[nodiscard]] std::size_t end_of_run(std::size_t from, bool (*belongs)(char)) const {
    while (belongs(peek(from))) ++from;
    return from;
  }

  void read_number() {
    std::size_t end = end_of_run(0, is_digit);
    const bool is_index = tokens_.back().kind == Kind::Sign && tokens_.back().text == ".";
    if (!is_index && peek(end) == '.' && is_digit(peek(end + 1))) {
      end = end_of_run(end + 1, is_digit);
    }
    if (peek(end) == 'e' || peek(end) == 'E') {
      const std::size_t digits = end + (peek(end + 1) == '+' || peek(end + 1) == '-' ? 2 : 1);
      if (is_digit(peek(digits))) end = end_of_run(digits, is_digit);
    }
    add(Kind::Number, take(end));
  }

  void read_string() {
    const int first_line = line_;
    const std::string_view quote = take(1);
    std::string text;
    while (!accept(quote)) {
      if (rest_.empty()) {
        line_ = first_line;
        fault("opens a string and never closes it");
      }
      text += accept("\\") ? read_escape() : std::string(take(1));
    }
    add(Kind::String, text);
  }

  std::string read_escape() {
    constexpr std::string_view kLetters = "\\'\"abfnrtv";
    constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    if (accept("\n")) return "";
    if (accept("x")) return read_code(2, 16);
    if (accept("u")) return read_code(4, 16);
    if (accept("U")) return read_code(8, 16);
    const std::size_t octal_digits = rest_.substr(0, 3).find_first_not_of("01234567");
    if (octal_digits > 0) return read_code(std::min<std::size_t>(octal_digits, 3), 8);
    const std::size_t place = kLetters.find(peek());
    if (place == kNowhere) return "\\";
    take(1);
    return {kMeanings[place]};
  }

  std::string read_code(std::size_t digits, int base) {
    const auto code = ascii::parse<std::uint32_t>(take(digits), base);
    if (!code || *code > 0x10FFFF || (*code >= 0xD800 && *code < 0xE000)) {
      fault("has an escape that stands for no character");
    }
    std::string text;
    utf8::append(text, *code);
    return text;
  }

  std::string_view rest_;
  int& line_;
  bool at_line_start_ = true;
  int open_braces_ = 0;  ///< Within a dict, "}}" does not end the tag.
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> lex(std::string_view source, int& line) {
  line = 1;
  if (source.size() > kLongestSource)
    fault("begins more than ", bytes_text(kLongestSource), " of text");
  const std::string text = with_plain_line_ends(source);
  // UTF-16 without its byte order mark shows by its zero bytes.
  const std::size_t readable = std::min(utf8::valid_prefix(text), text.find('\0'));
  if (readable < text.size()) {
    const std::string_view before = std::string_view(text).substr(0, readable);
    line += static_cast<int>(std::ranges::count(before, '\n'));
    fault("is not saved as UTF-8");
  }
  return Lexer(text, line).run();
}

}  // namespace weft::jinja
