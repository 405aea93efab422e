#include "gpu/shader/tile.h"

#include "gpu/shader/builder.h"

namespace weft::gpu::shader {

void use_tiles(const MatrixShape& shape) { Builder::current().module().tile = shape; }

Expr load_tile(Element kind, const Shared& memory, U32 first, int stride, bool by_columns) {
  return emit(Code::TileLoad, {kind, 1}, {first, U32(stride), Bool(by_columns)}, memory.memory());
}

void store_tile(Expr tile, const Shared& memory, U32 first, int stride) {
  emit(Code::TileStore, {}, {first, U32(stride), tile}, memory.memory());
}

Expr multiplied(Expr left, Expr right, Expr sum) {
  return emit(Code::TileMultiplyAdd, sum.type(), {left, right, sum});
}

void multiply_add(Var<Expr>& sum, Expr left, Expr right) { sum = multiplied(left, right, sum); }

void scale_tile(Var<Expr>& sum, F32 factor) {
  sum = emit(Code::TileScale, {Element::SumTile, 1}, {sum.get(), factor});
}

F32 tile_element(Expr tile, int index) {
  return F32(emit(Code::Lane, {Element::F32, 1}, {tile, U32(index)}));
}

}  // namespace weft::gpu::shader
