#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

#include "text/definition.h"
#include "text/splitter.h"

namespace weft::text {

/// Learns a byte-level BPE of GPT-2's kind. It keeps only the distinct words of its text.
class BpeTrainer {
 public:
  /// A token for each byte, and the end of text.
  static constexpr std::int32_t kLeastSize = 257;
  static constexpr std::int32_t kMostSize = 1 << 20;

  BpeTrainer();

  /// `text` is whole, or cut between words. The order of the calls does not matter.
  void add(std::string_view text);

  /// The bytes, the merges, and "<|endoftext|>": `size` tokens, or fewer if each word is one token
  /// before that. The most frequent pair merges first, and of equals the one with the lowest ids.
  [[nodiscard]] Definition train(std::int32_t size) const;

 private:
  Splitter splitter_;
  std::unordered_map<std::string, std::int64_t> word_counts_;
};

}  // namespace weft::text
