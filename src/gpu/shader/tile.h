#pragma once

#include "gpu/shader/control.h"
#include "gpu/shader/workgroup.h"

// Tiles of a matrix unit. The threads of a subgroup hold one together, and all of them take part in
// every operation on it.

namespace weft::gpu::shader {

/// Sets the shape and the kind of this kernel's tiles.
void use_tiles(const MatrixShape& shape);

[[nodiscard]] inline Expr zero_tile(Element kind) { return literal({kind, 1}, 0); }

/// Reads a tile from shared memory of any type. `first` and `stride` count that memory's elements;
/// the lines that lie `stride` apart are the tile's rows, or else its columns.
[[nodiscard]] Expr load_tile(Element kind, const Shared& memory, U32 first, int stride,
                             bool by_columns);
void store_tile(Expr tile, const Shared& memory, U32 first, int stride);

/// Orders the shared-memory accesses of one subgroup. WGSL has only the workgroup's barrier for
/// that, so all threads must reach it.
inline void subgroup_barrier() { emit(Code::SubgroupBarrier, {}); }

/// left · right + sum, where that is a sum tile or a partial one.
[[nodiscard]] Expr multiplied(Expr left, Expr right, Expr sum);
/// sum += left · right.
void multiply_add(Var<Expr>& sum, Expr left, Expr right);

/// sum *= factor, which is the same in all threads of the subgroup.
void scale_tile(Var<Expr>& sum, F32 factor);

/// One of the elements that this thread holds; which ones those are differs between GPUs.
[[nodiscard]] F32 tile_element(Expr tile, int index);

}  // namespace weft::gpu::shader
