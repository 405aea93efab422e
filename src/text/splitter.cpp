#include "text/splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <new>
#include <string>

#include "base/fail.h"
#include "base/utf8.h"

namespace weft::text {
namespace {

template <auto Free>
struct Freer {
  void operator()(auto* pointer) const { Free(pointer); }
};

PCRE2_SPTR units_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string explain(int error) {
  std::array<char, 128> message{};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return message.data();
}

/// PCRE2's own `\s` also matches U+180E, which Unicode and Hugging Face's engine do not.
std::string in_pcre2_dialect(std::string_view pattern) {
  std::string result;
  while (!pattern.empty()) {
    const std::string_view item = pattern.substr(0, pattern.front() == '\\' ? 2 : 1);
    if (item == R"(\s)") {
      result += R"(\p{White_Space})";
    } else if (item == R"(\S)") {
      result += R"(\P{White_Space})";
    } else {
      result += item;
    }
    pattern.remove_prefix(item.size());
  }
  return result;
}

std::size_t invalid_prefix(std::string_view text) {
  std::size_t size = 0;
  while (size < text.size() && !utf8::first_character(text.substr(size)).valid()) ++size;
  return size;
}

}  // namespace

class Splitter::Pattern {
 public:
  explicit Pattern(std::string_view pattern) {
    constexpr auto kOptions = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(
        pcre2_compile(units_of(pattern), pattern.size(), kOptions, &error, &offset, nullptr));
    if (!code_) {
      fail(ErrorKind::Unsupported, "PCRE2 rejects the tokenizer's split pattern (", explain(error),
           "); correct the pattern, or build with PCRE2 10.40 or later.");
    }
    // Where this fails, matching is interpreted.
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
  }

  /// `text` is valid UTF-8. PCRE2 would check all of it again for every word.
  void split(std::string_view text, const Visitor& visit) const {
    const std::unique_ptr<pcre2_match_data, Freer<pcre2_match_data_free>> match(
        pcre2_match_data_create(1, nullptr));
    if (!match) throw std::bad_alloc();
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
    for (std::size_t start = 0; start < text.size(); start = bounds[1]) {
      const int result = pcre2_match(code_.get(), units_of(text), text.size(), start,
                                     PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
      if (result == PCRE2_ERROR_NOMATCH) return visit(text.substr(start));
      require(result >= 0, "Cannot split the text into words (", explain(result),
              "); encode it in smaller parts.");
      if (bounds[0] > start) visit(text.substr(start, bounds[0] - start));
      visit(text.substr(bounds[0], bounds[1] - bounds[0]));
    }
  }

 private:
  std::unique_ptr<pcre2_code, Freer<pcre2_code_free>> code_;
};

Splitter::Splitter(std::span<const std::string> patterns) {
  for (const std::string& pattern : patterns) {
    patterns_.push_back(std::make_shared<const Pattern>(in_pcre2_dialect(pattern)));
  }
}

void Splitter::split(std::string_view text, const Visitor& visit) const {
  while (!text.empty()) {
    std::size_t size = text.size();
    if (patterns_.empty()) {
      visit(text);
    } else if (size = utf8::valid_prefix(text); size > 0) {
      split_from(0, text.substr(0, size), visit);
    } else {
      size = invalid_prefix(text);
      visit(text.substr(0, size));
    }
    text.remove_prefix(size);
  }
}

void Splitter::split_from(std::size_t level, std::string_view valid, const Visitor& visit) const {
  if (level + 1 == patterns_.size()) return patterns_[level]->split(valid, visit);
  patterns_[level]->split(valid,
                          [&](std::string_view word) { split_from(level + 1, word, visit); });
}

}  // namespace weft::text
