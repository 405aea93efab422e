#pragma once

// A tokenizer comes with a downloaded model. Within these limits, loading it takes time in
// proportion to its files, and encoding in proportion to the text.

#include <cstddef>

namespace weft::text {

inline constexpr std::size_t kMostTokens = std::size_t{1} << 21;
/// Ids may leave gaps, but not so many that a small file could ask for a huge table.
inline constexpr std::size_t kMostUnusedIds = std::size_t{1} << 16;

// These lengths are in bytes, as the files spell the text.
inline constexpr std::size_t kLongestToken = std::size_t{64} << 10;
/// An added token is looked for at every byte of a text.
inline constexpr std::size_t kLongestAddedToken = 256;
/// Trying every cut of one of SentencePiece's tokens is quadratic in its size.
inline constexpr std::size_t kLongestScoredToken = 1024;
/// Of what a normaliser looks for, and of what it writes.
inline constexpr std::size_t kLongestReplacement = 64;
inline constexpr std::size_t kLongestPattern = 4096;

/// Of the roles beyond the usual four, of the templates beside the default, and of their names.
inline constexpr std::size_t kMostNames = 64;
inline constexpr std::size_t kLongestName = 128;

/// Each stage is a pass over the text, and each split a level of recursion.
inline constexpr std::size_t kMostStages = 16;
/// Normalising n bytes gives at most `kMostGrowth` n + `kMostPrepended`. NFC and the marking of
/// spaces each triple some characters.
inline constexpr std::size_t kMostGrowth = 4;
inline constexpr std::size_t kMostPrepended = 16;

struct Definition;

/// Throws if any part is too long.
void check_limits(const Definition& definition);

}  // namespace weft::text
