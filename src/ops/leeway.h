#pragma once

#include <cstdint>
#include <string_view>

namespace weft::ops {

/// Which roundings a language model's products accept, beyond those of their operands' types, in
/// return for speed. Each value includes those before it. A backend takes what it is faster with.
enum class Leeway : std::uint8_t {
  None,
  /// A product with quantised weights may round its other operand to bytes, with an f32 scale for
  /// each 32 or fewer. Its gradient may round the weights in the same way.
  Bytes,
  /// A product with quantised or half weights may sum up to 64 terms in f16, after scaling them.
  /// Only inference allows it.
  ShortSums,
};

/// What an op's description adds for it.
[[nodiscard]] constexpr std::string_view describe(Leeway leeway) {
  if (leeway == Leeway::None) return "";
  return leeway == Leeway::Bytes ? " in bytes" : " in bytes or short sums";
}

/// Gives a leeway to the products that this thread builds while it lives. Like a `PrecisionScope`,
/// it acts on the building of a graph, so it belongs inside a compiled function.
class LeewayScope {
 public:
  explicit LeewayScope(Leeway leeway);
  ~LeewayScope();
  LeewayScope(const LeewayScope&) = delete;
  LeewayScope& operator=(const LeewayScope&) = delete;

  [[nodiscard]] static Leeway current();

 private:
  Leeway previous_;
};

}  // namespace weft::ops
