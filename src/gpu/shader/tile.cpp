#include "gpu/shader/tile.h"

#include "gpu/shader/builder.h"

namespace weft::gpu::shader {

void use_tiles(const MatrixShape& shape, DType half) {
  Module& module = Builder::current().module();
  module.tile = shape;
  module.bf16_tiles = half == DType::BF16;
}

Expr load_tile(Element kind, const Shared& memory, U32 first, int stride, bool by_columns) {
  return emit(Code::TileLoad, {kind, 1}, {first, U32(stride), Bool(by_columns)}, memory.memory());
}

void store_tile(Expr tile, const Shared& memory, U32 first, int stride) {
  emit(Code::TileStore, {}, {first, U32(stride), tile}, memory.memory());
}

void multiply_add(Var<Expr>& sum, Expr left, Expr right) {
  sum = emit(Code::TileMultiplyAdd, {Element::SumTile, 1}, {left, right, sum.get()});
}

void scale_tile(Var<Expr>& sum, F32 factor) {
  sum = emit(Code::TileScale, {Element::SumTile, 1}, {sum.get(), factor});
}

F32 tile_element(Expr tile, int index) {
  return F32(emit(Code::Lane, {Element::F32, 1}, {tile, U32(index)}));
}

}  // namespace weft::gpu::shader
