#include "gpu/shader/value.h"

#include <algorithm>

#include "gpu/shader/builder.h"

namespace weft::gpu::shader {

Type Expr::type() const { return Builder::current().at(id_).type; }

std::optional<std::uint32_t> Expr::constant() const {
  return Builder::current().constant_bits(id_);
}

Expr emit(Code code, Type type, std::initializer_list<Expr> arguments, std::uint32_t immediate) {
  Instruction instruction{code, type, Builder::kNoIds, immediate};
  std::transform(arguments.begin(), arguments.end(), instruction.arguments.begin(),
                 [](Expr argument) { return argument.id(); });
  return Expr(Builder::current().emit(instruction));
}

Expr literal(Type type, std::uint64_t bits) {
  return Expr(Builder::current().constant(type, bits));
}

void label(Expr value, std::string_view name) { Builder::current().label(value.id(), name); }

Expr apply(Code code, Expr a) { return emit(code, a.type(), {a}); }

Expr apply(Code code, Expr a, Expr b) {
  const int lanes = std::max(a.lanes(), b.lanes());
  const bool compares = code >= Code::Less && code <= Code::NotEqual;
  const Type type{compares ? Element::Bool : a.type().element, lanes};
  // Both languages mix scalars with vectors in arithmetic, and nowhere else.
  if (code >= Code::Add && code <= Code::Remainder) return emit(code, type, {a, b});
  return emit(code, type, {splat(a, lanes), splat(b, lanes)});
}

Expr choose(Expr condition, Expr if_true, Expr if_false) {
  const int lanes = std::max({condition.lanes(), if_true.lanes(), if_false.lanes()});
  return emit(Code::Select, {if_true.type().element, lanes},
              {splat(condition, lanes), splat(if_true, lanes), splat(if_false, lanes)});
}

Expr splat(Expr value, int lanes) {
  if (value.lanes() == lanes) return value;
  return emit(Code::Vector, {value.type().element, lanes}, {value});
}

Expr lane(Expr vector, Expr index) {
  return emit(Code::Lane, {vector.type().element, 1}, {vector, index});
}

Expr join(const std::vector<Expr>& parts) {
  Instruction vector{Code::Vector, {parts[0].type().element, 0}};
  for (const Expr part : parts) {
    for (int i = 0; i < part.lanes(); ++i) {
      vector.arguments.at(vector.type.lanes++) = lane(part, U32(i)).id();
    }
  }
  return Expr(Builder::current().emit(vector));
}

bool is_multiple(U32 index, std::int64_t factor) {
  return Builder::current().known(index.id()).factor % factor == 0;
}

U32 assume_below(U32 index, U32 end) {
  const std::uint64_t most = std::max<std::uint64_t>(Builder::current().known(end.id()).most, 1);
  return U32(emit(Code::Assume, {}, {index}, static_cast<std::uint32_t>(most - 1)));
}

U32 count_from(U32 first, int lanes) {
  std::vector<U32> indices(lanes);
  for (int i = 0; i < lanes; ++i) indices[i] = first + i;
  return U32::of(indices);
}

Expr fold_lanes(Code combine, Expr vector) {
  Expr result = lane(vector, U32(0));
  for (int i = 1; i < vector.lanes(); ++i) result = apply(combine, result, lane(vector, U32(i)));
  return result;
}

}  // namespace weft::gpu::shader
