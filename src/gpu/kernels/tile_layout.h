#pragma once

#include <optional>
#include <vector>

#include "compiler/view.h"
#include "gpu/capabilities.h"

namespace weft::gpu {

namespace shader {
class Kernel;
}

/// The tiles that multiply `operands` with f32 sums, on a device that has any. They are of f16 for
/// bf16 too where the device has nothing better; see `TileScale`.
[[nodiscard]] MatrixShape tiles_for(const Capabilities& device, DType operands);
[[nodiscard]] inline DType half_of(const MatrixShape& tiles) {
  return tiles.kind == TileKind::Bf16 ? DType::BF16 : DType::F16;
}

/// Which elements of a tile each lane of a subgroup holds. Vulkan does not say, but attention needs
/// to know: it masks scores, takes their maxima by rows, and feeds them to a second product without
/// a trip through shared memory.
///
/// Element i of lane l lies at `elements[i]`, moved by `lane_bits[b]` for each bit b set in l. That
/// holds for sum tiles and for left tiles alike, so it needs a shape whose n is its k.
struct TileLayout {
  struct Offset {
    int row = 0;
    int column = 0;
  };
  std::vector<Offset> lane_bits;
  std::vector<Offset> elements;
  /// The distinct rows and columns of `elements`, every pair of which is one of them.
  std::vector<int> rows;
  std::vector<int> columns;
};

/// Loads a matrix of indices as a sum tile and as a left tile, and writes what each lane
/// got to f32 `found` [2, lanes, elements].
void probe_tiles(shader::Kernel& k, const compiler::View& found, const MatrixShape& shape);
[[nodiscard]] Shape probe_shape(const MatrixShape& shape, int lanes);

/// The layout that the probe found, or none if it has another form than `TileLayout`'s.
[[nodiscard]] std::optional<TileLayout> read_probe(const std::vector<float>& found, int lanes,
                                                   const MatrixShape& shape);

/// A plausible layout, in which a lane holds part of a column, for kernels that are only compiled.
[[nodiscard]] TileLayout assumed_layout(const MatrixShape& shape, int lanes);

}  // namespace weft::gpu
