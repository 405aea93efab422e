#include "gpu/shader/printer.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/fail.h"

namespace weft::gpu::shader {
namespace {

constexpr std::size_t kLongestInline = 64;

/// WGSL gives no order to most mixed operators, so only sums and products go without brackets.
enum Precedence : std::uint8_t { Loose, Sum, Product, Atom };

struct Operator {
  std::string_view symbol;
  Precedence precedence = Atom;
};

Operator operator_of(Code code) {
  switch (code) {
    case Code::Add: return {"+", Sum};
    case Code::Subtract: return {"-", Sum};
    case Code::Multiply: return {"*", Product};
    case Code::Divide: return {"/", Product};
    case Code::Remainder: return {"%", Product};
    case Code::BitAnd: return {"&", Loose};
    case Code::BitOr: return {"|", Loose};
    case Code::BitXor: return {"^", Loose};
    case Code::ShiftLeft: return {"<<", Loose};
    case Code::ShiftRight: return {">>", Loose};
    case Code::And: return {"&&", Loose};
    case Code::Or: return {"||", Loose};
    case Code::Less: return {"<", Loose};
    case Code::LessEqual: return {"<=", Loose};
    case Code::Equal: return {"==", Loose};
    case Code::NotEqual: return {"!=", Loose};
    case Code::Not: return {"!", Loose};
    case Code::Negate: return {"-", Loose};
    default: return {};
  }
}

std::string_view function_of(Code code) {
  switch (code) {
    case Code::Min: return "min";
    case Code::Max: return "max";
    case Code::Abs: return "abs";
    case Code::Floor: return "floor";
    case Code::Sqrt: return "sqrt";
    case Code::Exp2: return "exp2";
    case Code::Log2: return "log2";
    case Code::Tanh: return "tanh";
    case Code::PackAnyHalves: return "pack_halves";
    default: fail(ErrorKind::Unsupported, "This shader language lacks an instruction of a kernel.");
  }
}

std::string_view subgroup_function_of(Code combine) {
  if (combine == Code::Add) return "subgroupAdd";
  return combine == Code::Min ? "subgroupMin" : "subgroupMax";
}

template <class Float>
std::string float_literal(Float number, std::string_view suffix) {
  std::array<char, 32> digits{};
  char* const first = digits.data();
  char* const last = first + digits.size();
  // The shortest digits of the largest float lie above it, which WGSL rejects.
  const bool largest = std::abs(number) == std::numeric_limits<Float>::max();
  std::string text(first, largest ? std::to_chars(first, last, double{number}).ptr
                                  : std::to_chars(first, last, number).ptr);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return concat(text, suffix);
}

}  // namespace

Printer::Printer(const Module& module)
    : module_(module),
      uses_(module.code.size()),
      used_later_(module.code.size()),
      named_(module.code.size()),
      text_(module.code.size()) {
  std::vector<int> statements_before(module.code.size());
  for (std::size_t id = 1; id < module.code.size(); ++id) {
    statements_before[id] =
        statements_before[id - 1] + (is_statement(module.code[id - 1].code) ? 1 : 0);
  }
  for (std::size_t id = module.code.size(); id-- > 0;) {
    const Instruction& user = module.code[id];
    if (uses_[id] == 0 && !is_statement(user.code)) continue;
    for (const Id argument : user.arguments) {
      if (argument == kNone) continue;
      ++uses_[argument];
      // A loop's bound is evaluated on every pass.
      if (statements_before[argument] != statements_before[id] || user.code == Code::For) {
        used_later_[argument] = true;
      }
    }
  }
}

std::string Printer::body() {
  std::string lines;
  std::size_t depth = 1;
  const auto line = [&](const std::string& content) {
    lines.append(2 * depth, ' ').append(content).push_back('\n');
  };
  for (Id id = 0; id < static_cast<Id>(module_.code.size()); ++id) {
    const Instruction& instruction = module_.code[id];
    if (is_statement(instruction.code)) {
      text_[id] = next_name(id);
      named_[id] = true;
      if (instruction.code == Code::Declare || instruction.code == Code::For) ++names_;
      if (instruction.code == Code::End) --depth;
      line(statement(id));
      if (instruction.code == Code::If || instruction.code == Code::For) ++depth;
    } else if (uses_[id] > 0) {
      std::string definition = special_definition(instruction, next_name(id));
      if (definition.empty()) {
        text_[id] = value(instruction);
        if (stays_inline(id)) continue;
        definition = concat(declare(next_name(id), instruction.type, false), " = ", text_[id], ";");
      }
      line(definition);
      text_[id] = next_name(id);
      named_[id] = true;
      ++names_;
    }
  }
  return lines;
}

bool Printer::stays_inline(Id id) const {
  const Instruction& instruction = module_.code[id];
  switch (instruction.code) {
    case Code::Constant:
    case Code::Thread:
    case Code::Group: return true;
    case Code::Read: return !used_later_[id];
    // `&&` may skip its right side, and these must be reached by all threads.
    case Code::ShuffleXor:
    case Code::SubgroupReduce:
    case Code::LoadUniform: return false;
    case Code::Lane:
      if (named_[instruction.arguments[0]] &&
          module_.code[instruction.arguments[1]].code == Code::Constant) {
        return true;
      }
      break;
    default: break;
  }
  return uses_[id] == 1 && !used_later_[id] && module_.labels[id].empty() &&
         text_[id].size() <= kLongestInline;
}

// The number keeps names apart from each other and from the languages' many reserved words. It
// counts only what is printed, so kernels that differ in unused values share a pipeline.
std::string Printer::next_name(Id id) const {
  const std::string& label = module_.labels[id];
  return label.empty() ? concat("v", names_) : concat(label, "_", names_);
}

std::string Printer::memory_name(std::uint32_t memory) const {
  return concat(module_.memories[memory].name, "_m", memory);
}

std::string Printer::call(std::string_view function, const Instruction& instruction) const {
  std::string list;
  for (const Id argument : instruction.arguments) {
    if (argument != kNone) list += concat(list.empty() ? "" : ", ", text_[argument]);
  }
  return concat(function, "(", list, ")");
}

std::string Printer::place(const Instruction& instruction) const {
  return concat(memory_name(instruction.immediate), "[", text_[instruction.arguments[0]], "]");
}

std::string Printer::constant(const Instruction& instruction) const {
  const std::uint32_t bits = instruction.immediate;
  std::string scalar;
  switch (instruction.type.element) {
    case Element::Bool: scalar = bits != 0 ? "true" : "false"; break;
    case Element::U32: scalar = concat(bits, "u"); break;
    case Element::I32:
      scalar = concat(type_name({Element::I32, 1}), "(", std::bit_cast<std::int32_t>(bits), ")");
      break;
    case Element::I64: {
      // No literal is as large as the lowest number is low.
      const auto number = std::bit_cast<std::int64_t>(instruction.constant_bits());
      const bool lowest = number == std::numeric_limits<std::int64_t>::min();
      scalar = concat(type_name({Element::I64, 1}), "(", lowest ? number + 1 : number, i64_suffix(),
                      lowest ? " - 1)" : ")");
      break;
    }
    case Element::F64:
      scalar = float_literal(std::bit_cast<double>(instruction.constant_bits()), "lf");
      break;
    case Element::F16:
      scalar = concat(type_name({Element::F16, 1}), "(",
                      float_literal(std::bit_cast<float>(bits), "f"), ")");
      break;
    default: scalar = float_literal(std::bit_cast<float>(bits), "f");
  }
  if (instruction.type.lanes == 1) return scalar;
  return concat(type_name(instruction.type), "(", scalar, ")");
}

std::string Printer::operand(Id id, int least_precedence) const {
  Id source = id;
  while (!named_[source] && module_.code[source].code == Code::Assume) {
    source = module_.code[source].arguments[0];
  }
  const int precedence = named_[source] ? Atom : operator_of(module_.code[source].code).precedence;
  const bool bare = precedence >= least_precedence && text_[id][0] != '-';
  return bare ? text_[id] : concat("(", text_[id], ")");
}

std::string Printer::value(const Instruction& instruction) const {
  if (std::string special = special_value(instruction); !special.empty()) return special;
  const auto [a, b, c, unused] = instruction.arguments;
  if (const auto [symbol, precedence] = operator_of(instruction.code); !symbol.empty()) {
    if (b == kNone) return concat(symbol, operand(a, Atom));
    if (precedence == Loose) return concat(operand(a, Atom), " ", symbol, " ", operand(b, Atom));
    return concat(operand(a, precedence), " ", symbol, " ", operand(b, precedence + 1));
  }
  switch (instruction.code) {
    case Code::Constant: return constant(instruction);
    case Code::Assume:
    case Code::Read: return text_[a];
    case Code::Convert:
    case Code::Vector: return call(type_name(instruction.type), instruction);
    case Code::Lane:
      if (module_.code[b].code != Code::Constant) {
        return concat(operand(a, Atom), "[", text_[b], "]");
      }
      return concat(operand(a, Atom), ".", "xyzw"[module_.code[b].immediate]);
    case Code::LoadConstant:
      return b == kNone ? place(instruction) : concat(place(instruction), "[", text_[b], "]");
    case Code::Load: return place(instruction);
    case Code::ShuffleXor:
      return concat("subgroupShuffleXor(", text_[a], ", ", instruction.immediate, "u)");
    case Code::SubgroupReduce:
      return call(subgroup_function_of(static_cast<Code>(instruction.immediate)), instruction);
    default: return call(function_of(instruction.code), instruction);
  }
}

std::string Printer::statement(Id id) const {
  const Instruction& instruction = module_.code[id];
  if (std::string special = special_statement(instruction); !special.empty()) return special;
  const auto [a, b, c, unused] = instruction.arguments;
  const std::string& own = text_[id];
  switch (instruction.code) {
    case Code::Declare: return concat(declare(own, instruction.type, true), " = ", text_[a], ";");
    case Code::Assign: return concat(text_[a], " = ", text_[b], ";");
    case Code::Store: return concat(place(instruction), " = ", text_[b], ";");
    case Code::Comment: return concat("// ", module_.labels[id]);
    case Code::If: return concat("if (", text_[a], ") {");
    case Code::For:
      return concat("for (", declare(own, instruction.type, true), " = ", text_[a], "; ", own,
                    " < ", text_[b], "; ", own, " += ", instruction.immediate, "u) {");
    case Code::End: return "}";
    case Code::Break: return "break;";
    case Code::Return: return "return;";
    default: return call(function_of(instruction.code), instruction);
  }
}

}  // namespace weft::gpu::shader
