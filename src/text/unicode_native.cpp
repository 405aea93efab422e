// unicode.h through PCRE2 and utf8proc.

#include "text/unicode.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <new>
#include <vector>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/utf8.h"

namespace weft::unicode {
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

/// Takes an escape or a single byte off a pattern.
std::string_view take_item(std::string_view& pattern) {
  const std::string_view item = pattern.substr(0, pattern.front() == '\\' ? 2 : 1);
  pattern.remove_prefix(item.size());
  return item;
}

/// PCRE2's own `\s` also matches U+180E, which Unicode and Hugging Face's engine do not.
std::string in_pcre2_dialect(std::string_view pattern) {
  std::string result;
  while (!pattern.empty()) {
    const std::string_view item = take_item(pattern);
    if (item == R"(\s)") {
      result += R"(\p{White_Space})";
    } else if (item == R"(\S)") {
      result += R"(\P{White_Space})";
    } else {
      result += item;
    }
  }
  return result;
}

/// Whether one item could read far and then fail, which no `Meter` sees: a back reference, a
/// cluster, or a repeat of at least 100.
bool hides_work(const pcre2_code& code, std::string_view pattern) {
  std::uint32_t last_reference = 0;
  pcre2_pattern_info(&code, PCRE2_INFO_BACKREFMAX, &last_reference);
  for (std::string_view item; !pattern.empty();) {
    const bool is_code = item == R"(\x)";
    item = take_item(pattern);
    if (item == R"(\X)") return true;
    if (item != "{" || is_code) continue;
    const std::string_view least = ascii::trim(pattern).substr(0, 3);
    if (least.size() == 3 && ascii::parse<int>(least)) return true;
  }
  return last_reference > 0;
}

/// Charges the work of matching to an `Effort`. PCRE2's own limit starts afresh at each place in
/// the text and ignores how far an item reads, so it would allow quadratic time and worse.
struct Meter {
  /// PCRE2 calls this before each item of the pattern.
  static int charge(pcre2_callout_block* block, void* self) {
    auto& [effort, position, reach] = *static_cast<Meter*>(self);
    const auto now = static_cast<std::int64_t>(block->current_position);
    effort.steps += Effort::kStepsPerByte * std::max<std::int64_t>(now - reach, 0);
    effort.steps -= 1 + std::abs(now - position);
    position = now;
    reach = std::max(reach, now);
    return effort.steps < 0 ? PCRE2_ERROR_CALLOUT : 0;
  }

  Effort& effort;
  std::int64_t position = 0;
  std::int64_t reach = -1;
};

using MatchContext = std::unique_ptr<pcre2_match_context, Freer<pcre2_match_context_free>>;

MatchContext match_context() {
  constexpr std::uint32_t kMostKibibytes = 64 << 10;  // For backtracking, where it is interpreted.
  MatchContext context(pcre2_match_context_create(nullptr));
  if (!context) throw std::bad_alloc();
  pcre2_set_heap_limit(context.get(), kMostKibibytes);
  pcre2_set_match_limit(context.get(), std::numeric_limits<std::uint32_t>::max());
  return context;
}

[[noreturn]] void refuse_match(int error) {
  const std::string cause =
      error == PCRE2_ERROR_CALLOUT
          ? concat("more than the limit of ", Effort::kStepsPerByte, " steps for each byte")
          : explain(error);
  fail(ErrorKind::InvalidFile, "The tokenizer's split pattern fails on this text (", cause,
       "); correct the pattern, or break up the text's longest words.");
}

class Pcre2Pattern final : public Pattern {
 public:
  Pcre2Pattern(std::string_view pattern, bool is_linear) : is_linear_(is_linear) {
    constexpr auto kOptions = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(units_of(pattern), pattern.size(),
                              kOptions | (is_linear ? 0 : PCRE2_AUTO_CALLOUT), &error, &offset,
                              nullptr));
    if (!code_) {
      fail(ErrorKind::Unsupported, "PCRE2 rejects the tokenizer's split pattern (", explain(error),
           "); correct the pattern, or build with PCRE2 10.40 or later.");
    }
    if (hides_work(*code_, pattern)) {
      fail(ErrorKind::Unsupported,
           "The tokenizer's split pattern has a back reference, \\X or a repeat of at least 100, "
           "whose cost cannot be limited; rewrite the pattern without it.");
    }
    // Where this fails, matching is interpreted.
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
  }

