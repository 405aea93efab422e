#include "gpu/shader/algebra.h"

#include <algorithm>
#include <numeric>

namespace weft::gpu::shader {
namespace {

constexpr Type kIndex{Element::U32, 1};
constexpr Type kTruth{Element::Bool, 1};

/// Rewrites arithmetic on scalar u32. Sums are kept as (variables) + constant, so that unrolled
/// accesses share one base address and differ by immediate offsets.
class IndexRules {
 public:
  explicit IndexRules(Builder& builder) : builder_(builder) {}

  std::optional<Id> apply(Code code, Id a, Id b) {
    const auto left = builder_.constant_bits(a);
    const auto right = builder_.constant_bits(b);
    if (left && right) return fold(code, *left, *right);
    const bool commutes = code == Code::Add || code == Code::Multiply || code == Code::Min;
    if (left && commutes) return make(code, b, a);

    if (code == Code::Add) return add(a, b);
    if (code == Code::LessEqual && left == 0U) return truth(true);
    if (!right) return std::nullopt;
    switch (code) {
      case Code::Subtract: return subtract(a, *right);
      case Code::Multiply: return multiply(a, *right);
      case Code::Divide:
      case Code::Remainder: return *right == 0 ? std::nullopt : divide(code, a, *right);
      case Code::Min: return most(a) <= *right ? std::optional(a) : std::nullopt;
      case Code::Max: return *right == 0 ? std::optional(a) : std::nullopt;
      case Code::Less: return most(a) < *right ? std::optional(truth(true)) : std::nullopt;
      default: return std::nullopt;
    }
  }

 private:
  /// A value as `rest` combined with the constant `number`.
  struct Parts {
    Id rest;
    std::uint32_t number;
  };

  Id make(Code code, Id a, Id b) { return builder_.emit({code, kIndex, {a, b, kNone, kNone}}); }
  Id number(std::uint32_t value) { return builder_.constant(kIndex, value); }
  Id truth(bool value) { return builder_.constant(kTruth, value ? 1 : 0); }
  [[nodiscard]] std::uint64_t most(Id id) const { return builder_.known(id).most; }

  [[nodiscard]] std::optional<Parts> parts(Id id, Code code) const {
    const Instruction instruction = builder_.at(id);
    if (instruction.code != code) return std::nullopt;
    const auto bits = builder_.constant_bits(instruction.arguments[1]);
    if (!bits) return std::nullopt;
    return Parts{instruction.arguments[0], *bits};
  }

  std::optional<Id> fold(Code code, std::uint32_t a, std::uint32_t b) {
    switch (code) {
      case Code::Add: return number(a + b);
      case Code::Subtract: return number(a - b);
      case Code::Multiply: return number(a * b);
      case Code::Divide: return number(b == 0 ? a : a / b);
      case Code::Remainder: return number(b == 0 ? 0 : a % b);
      case Code::Min: return number(std::min(a, b));
      case Code::Max: return number(std::max(a, b));
      case Code::Less: return truth(a < b);
      case Code::LessEqual: return truth(a <= b);
      case Code::Equal: return truth(a == b);
      default: return std::nullopt;
    }
  }

  std::optional<Id> add(Id a, Id b) {
    const auto right = builder_.constant_bits(b);
    if (right == 0U) return a;
    if (const auto sum = parts(a, Code::Add)) {
      if (right) return make(Code::Add, sum->rest, number(sum->number + *right));
      return make(Code::Add, make(Code::Add, sum->rest, b), number(sum->number));
    }
    if (const auto sum = parts(b, Code::Add)) {
      return make(Code::Add, make(Code::Add, a, sum->rest), number(sum->number));
    }
    return std::nullopt;
  }

  std::optional<Id> subtract(Id a, std::uint32_t amount) {
    if (amount == 0) return a;
    const auto sum = parts(a, Code::Add);
    if (!sum || sum->number < amount) return std::nullopt;
    return make(Code::Add, sum->rest, number(sum->number - amount));
  }

  std::optional<Id> multiply(Id a, std::uint32_t factor) {
    if (factor == 0) return number(0);
    if (factor == 1) return a;
    if (const auto product = parts(a, Code::Multiply)) {
      return make(Code::Multiply, product->rest, number(product->number * factor));
    }
    if (const auto sum = parts(a, Code::Add)) {
      return make(Code::Add, make(Code::Multiply, sum->rest, number(factor)),
                  number(sum->number * factor));
    }
    return std::nullopt;
  }

  void collect_terms(Id id, std::vector<Id>& terms) const {
    const Instruction instruction = builder_.at(id);
    if (instruction.code != Code::Add || !builder_.known(id).exact) {
      terms.push_back(id);
      return;
    }
    collect_terms(instruction.arguments[0], terms);
    collect_terms(instruction.arguments[1], terms);
  }

  /// (q·d + r) / d = q + r / d, and (q·d + r) % d = r % d.
  std::optional<Id> divide(Code code, Id a, std::uint32_t divisor) {
    const bool quotient = code == Code::Divide;
    if (divisor == 1) return quotient ? a : number(0);
    if (most(a) < divisor) return quotient ? number(0) : a;
    if (!quotient && builder_.known(a).factor % divisor == 0) return number(0);
    if (const auto product = parts(a, Code::Multiply);
        quotient && product && builder_.known(a).exact && product->number % divisor == 0) {
      return make(Code::Multiply, product->rest, number(product->number / divisor));
    }

    std::vector<Id> terms;
    collect_terms(a, terms);
    const auto whole = [&](Id term) { return builder_.known(term).factor % divisor == 0; };
    if (terms.size() == 1 || std::none_of(terms.begin(), terms.end(), whole)) return std::nullopt;
    Id quotients = number(0);
    Id rest = number(0);
    for (const Id term : terms) {
      if (!whole(term)) {
        rest = make(Code::Add, rest, term);
      } else if (quotient) {
        quotients = make(Code::Add, quotients, make(Code::Divide, term, number(divisor)));
      }
    }
    return make(Code::Add, quotients, make(code, rest, number(divisor)));
  }

