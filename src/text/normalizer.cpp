#include "text/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/utf8.h"

namespace weft::text {
namespace {

/// Builds a changed copy of a text from left to right.
class Rewriter {
 public:
  /// `trust` may be null.
  Rewriter(std::string_view text, Trust* trust) : text_(text), trust_(trust) {}

  void replace(std::size_t position, std::size_t size, std::string_view replacement) {
    result_.append(text_.substr(copied_, position - copied_)).append(replacement);
    copied_ = position + size;
    if (trust_) edits_.push_back({position, size, replacement.size()});
  }

  void replace_all(std::string_view from, std::string_view to) {
    for (auto at = text_.find(from); at != std::string_view::npos; at = text_.find(from, copied_)) {
      replace(at, from.size(), to);
    }
  }

  [[nodiscard]] std::string finish() {
    if (trust_) trust_->follow(edits_);
    return std::move(result_.append(text_.substr(copied_)));
  }

 private:
  std::string_view text_;
  Trust* trust_;
  std::size_t copied_ = 0;
  std::string result_;
  std::vector<Edit> edits_;
};

bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

/// The NFC of valid text. utf8proc's own ordering of marks is quadratic in the length of their run.
std::string composed(std::string_view text) {
  std::vector<utf8proc_int32_t> codes;
  while (!text.empty()) {
    const utf8::Character character = utf8::first_character(text);
    std::array<utf8proc_int32_t, 4> parts{};  // Unicode's longest canonical decomposition.
    const auto count =
        utf8proc_decompose_char(static_cast<utf8proc_int32_t>(character.code), parts.data(),
                                parts.size(), UTF8PROC_DECOMPOSE, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + std::min(count, std::ssize(parts)));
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
  std::string result;
  for (const utf8proc_int32_t code : codes) utf8::append(result, static_cast<char32_t>(code));
  return result;
}

/// Only runs of other characters than ASCII can change, each with the one character before it.
void compose(std::string_view text, Rewriter& rewriter) {
  for (std::size_t start = 0; start < text.size();) {
    std::size_t end = is_ascii(text[start]) ? start + 1 : start;
    while (end < text.size() && !is_ascii(text[end])) {
      const utf8::Character character = utf8::first_character(text.substr(end));
      if (!character.valid()) break;
      end += character.size;
    }
    if (end > start + 1) {
      const std::string_view run = text.substr(start, end - start);
      const std::string result = composed(run);
      const std::size_t same = std::ranges::mismatch(run, result).in1 - run.begin();
      if (result != run) rewriter.replace(start + same, run.size() - same, result.substr(same));
    }
    start = std::max(end, start + 1);
  }
}

}  // namespace

std::string normalize(std::span<const Normalizer> steps, std::string_view text, Trust* trust) {
  std::string result(text);
  for (const Normalizer& step : steps) {
    if (result.empty()) break;
    Rewriter rewriter(result, trust);
    switch (step.kind) {
      case Normalizer::Kind::Nfc: compose(result, rewriter); break;
      case Normalizer::Kind::Prepend: rewriter.replace(0, 0, step.to); break;
      case Normalizer::Kind::Replace: rewriter.replace_all(step.from, step.to); break;
    }
    result = rewriter.finish();
  }
  return result;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  Rewriter rewriter(text, nullptr);
  rewriter.replace_all(from, to);
  return rewriter.finish();
}

}  // namespace weft::text
