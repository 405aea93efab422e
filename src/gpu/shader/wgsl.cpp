#include "base/fail.h"
#include "gpu/shader/printer.h"

namespace weft::gpu::shader {
namespace {

// Packing a float beyond f16's range gives an unspecified result, often the largest half, which
// would hide an overflow from loss scaling.
constexpr std::string_view kPackHalves = R"(
fn pack_halves(x: vec2<f32>) -> u32 {
  let size = bitcast<vec2<u32>>(x) & vec2(0x7FFFFFFFu);
  let fits = size < vec2(0x477FF000u);
  if (all(fits)) { return pack2x16float(x); }
  let sign_bit = (bitcast<vec2<u32>>(x) >> vec2(16u)) & vec2(0x8000u);
  let special = select(vec2(0x7C00u), vec2(0x7E00u), size > vec2(0x7F800000u));
  let beyond = select(special | sign_bit, vec2(0u), fits);
  return pack2x16float(select(vec2(0.0f), x, fits)) | beyond.x | (beyond.y << 16u);
}
)";

// The compiler cannot see that an offset from the thread's index is the same in a whole subgroup.
constexpr std::string_view kTileDirectives = R"(enable chromium_experimental_subgroup_matrix;
diagnostic(off, chromium.subgroup_matrix_uniformity);
)";

class WgslPrinter final : public Printer {
 public:
  using Printer::Printer;

  std::string print(const Capabilities& device) {
    std::string source = concat("// ", module().name, "\n");
    if (module().uses_tiles() || module().uses(Element::F16)) source += "enable f16;\n";
    if (device.subgroups_directive && module().uses_subgroups()) source += "enable subgroups;\n";
    if (module().uses_tiles()) {
      const auto [m, n, k, kind] = module().tile;
      source += concat(kTileDirectives, tile_type("LeftTile", "left<f16", k, m),
                       tile_type("RightTile", "right<f16", n, k),
                       tile_type("SumTile", "result<f32", n, m));
    }
    int bindings = 0;
    for (std::uint32_t i = 0; i < module().memories.size(); ++i) {
      const Memory& memory = module().memories[i];
      if (memory.space == Memory::Space::Shared) {
        source += concat("var<workgroup> ", memory_name(i), ": array<", type_name(memory.type),
                         ", ", memory.count, ">;\n");
        continue;
      }
      source += concat("@group(0) @binding(", bindings++, ") var<storage, ",
                       memory.space == Memory::Space::ReadOnly ? "read" : "read_write", "> ",
                       memory_name(i), ": array<",
                       is_atomic(i) ? "atomic<u32>" : type_name(memory.type), ">;\n");
    }
    if (module().uses(Code::PackAnyHalves)) source += kPackHalves;
    return concat(source, "\n@compute @workgroup_size(", module().threads, ")\n",
                  "fn main(@builtin(local_invocation_index) thread: u32, ",
                  "@builtin(workgroup_id) group: vec3<u32>) {\n", body(), "}\n");
  }

 private:
  static std::string tile_type(std::string_view name, std::string_view use_and_element, int columns,
                               int rows) {
    return concat("alias ", name, " = subgroup_matrix_", use_and_element, ", ", columns, ", ", rows,
                  ">;\n");
  }

  [[nodiscard]] bool is_atomic(std::uint32_t memory) const {
    return module().memories[memory].space == Memory::Space::Atomic;
  }

  [[nodiscard]] std::string declare(const std::string& name, Type /*type*/,
                                    bool variable) const override {
    return concat(variable ? "var " : "let ", name);
  }

  [[nodiscard]] std::string type_name(Type type) const override {
    constexpr std::array kNames{"bool", "u32", "i32",      "f32",       "i64",
                                "f64",  "f16", "LeftTile", "RightTile", "SumTile"};
    const char* element = kNames.at(static_cast<int>(type.element));
    return type.lanes == 1 ? element : concat("vec", type.lanes, "<", element, ">");
  }

  [[nodiscard]] std::string_view i64_suffix() const override { return ""; }

  [[nodiscard]] std::string special_value(const Instruction& instruction) const override {
    const auto [a, b, c, unused] = instruction.arguments;
    switch (instruction.code) {
      case Code::Thread: return "thread";
      case Code::Group: return concat("group.", "xyz"[instruction.immediate]);
      case Code::Rsqrt: return call("inverseSqrt", instruction);
      case Code::Select: return concat("select(", text(c), ", ", text(b), ", ", text(a), ")");
      case Code::Bitcast:
        return call(concat("bitcast<", type_name(instruction.type), ">"), instruction);
      case Code::PackHalves: return call("pack2x16float", instruction);
      case Code::UnpackHalves: return call("unpack2x16float", instruction);
      // wgpu cannot cast the bits, but compilers drop the trip through f32.
      case Code::AsHalves: return concat("vec2<f16>(", call("unpack2x16float", instruction), ")");
      case Code::DotBytes: return call("dot4I8Packed", instruction);
      case Code::Constant:
        return instruction.type.is_tile() ? concat(type_name(instruction.type), "()") : "";
      case Code::TileMultiplyAdd: return call("subgroupMatrixMultiplyAccumulate", instruction);
      case Code::TileScale: return call("subgroupMatrixScalarMultiply", instruction);
      case Code::TileLoad:
        return concat("subgroupMatrixLoad<", type_name(instruction.type), ", ",
                      module().code[c].immediate != 0 ? "col" : "row", "_major>(&",
                      memory_name(instruction.immediate), ", ", text(a), ", ", text(b), ")");
      case Code::LoadUniform: return concat("workgroupUniformLoad(&", place(instruction), ")");
      case Code::Load:
        if (!is_atomic(instruction.immediate)) return {};
        return concat("atomicLoad(&", place(instruction), ")");
      default: return {};
    }
  }

  [[nodiscard]] std::string special_statement(const Instruction& instruction) const override {
    const auto atomic = [&](std::string_view function) {
      return concat(function, "(&", place(instruction), ", ", text(instruction.arguments[1]), ");");
    };
    const auto [a, b, c, unused] = instruction.arguments;
    switch (instruction.code) {
      case Code::Barrier:
      case Code::SubgroupBarrier: return "workgroupBarrier();";
      case Code::TileStore:
        return concat("subgroupMatrixStore<row_major>(&", memory_name(instruction.immediate), ", ",
                      text(a), ", ", text(c), ", ", text(b), ");");
      case Code::AtomicAnd: return atomic("atomicAnd");
      case Code::AtomicOr: return atomic("atomicOr");
      case Code::Store: return is_atomic(instruction.immediate) ? atomic("atomicStore") : "";
      default: return {};
    }
  }
};

}  // namespace

std::string print_wgsl(const Module& module, const Capabilities& device) {
  return WgslPrinter(module).print(device);
}

}  // namespace weft::gpu::shader
