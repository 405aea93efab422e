#pragma once

#include <cstdint>
#include <vector>

namespace weft::gpu {

enum class Language : std::uint8_t { Wgsl, Glsl };

/// A product of tiles of halves, [m, k] by [k, n], with f32 sums, that one subgroup computes at
/// once.
struct MatrixShape {
  int m = 0;
  int n = 0;
  int k = 0;

  bool operator==(const MatrixShape&) const = default;
};

/// All that kernels may know about a GPU. The defaults are WebGPU's, with no optional feature:
/// the baseline device.
struct Capabilities {
  Language language = Language::Wgsl;

  std::uint64_t buffer_bytes = 256U << 20U;
  std::uint64_t binding_bytes = 128U << 20U;
  int bindings = 8;                   ///< Storage buffers in one dispatch.
  std::uint32_t grid_extent = 65535;  ///< Workgroups along one axis.
  int threads = 256;                  ///< In one workgroup, all along its first axis.
  int shared_bytes = 16384;           ///< Workgroup memory.

  bool f16 =
      false;  ///< Arithmetic on halves, which matrix tiles need. Other kernels pack them in words.
  bool i64 = false;
  bool f64 = false;  ///< Only with `i64`, through which its functions reach its bits.
  bool timestamps = false;
  /// Whether packing a float into a half cuts it short, as the standards allow.
  bool truncates_halves = false;
  /// The lanes of a subgroup, with arithmetic and shuffles. It is 0 unless every pipeline gets
  /// exactly this many, filled with consecutive threads.
  int subgroup_size = 0;
  /// Whether WGSL must say `enable subgroups;`, as the standard has it. wgpu refuses that line.
  bool subgroups_directive = false;
  std::vector<MatrixShape> matrix_shapes;  ///< For f16.
  std::vector<MatrixShape> bf16_matrix_shapes{};

  std::uint64_t memory_bytes = 0;  ///< 0 if unknown.
  int compute_units = 0;           ///< 0 if unknown.
};

}  // namespace weft::gpu
