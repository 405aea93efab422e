#pragma once

#include <cstddef>
#include <cstdint>

// Schemas come from a server's clients, so the work and the memory that one can cause are bounded.

namespace weft::grammar {

inline constexpr std::size_t kLongestSchema = std::size_t{512} << 10U;
inline constexpr std::size_t kLongestPattern = 2048;
/// Of schemas within schemas, references included, and of a pattern's groups.
inline constexpr int kDeepestNesting = 64;
inline constexpr std::size_t kMostProperties = 256;  ///< Of one object.

/// For compiling a grammar, and again for each token. A step makes or looks up one expression.
inline constexpr std::int64_t kMostSteps = 2'000'000;
/// The memory of one generation's expressions and transitions.
inline constexpr std::size_t kMostBytes = std::size_t{128} << 20U;

}  // namespace weft::grammar
