#include <algorithm>
#include <bit>
#include <cstdlib>

#include "gpu/drivers/fixture.h"
#include "gpu/drivers/vulkan/hazards.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::gpu::test {
namespace {

using vulkan::Access;
using weft::test::fails;
using weft::test::TempFolder;

/// For each command of one access, whether a barrier comes before it.
std::vector<bool> barriers(const std::vector<Access>& commands) {
  vulkan::Hazards hazards;
  std::vector<bool> result;
  result.reserve(commands.size());
  for (const Access& access : commands) result.push_back(hazards.needs_barrier({&access, 1}));
  return result;
}

TEST(Hazards, OnlyAWriteToSharedBytesNeedsABarrier) {
  const Buffer a;
  const Buffer b;
  const Access read{{&a, 256, 256}};
  const Access write{{&a, 256, 256}, true};
  EXPECT_EQ(barriers({read, read, write, write, read}),
            (std::vector{false, false, true, true, true}));
  EXPECT_EQ(barriers({write, {{&a, 0, 256}, true}, {{&a, 512, 4}, true}, {{&b, 256, 256}, true}}),
            (std::vector{false, false, false, false}));
  EXPECT_EQ(barriers({write, {{&a, 0, 260}}}), (std::vector{false, true}));
}

TEST(Hazards, ReachBackToTheLastBarrierAndNoFurther) {
  const Buffer a;
  const Buffer b;
  const Access write_a{{&a, 0, 4}, true};
  const Access write_b{{&b, 0, 4}, true};
  EXPECT_EQ(barriers({write_a, write_b, write_a, write_b}),
            (std::vector{false, false, true, false}));
}

TEST(Vulkan, ValidationReportsAMissingBarrier) {
  const char* validate = std::getenv("WEFT_VULKAN_VALIDATE");
  const bool validating = validate != nullptr && std::string(validate) == "1";
  Rig rig("vulkan");
  Shader lying = rig.map_shader("x[i]");
  lying.writable = {false, false};
  const auto pipeline = rig.driver().compile(lying);
  const auto x = rig.upload({1});
  const auto y = rig.upload({0});
  const auto racing = rig.record({{pipeline.get(), {{x.get(), 0, 4}, {y.get(), 0, 4}}},
                                  {pipeline.get(), {{y.get(), 0, 4}, {x.get(), 0, 4}}}});
  EXPECT_EQ(bool{fails([&] { rig.driver().wait(); }, ErrorKind::Device, {"hazard"})}, validating);
  EXPECT_EQ(rig.download(*x, 1), Words{1});
}

TEST(Vulkan, MultipliesTilesOfEachListedShape) {
  Rig rig("vulkan");
  const Capabilities& capabilities = rig.driver().capabilities();
  EXPECT_EQ(std::ranges::count(rig.driver().info().features, "matrix") == 1,
            tile_shape(capabilities).has_value());
  for (const auto& [m, n, k, kind] : capabilities.matrix_shapes) {
    if (kind != TileKind::F16) continue;
    const auto define = [](const std::string& name, int value) {
      return "#define " + name + " " + std::to_string(value) + "\n";
    };
    const std::string source = "#version 450\n" + define("M", m) + define("N", n) + define("K", k) +
                               define("LANES", capabilities.subgroup_size) + R"(
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
layout(set = 0, binding = 0) buffer Y { float y[]; };
layout(local_size_x = LANES) in;
#define A coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define B coopmat<float16_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define C coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
void main() {
  C c = coopMatMulAdd(A(2.0), B(3.0), C(1.0));
  coopMatStore(c, y, 0, N, gl_CooperativeMatrixLayoutRowMajor);
}
)";
    const auto pipeline = rig.driver().compile({"tile", source, {true}, /*uses_subgroups=*/true});
    const std::size_t count = m * n;
    const auto y = rig.driver().allocate(4 * count);
    rig.driver().run(*rig.record({{pipeline.get(), {{y.get(), 0, 4 * count}}}}));
    const auto sum = static_cast<float>(2 * 3 * k + 1);
    EXPECT_EQ(rig.download(*y, count), Words(count, std::bit_cast<std::uint32_t>(sum)));
  }
}

/// Opens the GPU, computes, and closes it.
void compute_with_cache(const Path& folder) {
  Rig rig("vulkan", {.cache_folder = folder.string()});
  const auto x = rig.upload({6});
  const auto y = rig.upload({0});
  rig.driver().run(*rig.record({rig.map("x[i] * 7u", *x, *y, 1)}));
  EXPECT_EQ(rig.download(*y, 1), Words{42});
}

Path only_file(const Path& folder) {
  const std::vector<Path> files(std::filesystem::directory_iterator(folder), {});
  EXPECT_EQ(files.size(), 1);
  return files.at(0);
}

TEST(PipelineCache, IsWrittenOnlyWhenItHasGrown) {
  const TempFolder temp;
  compute_with_cache(temp / "new/folder");
  const Path file = only_file(temp / "new/folder");
  std::filesystem::create_hard_link(file, temp / "first");
  compute_with_cache(temp / "new/folder");
  EXPECT_TRUE(std::filesystem::equivalent(file, temp / "first"));
}

TEST(PipelineCache, ADamagedOrForeignFileIsReplaced) {
  const TempFolder temp;
  compute_with_cache(temp.path());
  const Path file = only_file(temp.path());
  const std::string good = read_file(file);
  std::string flipped = good;
  flipped.back() ^= 1;
  std::string other_gpu = good;
  other_gpu.insert(other_gpu.find('-'), "1");
  for (const std::string& bad : {flipped, other_gpu, good.substr(0, good.size() - 1),
                                 std::string("<html>"), std::string()}) {
    write_file(file, bad);
    compute_with_cache(temp.path());
    EXPECT_NE(read_file(file), bad);
  }
}

TEST(PipelineCache, AFolderThatCannotBeMadeIsNoError) {
  const TempFolder temp;
  const Path file = temp.write("file", "mine");
  compute_with_cache(file / "cache");
  EXPECT_EQ(read_file(file), "mine");
}

}  // namespace
}  // namespace weft::gpu::test
