#include "text/normalizer.h"

#include <algorithm>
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
