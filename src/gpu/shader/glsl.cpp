#include "base/fail.h"
#include "gpu/shader/printer.h"

namespace weft::gpu::shader {
namespace {

// A GPU may round towards zero, and so turn a float beyond f16's range into the largest half,
// which would hide an overflow from loss scaling. An infinity always stays one.
constexpr std::string_view kPackHalves = R"(
uint pack_halves(vec2 x) {
  uvec2 sign_bit = floatBitsToUint(x) & 0x80000000u;
  bvec2 beyond = greaterThanEqual(abs(x), vec2(65520.0f));
  return packHalf2x16(mix(x, uintBitsToFloat(sign_bit | 0x7F800000u), beyond));
}
)";

class GlslPrinter final : public Printer {
 public:
  using Printer::Printer;

  std::string print() {
    std::string source = concat("#version 450\n// ", module().name, "\n", extensions());
    if (module().uses_tiles()) {
      const auto [m, n, k, kind] = module().tile;
      source += concat(tile_type("LeftTile", tile_operand(), m, k, "A"),
                       tile_type("RightTile", tile_operand(), k, n, "B"),
                       tile_type("SumTile", "float", m, n, "Accumulator"));
      if (module().uses(Element::PartialTile)) {
        source += tile_type("PartialTile", kind == TileKind::Bytes ? "int" : "float16_t", m, n,
                            "Accumulator");
      }
    }
    source += concat("layout(local_size_x = ", module().threads, ") in;\n");
    int bindings = 0;
    for (std::uint32_t i = 0; i < module().memories.size(); ++i) {
      const Memory& memory = module().memories[i];
      const std::string array = concat(type_name(memory.type), " ", memory_name(i));
      if (memory.space == Memory::Space::Shared) {
        source += concat("shared ", array, "[", memory.count, "];\n");
        continue;
      }
      source += concat("layout(set = 0, binding = ", bindings++, ") restrict ",
                       memory.space == Memory::Space::ReadOnly ? "readonly " : "", "buffer Block",
                       i, " { ", array, "[]; };\n");
    }
    if (module().uses(Code::PackAnyHalves)) source += kPackHalves;
    return concat(source, "\nvoid main() {\n  uint thread = gl_LocalInvocationID.x;\n", body(),
                  "}\n");
  }

 private:
  static std::string tile_type(std::string_view name, std::string_view element, int rows,
                               int columns, std::string_view use) {
    return concat("#define ", name, " coopmat<", element, ", gl_ScopeSubgroup, ", rows, ", ",
                  columns, ", gl_MatrixUse", use, ">\n");
  }

  [[nodiscard]] std::string extensions() const {
    std::string lines;
    const auto require_if = [&](bool is_needed, std::string_view name) {
      if (is_needed) lines += concat("#extension GL_", name, " : require\n");
    };
    const Module& code = module();
    require_if(code.uses(Code::ShuffleXor), "KHR_shader_subgroup_shuffle");
    require_if(code.uses(Code::SubgroupReduce), "KHR_shader_subgroup_arithmetic");
    require_if(code.uses(Code::DotBytes), "EXT_integer_dot_product");
    require_if(code.uses(Element::I64) || code.uses(Element::F64),
               "EXT_shader_explicit_arithmetic_types_int64");
    require_if(code.uses_tiles() || code.uses(Element::F16),
               "EXT_shader_explicit_arithmetic_types_float16");
    require_if(code.uses_tiles(), "KHR_cooperative_matrix");
    require_if(code.uses_tiles(), "KHR_memory_scope_semantics");
    require_if(code.tile.kind == TileKind::Bf16, "EXT_bfloat16");
    require_if(code.tile.kind == TileKind::Bytes, "EXT_shader_explicit_arithmetic_types_int8");
    return lines;
  }

  [[nodiscard]] const char* tile_operand() const {
    if (module().tile.kind == TileKind::Bytes) return "int8_t";
    return module().tile.kind == TileKind::Bf16 ? "bfloat16_t" : "float16_t";
  }

  [[nodiscard]] Type type_of(Id id) const { return module().code[id].type; }

  [[nodiscard]] std::string declare(const std::string& name, Type type,
                                    bool /*variable*/) const override {
    return concat(type_name(type), " ", name);
  }

  [[nodiscard]] std::string type_name(Type type) const override {
    constexpr std::array kScalars{"bool",      "uint",    "int",        "float",
                                  "int64_t",   "double",  "float16_t",  "LeftTile",
                                  "RightTile", "SumTile", "PartialTile"};
    constexpr std::array kVectors{"bvec", "uvec", "ivec", "vec", "i64vec", "dvec", "f16vec"};
    const int element = static_cast<int>(type.element);
    return type.lanes == 1 ? kScalars[element] : concat(kVectors[element], type.lanes);
  }

