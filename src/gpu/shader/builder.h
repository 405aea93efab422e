#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "gpu/shader/ir.h"

namespace weft::gpu::shader {

/// What is known of a scalar u32 before the shader runs.
struct Known {
  static constexpr std::uint64_t kWordMax = 0xFFFFFFFFU;

  std::uint64_t most = kWordMax;  ///< Its largest value.
  std::uint64_t factor = 1;       ///< It is a multiple of this; 0 for zero itself.
  bool exact = false;             ///< A sum or product that cannot have wrapped around.
};

/// Appends to a module. Values attach themselves to the newest builder of their thread, so that
/// kernels can be written with ordinary operators.
///
/// The builder shares equal pure values, and tracks the range and the divisibility of indices.
/// Kernels therefore guard and clamp every access, and pay only for the checks that can fail; and
/// they ask for wide loads, and get them wherever the address is provably aligned.
class Builder {
 public:
  explicit Builder(const Capabilities& device);
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  [[nodiscard]] static Builder& current();

  [[nodiscard]] const Capabilities& device() const { return device_; }
  [[nodiscard]] Module& module() { return module_; }

  Id emit(const Instruction& instruction);
  Id constant(Type type, std::uint64_t bits) {
    return emit({Code::Constant, type, kNoIds, static_cast<std::uint32_t>(bits),
                 static_cast<std::uint32_t>(bits >> 32U)});
  }

  [[nodiscard]] Instruction at(Id id) const { return module_.code[id]; }
  [[nodiscard]] Known known(Id id) const { return known_[id]; }
  [[nodiscard]] std::optional<std::uint32_t> constant_bits(Id id) const;
  void label(Id id, std::string_view text) { module_.labels[id] = text; }

  int add_memory(const Memory& memory);
  /// Of the values from `first` on, later code shares only the loads and what they do not affect.
  void keep_only_loads(Id first);

  static constexpr std::array<Id, 4> kNoIds{kNone, kNone, kNone, kNone};

 private:
  struct Hash {
    std::size_t operator()(const Instruction& instruction) const;
  };

  Id append(const Instruction& instruction);

  const Capabilities& device_;
  Builder* outer_;
  Module module_;
  std::vector<Known> known_;
  std::unordered_map<Instruction, Id, Hash> visible_;
  std::vector<Id> open_blocks_;
};

}  // namespace weft::gpu::shader
