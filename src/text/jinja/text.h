#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft::jinja {

class Budget;

/// Who wrote a piece of text. Only the template's own may spell a special token, and a tool's
/// result may not even spell the template's other markers.
enum class Origin : char { Template, Content, ToolResult };

/// A string in which each byte remembers its origin, however it is cut and joined.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, Origin origin = Origin::Template) { append(bytes, origin); }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }
  [[nodiscard]] Origin origin(std::size_t offset) const { return Origin{origins_[offset]}; }

  /// The bytes from `begin` up to `end`.
  [[nodiscard]] Text part(std::size_t begin, std::size_t end) const;

  void append(std::string_view bytes, Origin origin = Origin::Template);
  void append(const Text& other);

 private:
  std::string bytes_;
  std::string origins_;
};

// What follows treats text as Python does. An invalid UTF-8 sequence counts as one character.

enum class Ends : std::uint8_t { Left, Right, Both };

[[nodiscard]] bool is_space(char32_t code);
/// Where each character begins, and then the size.
[[nodiscard]] std::vector<std::size_t> character_offsets(std::string_view text);
[[nodiscard]] std::size_t count_characters(std::string_view text, Budget& budget);
/// As `std::string_view::find`. Every place that it tries is paid for.
[[nodiscard]] std::size_t find(std::string_view text, std::string_view part, Budget& budget);

/// Takes `characters` off the ends, or white space if that is null.
[[nodiscard]] Text strip(const Text& text, Ends ends, const Text* characters = nullptr);
/// Cuts at the first `most` separators, or at all if that is negative. A null separator is any run
/// of white space.
[[nodiscard]] std::vector<Text> split(const Text& text, const Text* separator, std::int64_t most,
                                      Budget& budget);

enum class Case : std::uint8_t { Lower, Upper, Capitalized, Title };

[[nodiscard]] Text change_case(const Text& text, Case wanted, Budget& budget);

}  // namespace weft::jinja
