#pragma once

#include <optional>
#include <vector>

#include "compiler/view.h"
#include "gpu/capabilities.h"

namespace weft::gpu {

namespace shader {
class Kernel;
}

/// The shape of matrix tile that kernels use on a device: its largest square one, if it has any.
[[nodiscard]] std::optional<MatrixShape> tile_shape(const Capabilities& device);

/// The half that those tiles hold when they multiply `operands`. It is f16 for bf16 too where the
/// device has nothing better; see `TileScale`.
[[nodiscard]] DType tile_type(const Capabilities& device, DType operands);

/// Which elements of a tile each lane of a subgroup holds. Vulkan does not say, but attention needs
/// to know: it masks scores, takes their maxima by rows, and feeds them to a second product without
/// a trip through shared memory.
///
/// Element i of lane l lies at `elements[i]`, moved by `lane_bits[b]` for each bit b set in l. That
/// holds for sum tiles and for left tiles alike.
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

/// Loads a matrix of indices as a sum tile and as a left tile of `half`, and writes what each lane
/// got to f32 `found` [2, lanes, elements].
void probe_tiles(shader::Kernel& k, const compiler::View& found, DType half);
[[nodiscard]] Shape probe_shape(const Capabilities& device);

/// The layout that the probe found, or none if it has another form than `TileLayout`'s.
[[nodiscard]] std::optional<TileLayout> read_probe(const std::vector<float>& found, int lanes,
                                                   int tile_size);

}  // namespace weft::gpu
