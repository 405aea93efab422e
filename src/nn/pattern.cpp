#include "nn/pattern.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/ascii.h"
#include "base/fail.h"

namespace weft::nn {

// Between dots, a run of whole parts is a plain substring. The pieces between the stars must occur
// in order, and the earliest place for each leaves the most room for the rest.
bool matches(std::string_view pattern, std::string_view name) {
  const std::string text = concat('.', name, '.');
  const std::string whole = concat('.', pattern, '.');
  std::size_t position = 0;
  for (std::string_view rest = whole; !rest.empty();) {
    const std::string_view piece = ascii::take_until(rest, '*');
    position = text.find(piece, position);
    if (position == std::string::npos) return false;
    position += piece.size();
  }
  return true;
}

std::uint32_t name_hash(std::string_view name) {
  std::uint32_t state = 0;
  for (const char c : name) state = hash<std::uint32_t>(state, static_cast<unsigned char>(c));
  return state;
}

bool matches_any(const std::vector<std::string>& patterns, std::string_view name) {
  return std::ranges::any_of(patterns, [&](const auto& pattern) { return matches(pattern, name); });
}

}  // namespace weft::nn
