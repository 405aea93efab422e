#pragma once

#include <weft/tokenizer.h>

#include <cstddef>
#include <span>
#include <vector>

namespace weft::text {

/// `removed` bytes at `position` of a text give way to `inserted` others.
struct Edit {
  std::size_t position;
  std::size_t removed;
  std::size_t inserted;
};

/// The parts of a text in which special tokens count.
class Trust {
 public:
  Trust() = default;
  /// Throws unless the ranges are in order, and within a text of `size` bytes.
  Trust(std::span<const TextRange> ranges, std::size_t size);

  [[nodiscard]] bool covers(TextRange range) const;

  /// For that part of the text, as a text of its own.
  [[nodiscard]] Trust within(TextRange part) const;

  /// Follows edits, which are in order. One that is only partly trusted is no longer.
  void follow(std::span<const Edit> edits);

 private:
  [[nodiscard]] std::vector<TextRange>::const_iterator first_beyond(std::size_t position) const;

  std::vector<TextRange> ranges_;
};

}  // namespace weft::text
