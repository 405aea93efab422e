#include "text/splitter.h"

#include <algorithm>

#include "base/utf8.h"

namespace weft::text {
namespace {

bool is_linear(std::string_view pattern) {
  return std::ranges::count(kCoveringPatterns, pattern) > 0 || pattern == kMarkedWordPattern ||
         pattern == kDigitPattern || pattern == kNumberPattern;
}

std::size_t invalid_prefix(std::string_view text) {
  std::size_t size = 0;
  while (size < text.size() && !utf8::first_character(text.substr(size)).valid()) ++size;
  return size;
}

}  // namespace

Splitter::Splitter(std::span<const std::string> patterns) {
  for (const std::string& pattern : patterns) {
    patterns_.push_back(unicode::compile(pattern, is_linear(pattern)));
  }
}

void Splitter::split(std::string_view text, unicode::Effort& effort, const Visitor& visit) const {
  while (!text.empty()) {
    std::size_t size = text.size();
    if (patterns_.empty()) {
      visit(text);
    } else if (size = utf8::valid_prefix(text); size > 0) {
      split_from(0, text.substr(0, size), effort, visit);
    } else {
      size = invalid_prefix(text);
      visit(text.substr(0, size));
    }
    text.remove_prefix(size);
  }
}

void Splitter::split_from(std::size_t level, std::string_view valid, unicode::Effort& effort,
                          const Visitor& visit) const {
  if (level + 1 == patterns_.size()) return patterns_[level]->split(valid, effort, visit);
  patterns_[level]->split(
      valid, effort, [&](std::string_view word) { split_from(level + 1, word, effort, visit); });
}

}  // namespace weft::text