  /// `text` is valid UTF-8. PCRE2 would check all of it again for every word.
  void split(std::string_view text, Effort& effort, const Visitor& visit) const override {
    if (is_linear_) return split_in(*unmetered_, text, visit);
    Meter meter{effort};
    const MatchContext context = match_context();
    pcre2_set_callout(context.get(), Meter::charge, &meter);
    split_in(*context, text, visit);
  }

 private:
  void split_in(pcre2_match_context& context, std::string_view text, const Visitor& visit) const {
    const std::unique_ptr<pcre2_match_data, Freer<pcre2_match_data_free>> match(
        pcre2_match_data_create(1, nullptr));
    if (!match) throw std::bad_alloc();
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
    for (std::size_t start = 0; start < text.size(); start = bounds[1]) {
      const int result = pcre2_match(code_.get(), units_of(text), text.size(), start,
                                     PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), &context);
      if (result == PCRE2_ERROR_NOMATCH) return visit(text.substr(start));
      if (result < 0) refuse_match(result);
      // Through a subroutine, \K can move a match's start within a lookaround.
      if (bounds[0] < start || bounds[1] <= bounds[0]) refuse_match(PCRE2_ERROR_BADOFFSET);
      if (bounds[0] > start) visit(text.substr(start, bounds[0] - start));
      visit(text.substr(bounds[0], bounds[1] - bounds[0]));
    }
  }

  bool is_linear_;
  MatchContext unmetered_ = match_context();
  std::unique_ptr<pcre2_code, Freer<pcre2_code_free>> code_;
};

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

void decompose(char32_t code, std::vector<utf8proc_int32_t>& codes) {
  std::array<utf8proc_int32_t, 4> parts{};  // Unicode's longest canonical decomposition.
  const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts.data(),
                                             parts.size(), UTF8PROC_DECOMPOSE, nullptr);
  codes.insert(codes.end(), parts.begin(), parts.begin() + std::min(count, std::ssize(parts)));
}

std::string text_of(const std::vector<utf8proc_int32_t>& codes) {
  std::string text;
  for (const utf8proc_int32_t code : codes) utf8::append(text, static_cast<char32_t>(code));
  return text;
}

}  // namespace

std::unique_ptr<Pattern> compile(std::string_view pattern, bool is_linear) {
  return std::make_unique<Pcre2Pattern>(in_pcre2_dialect(pattern), is_linear);
}

// utf8proc's own ordering of marks is quadratic in the length of their run.
std::string composed(std::string_view text) {
  std::vector<utf8proc_int32_t> codes;
  while (!text.empty()) {
    const utf8::Character character = utf8::first_character(text);
    decompose(character.code, codes);
    text.remove_prefix(character.size);
  }
  for (auto marks = codes.begin(); marks != codes.end();) {
    const auto end = std::find_if_not(marks, codes.end(), combining_class);
    std::stable_sort(marks, end,
                     [](auto a, auto b) { return combining_class(a) < combining_class(b); });
    marks = std::find_if(end, codes.end(), combining_class);
  }
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): the options are flags.
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
  return text_of(codes);
}

std::string decomposed(char32_t code) {
  std::vector<utf8proc_int32_t> codes;
  decompose(code, codes);
  return text_of(codes);
}

Category category(char32_t code) {
  const std::string_view name = utf8proc_category_string(static_cast<utf8proc_int32_t>(code));
  if (name == "Cc" || name == "Cf" || name == "Co") return Category::Control;
  if (name == "Mn") return Category::Mark;
  return name[0] == 'P' ? Category::Punctuation : Category::Other;
}

char32_t to_upper(char32_t code) { return utf8proc_toupper(static_cast<utf8proc_int32_t>(code)); }
char32_t to_lower(char32_t code) { return utf8proc_tolower(static_cast<utf8proc_int32_t>(code)); }

bool is_visible(char32_t code) {
  const char family = *utf8proc_category_string(static_cast<utf8proc_int32_t>(code));
  return family != 'C' && family != 'Z';
}

}  // namespace weft::unicode
