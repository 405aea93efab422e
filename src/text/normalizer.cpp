#include "text/normalizer.h"

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "base/fail.h"
#include "base/utf8.h"
#include "text/limits.h"
#include "text/unicode.h"

namespace weft::text {
namespace {

/// Builds a changed copy of a text from left to right.
class Rewriter {
 public:
  /// `trust` may be null. The copy may have `most` bytes.
  Rewriter(std::string_view text, Trust* trust, std::uint64_t most)
      : text_(text), trust_(trust), most_(most) {}

  void replace(std::size_t position, std::size_t size, std::string_view replacement) {
    result_.append(text_.substr(copied_, position - copied_)).append(replacement);
    copied_ = position + size;
    check_growth();
    if (trust_) edits_.push_back({position, size, replacement.size()});
  }

  void replace_all(std::string_view from, std::string_view to) {
    for (auto at = text_.find(from); at != std::string_view::npos; at = text_.find(from, copied_)) {
      replace(at, from.size(), to);
    }
  }

  [[nodiscard]] std::string finish() {
    if (trust_) trust_->follow(edits_);
    result_.append(text_.substr(copied_));
    check_growth();
    return std::move(result_);
  }

 private:
  void check_growth() const {
    if (result_.size() <= most_) return;
    fail(ErrorKind::InvalidFile, "The tokenizer's normalizer makes a text more than ", kMostGrowth,
         " times as long, which is the limit; check that its files are the right ones.");
  }

  std::string_view text_;
  Trust* trust_;
  std::uint64_t most_;
  std::size_t copied_ = 0;
  std::string result_;
  std::vector<Edit> edits_;
};

bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }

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
      const std::string result = unicode::composed(run);
      const std::size_t same = std::ranges::mismatch(run, result).in1 - run.begin();
      if (result != run) rewriter.replace(start + same, run.size() - same, result.substr(same));
    }
    start = std::max(end, start + 1);
  }
}

bool is_ideograph(char32_t code) {
  constexpr auto kBlocks = std::to_array<std::pair<char32_t, char32_t>>({{0x3400, 0x4DBF},
                                                                         {0x4E00, 0x9FFF},
                                                                         {0xF900, 0xFAFF},
                                                                         {0x20000, 0x2A6DF},
                                                                         {0x2A700, 0x2B81F},
                                                                         {0x2B920, 0x2CEAF},
                                                                         {0x2F800, 0x2FA1F}});
  return std::ranges::any_of(
      kBlocks, [&](auto block) { return code >= block.first && code <= block.second; });
}

/// What one of BERT's steps makes of a character, which is spelt `text`.
std::string changed(Normalizer::Kind kind, char32_t code, std::string_view text) {
  using unicode::Category;
  std::string result;
  if (kind == Normalizer::Kind::SpaceIdeographs) {
    return is_ideograph(code) ? concat(' ', text, ' ') : std::string(text);
  }
  if (kind == Normalizer::Kind::Clean) {
    if (code == '\t' || code == '\n' || code == '\r') return " ";
    if (code == utf8::kReplacement || unicode::category(code) == Category::Control) return "";
    return unicode::is_white_space(code) ? " " : std::string(text);
  }
  if (kind == Normalizer::Kind::Lowercase) {
    if (code == U'\u0130') return "i\u0307";  // The one letter whose lower case is two characters.
    utf8::append(result, code < 0x80 ? code | 0x20U : unicode::to_lower(code));
    return result;
  }
  const std::string parts = unicode::decomposed(code);
  for (std::string_view rest = parts; !rest.empty();) {
    const utf8::Character part = utf8::first_character(rest);
    if (unicode::category(part.code) != Category::Mark) result += rest.substr(0, part.size);
    rest.remove_prefix(part.size);
  }
  return result;
}

void change_characters(Normalizer::Kind kind, std::string_view text, Rewriter& rewriter) {
  for (std::size_t at = 0; at < text.size();) {
    const char c = text[at];
    const bool may_change = kind == Normalizer::Kind::Lowercase
                                ? c >= 'A' && c <= 'Z'
                                : kind == Normalizer::Kind::Clean && (c < ' ' || c > '~');
    if (is_ascii(c) && !may_change) {
      ++at;
      continue;
    }
    const utf8::Character character = utf8::first_character(text.substr(at));
    const std::string_view own = text.substr(at, character.size);
    const std::string result =
        changed(kind, character.valid() ? character.code : utf8::kReplacement, own);
    if (result != own) rewriter.replace(at, own.size(), result);
    at += own.size();
  }
}

}  // namespace

std::string normalize(std::span<const Normalizer> steps, std::string_view text, Trust* trust) {
  std::string result(text);
  for (const Normalizer& step : steps) {
    if (result.empty()) break;
    Rewriter rewriter(result, trust, std::uint64_t{kMostGrowth} * text.size() + kMostPrepended);
    switch (step.kind) {
      case Normalizer::Kind::Nfc: compose(result, rewriter); break;
      case Normalizer::Kind::Prepend: rewriter.replace(0, 0, step.to); break;
      case Normalizer::Kind::Replace: rewriter.replace_all(step.from, step.to); break;
      default: change_characters(step.kind, result, rewriter); break;
    }
    result = rewriter.finish();
  }
  return result;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  Rewriter rewriter(text, nullptr, std::numeric_limits<std::uint64_t>::max());
  rewriter.replace_all(from, to);
  return rewriter.finish();
}

}  // namespace weft::text
