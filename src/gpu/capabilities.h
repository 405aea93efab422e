#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace weft::gpu {

enum class Language : std::uint8_t { Wgsl, Glsl };

/// What a matrix unit multiplies, and what it sums in.
enum class TileKind : std::uint8_t {
  F16,       ///< Sums in f32.
  Bf16,      ///< Sums in f32.
  ShortF16,  ///< Sums in f16, which a GeForce does twice as fast.
  Bytes,     ///< Signed bytes, with sums in i32.
};

/// A product of tiles, [m, k] by [k, n], that one subgroup computes at once.
struct MatrixShape {
  int m = 0;
  int n = 0;
  int k = 0;
  TileKind kind = TileKind::F16;

  bool operator==(const MatrixShape&) const = default;
};

/// With this many registers, a GPU is offered every variant of a kernel.
inline constexpr int kAmpleRegisters = 256;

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

  /// The 32-bit values that a thread can count on holding. With more, it may spill some to memory.
  int registers = 128;

  bool f16 = false;        ///< Arithmetic on halves. Without it they are still stored, in words.
  bool byte_dots = false;  ///< The dot product of two words of four signed bytes.
  bool i64 = false;
  bool f64 = false;  ///< Only with `i64`, through which its functions reach its bits.
  bool timestamps = false;
  /// Whether packing a float into a half cuts it short, as the standards allow.
  bool truncates_halves = false;
  /// Whether unpacking a subnormal f16 gives zero, which they allow too.
  bool flushes_halves = false;
  /// The lanes that every subgroup has, with arithmetic and shuffles, filled with consecutive
  /// threads. It is 0 where there are no subgroups.
  int subgroup_size = 0;
  /// Whether the compiler may give a shader wider subgroups than that. Shuffles still work among
  /// each `subgroup_size` threads, but operations on a whole subgroup do not.
  bool subgroups_may_be_wider = false;
  /// Whether WGSL must say `enable subgroups;`, as the standard has it. wgpu refuses that line.
  bool subgroups_directive = false;
  std::vector<MatrixShape> matrix_shapes{};

  std::uint64_t memory_bytes = 0;  ///< 0 if unknown.
  std::uint64_t host_bytes = 0;    ///< Of the host's memory, which shaders can use too.
  int compute_units = 0;           ///< 0 if unknown.
  /// The operations that it does in a tenth of a second. Systems reset a GPU that takes about two
  /// seconds over one submission.
  double submission_work = 0x1p38;

  /// Whether a thread can reach the elements of a tile. WGSL's tiles can only be multiplied.
  [[nodiscard]] bool has_open_tiles() const { return language == Language::Glsl; }
};

/// The shape of tile that kernels use for one kind, if the device has any that they can use.
[[nodiscard]] std::optional<MatrixShape> tile_shape(const Capabilities& device,
                                                    TileKind kind = TileKind::F16);

}  // namespace weft::gpu