  Builder& builder_;
};

std::optional<Id> simplify_lane(Builder& builder, const Instruction& lane) {
  const Instruction vector = builder.at(lane.arguments[0]);
  if (vector.type.is_tile()) return std::nullopt;
  if (vector.type.lanes == 1) return lane.arguments[0];
  if (vector.code == Code::Constant) return builder.constant(lane.type, vector.constant_bits());
  if (vector.code != Code::Vector) return std::nullopt;
  if (vector.arguments[1] == kNone) return vector.arguments[0];
  const auto index = builder.constant_bits(lane.arguments[1]);
  return index ? std::optional(vector.arguments[*index]) : std::nullopt;
}

/// A vector of one value's own lanes is that value.
std::optional<Id> simplify_vector(Builder& builder, const Instruction& vector) {
  const Id first = vector.arguments[0];
  if (vector.type.lanes == 1) return first;
  if (builder.at(first).code == Code::Constant && vector.arguments[1] == kNone) {
    return builder.constant(vector.type, builder.at(first).constant_bits());
  }
  const Id source = builder.at(first).arguments[0];
  for (int i = 0; i < vector.type.lanes; ++i) {
    if (vector.arguments[i] == kNone) return std::nullopt;
    const Instruction part = builder.at(vector.arguments[i]);
    if (part.code != Code::Lane || part.arguments[0] != source ||
        builder.constant_bits(part.arguments[1]) != static_cast<std::uint32_t>(i)) {
      return std::nullopt;
    }
  }
  return builder.at(source).type == vector.type ? std::optional(source) : std::nullopt;
}

/// Divisibility by a power of two is all that survives a wrap-around.
Known wrapped(std::uint64_t factor) {
  return {Known::kWordMax, std::gcd(factor, std::uint64_t{1} << 31U)};
}

Known bounded(std::uint64_t most, std::uint64_t factor) {
  if (most > Known::kWordMax) return wrapped(factor);
  return {factor == 0 ? 0 : most - (most % factor), factor, true};
}

}  // namespace

std::optional<Id> simplify(Builder& builder, const Instruction& instruction) {
  const auto [a, b, c, unused] = instruction.arguments;
  switch (instruction.code) {
    case Code::Lane: return simplify_lane(builder, instruction);
    case Code::Vector: return simplify_vector(builder, instruction);
    case Code::Convert:
    case Code::Bitcast:
      return builder.at(a).type == instruction.type ? std::optional(a) : std::nullopt;
    case Code::Assume:
      return builder.known(a).most <= instruction.immediate ? std::optional(a) : std::nullopt;
    case Code::Select:
      if (const auto condition = builder.constant_bits(a)) return *condition != 0 ? b : c;
      return std::nullopt;
    case Code::And:
      if (const auto left = builder.constant_bits(a)) return *left != 0 ? b : a;
      if (const auto right = builder.constant_bits(b)) return *right != 0 ? a : b;
      return a == b ? std::optional(a) : std::nullopt;
    default: break;
  }
  if (instruction.type == kIndex && instruction.code != Code::Constant &&
      deduce(builder, instruction).most == 0) {
    return builder.constant(kIndex, 0);
  }
  if (b == kNone || builder.at(a).type != kIndex) return std::nullopt;
  return IndexRules(builder).apply(instruction.code, a, b);
}

Known deduce(Builder& builder, const Instruction& instruction) {
  if (instruction.type != kIndex) return {};
  const auto argument = [&](int i) {
    return instruction.arguments[i] == kNone ? Known{} : builder.known(instruction.arguments[i]);
  };
  const Known a = argument(0);
  const Known b = argument(1);
  const std::uint64_t divisor = builder.constant_bits(instruction.arguments[1]).value_or(0);
  const std::uint64_t common = std::gcd(a.factor, b.factor);
  switch (instruction.code) {
    case Code::Constant: return {instruction.immediate, instruction.immediate};
    case Code::Thread: return {builder.module().threads - std::uint64_t{1}, 1};
    case Code::Assume: return bounded(instruction.immediate, a.factor);
    case Code::Add: return bounded(a.most + b.most, common);
    case Code::Subtract: return wrapped(common);
    case Code::Multiply: return bounded(a.most * b.most, a.factor * b.factor);
    case Code::Divide:
      if (divisor == 0) return {};
      return bounded(a.most / divisor, a.factor % divisor == 0 ? a.factor / divisor : 1);
    case Code::Remainder: return divisor == 0 ? Known{} : bounded(divisor - 1, common);
    case Code::Min: return bounded(std::min(a.most, b.most), common);
    case Code::Max: return bounded(std::max(a.most, b.most), common);
    case Code::For:
      return bounded(std::max<std::uint64_t>(b.most, 1) - 1,
                     std::gcd(a.factor, std::uint64_t{instruction.immediate}));
    default: return {};
  }
}

}  // namespace weft::gpu::shader
