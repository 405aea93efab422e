#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "gpu/capabilities.h"

namespace weft::gpu::shader {

enum class Element : std::uint8_t {
  Bool,
  U32,
  I32,
  F32,
  I64,
  F64,
  F16,
  // The tiles of a matrix unit: left · right + sum.
  LeftTile,
  RightTile,
  SumTile,      ///< Always f32.
  PartialTile,  ///< The sum of a unit that does not sum in f32.
};

/// Whether it has 64 bits, which a GPU need not offer.
[[nodiscard]] constexpr bool is_wide(Element element) {
  return element == Element::I64 || element == Element::F64;
}

struct Type {
  Element element = Element::U32;
  int lanes = 1;  ///< 1 to 4.

  [[nodiscard]] bool is_tile() const { return element >= Element::LeftTile; }
  [[nodiscard]] int element_bytes() const {
    if (element == Element::F16) return 2;
    return is_wide(element) ? 8 : 4;
  }
  bool operator==(const Type&) const = default;
};

/// What an instruction does. `#` stands for its immediate, and a, b, c for its arguments.
enum class Code : std::uint8_t {
  // Pure values.
  Constant,  ///< The bits #, in every lane.
  Thread,
  Group,   ///< Along the axis # of the grid.
  Assume,  ///< a, which is known to be at most #.
  Add,
  Subtract,
  Multiply,
  Divide,
  Remainder,
  BitAnd,
  BitOr,
  BitXor,
  ShiftLeft,
  ShiftRight,
  And,
  Or,
  Less,
  LessEqual,
  Equal,
  NotEqual,
  Not,
  Negate,
  Min,
  Max,
  Abs,
  Floor,
  Sqrt,
  Rsqrt,
  Exp2,
  Log2,
  Tanh,
  Select,  ///< b if a, else c.
  Convert,
  Bitcast,
  Vector,      ///< Of its arguments, or of one in every lane.
  Lane,        ///< a[b].
  PackHalves,  ///< Of two floats within f16's range.
  PackAnyHalves,
  UnpackHalves,
  AsHalves,  ///< The two halves of a word, as f16.
  DotBytes,  ///< Of two words of four signed bytes.
  TileMultiplyAdd,
  TileScale,     ///< The tile a times the scalar b.
  LoadConstant,  ///< Element a, or its lane b, of the memory #, which the kernel never writes.

  // Values that depend on when they are taken.
  Read,  ///< Of the variable a.
  Load,  ///< Element a of the memory #.
  LoadUniform,
  ShuffleXor,
  SubgroupReduce,  ///< a of all lanes, combined by the code #.
  TileLoad,  ///< From element a of the memory #, with lines b elements apart; by columns if c.

  // Statements.
  Declare,  ///< A variable that starts as a.
  Assign,
  AssignLane,  ///< a[b] = c.
  Store,       ///< Element a of the memory # becomes b.
  AtomicAnd,
  AtomicOr,
  TileStore,  ///< The tile c, by rows, as `TileLoad` has it.
  Barrier,
  SubgroupBarrier,
  Comment,
  If,
  For,  ///< A counter from a, below b, in steps of #.
  End,
  Break,
  Return,
};

[[nodiscard]] constexpr bool is_pure(Code code) { return code < Code::Read; }
[[nodiscard]] constexpr bool is_statement(Code code) { return code >= Code::Declare; }

/// An instruction's position in its module.
using Id = int;
inline constexpr Id kNone = -1;

struct Instruction {
  Code code = Code::Constant;
  Type type{};
  std::array<Id, 4> arguments{kNone, kNone, kNone, kNone};
  std::uint32_t immediate = 0;
  std::uint32_t upper_bits = 0;  ///< Of a wide constant.

  [[nodiscard]] std::uint64_t constant_bits() const {
    return (std::uint64_t{upper_bits} << 32U) | immediate;
  }

  bool operator==(const Instruction&) const = default;
};

struct Memory {
  enum class Space : std::uint8_t { ReadOnly, Writable, Atomic, Shared };

  std::string name;
  Space space = Space::Shared;
  Type type{};
  int count = 0;  ///< Of shared memory; a binding has no fixed size.
};

/// A compute shader in single-assignment form. Bindings are numbered in the order of `memories`.
struct Module {
  std::string name;
  int threads = 1;
  MatrixShape tile{};
  std::vector<Memory> memories;
  std::vector<Instruction> code;
  std::vector<std::string> labels;  ///< Per instruction: a name for the reader, or a comment.

  [[nodiscard]] bool uses(Code wanted) const {
    for (const Instruction& instruction : code) {
      if (instruction.code == wanted) return true;
    }
    return false;
  }
  [[nodiscard]] bool uses(Element wanted) const {
    for (const Instruction& instruction : code) {
      if (instruction.type.element == wanted) return true;
    }
    return false;
  }
  [[nodiscard]] bool uses_tiles() const { return tile.m > 0; }
  [[nodiscard]] bool uses_subgroups() const {
    return uses_tiles() || uses(Code::ShuffleXor) || uses(Code::SubgroupReduce);
  }
};

}  // namespace weft::gpu::shader