  [[nodiscard]] std::string_view i64_suffix() const override { return "l"; }

  [[nodiscard]] std::string bitcast(const Instruction& instruction) const {
    const Element from = type_of(instruction.arguments[0]).element;
    const Element to = instruction.type.element;
    if (from == Element::F64) return call("doubleBitsToInt64", instruction);
    if (to == Element::F64) return call("int64BitsToDouble", instruction);
    if (from == Element::F32) {
      return call(to == Element::U32 ? "floatBitsToUint" : "floatBitsToInt", instruction);
    }
    if (to == Element::F32) {
      return call(from == Element::U32 ? "uintBitsToFloat" : "intBitsToFloat", instruction);
    }
    return call(type_name(instruction.type), instruction);
  }

  /// The last arguments of a tile's load or store.
  [[nodiscard]] std::string tile_place(const Instruction& instruction, bool by_columns) const {
    return concat(memory_name(instruction.immediate), ", ", text(instruction.arguments[0]), ", ",
                  text(instruction.arguments[1]), ", gl_CooperativeMatrixLayout",
                  by_columns ? "Column" : "Row", "Major");
  }

  [[nodiscard]] std::string special_value(const Instruction& instruction) const override {
    const auto [a, b, c, unused] = instruction.arguments;
    const auto if_vector = [&](std::string_view function) {
      return instruction.type.lanes > 1 ? call(function, instruction) : "";
    };
    switch (instruction.code) {
      case Code::Thread: return "thread";
      case Code::Group: return concat("gl_WorkGroupID.", "xyz"[instruction.immediate]);
      case Code::Less: return if_vector("lessThan");
      case Code::LessEqual: return if_vector("lessThanEqual");
      case Code::Equal: return if_vector("equal");
      case Code::NotEqual: return if_vector("notEqual");
      case Code::Rsqrt: return call("inversesqrt", instruction);
      case Code::Select: return concat("mix(", text(c), ", ", text(b), ", ", text(a), ")");
      case Code::Bitcast: return bitcast(instruction);
      case Code::PackHalves: return call("packHalf2x16", instruction);
      case Code::UnpackHalves: return call("unpackHalf2x16", instruction);
      case Code::AsHalves: return call("unpackFloat2x16", instruction);
      case Code::DotBytes: return concat("dotPacked4x8EXT(int(", text(a), "), int(", text(b), "))");
      case Code::Constant:
        return instruction.type.is_tile() ? concat(type_name(instruction.type), "(0)") : "";
      case Code::TileMultiplyAdd: return call("coopMatMulAdd", instruction);
      case Code::TileScale: return concat("(", text(a), " * (", text(b), "))");
      case Code::Lane:
        return type_of(a).is_tile() ? concat("float(", text(a), "[", text(b), "])") : "";
      default: return {};
    }
  }

  [[nodiscard]] std::string special_definition(const Instruction& instruction,
                                               const std::string& name) const override {
    const std::string declaration = declare(name, instruction.type, true);
    if (instruction.code == Code::LoadUniform) {
      return concat("barrier(); ", declaration, " = ", place(instruction), "; barrier();");
    }
    if (instruction.code != Code::TileLoad) return {};
    const bool by_columns = module().code[instruction.arguments[2]].immediate != 0;
    return concat(declaration, "; coopMatLoad(", name, ", ", tile_place(instruction, by_columns),
                  ");");
  }

  [[nodiscard]] std::string special_statement(const Instruction& instruction) const override {
    const auto [a, b, c, unused] = instruction.arguments;
    switch (instruction.code) {
      case Code::Barrier: return "barrier();";
      case Code::SubgroupBarrier:
        return "controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, "
               "gl_SemanticsAcquireRelease);";
      case Code::AtomicAnd: return concat("atomicAnd(", place(instruction), ", ", text(b), ");");
      case Code::AtomicOr: return concat("atomicOr(", place(instruction), ", ", text(b), ");");
      case Code::AssignLane:
        return concat(text(a), "[", text(b),
                      "] = ", type_of(a).element == Element::SumTile ? "float" : tile_operand(),
                      "(", text(c), ");");
      case Code::TileStore:
        return concat("coopMatStore(", text(c), ", ", tile_place(instruction, false), ");");
      default: return {};
    }
  }
};

}  // namespace

std::string print_glsl(const Module& module) { return GlslPrinter(module).print(); }

}  // namespace weft::gpu::shader
