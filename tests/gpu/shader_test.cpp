#include <gmock/gmock.h>

#include <random>

#include "gpu/shader/kernel.h"
#include "support/expect_error.h"

namespace weft::gpu::shader {
namespace {

using compiler::View;
using testing::HasSubstr;
using testing::Not;

/// Copies `from` to `to`, four elements to a thread.
std::vector<Launch> copy(const View& from, const View& to, const Capabilities& device = {}) {
  const auto function = [&](Kernel& k) {
    const Rows rows = k.rows(from.count(), 256);
    const U32 group = k.launch((rows.count() + 255) / 256, 64);
    const U32 index = (group * 64 + thread()) * 4 + rows.begin;
    const Operand source = k.operand("source", from, Reach::OwnRows);
    k.operand("result", to, Reach::OwnRows).store(index, source.load(index, 4));
  };
  return Kernel::build("copy", function, device);
}

View floats(int slot, std::int64_t count) { return View::dense(slot, DType::F32, {count}); }

TEST(Shader, GuardsThatCannotFailAreLeftOut) {
  const std::string exact = copy(floats(0, 1024), floats(1, 1024))[0].shader.source;
  EXPECT_THAT(exact, Not(HasSubstr("if (")));
  EXPECT_THAT(exact, Not(HasSubstr("min(")));
  EXPECT_THAT(copy(floats(0, 1020), floats(1, 1020))[0].shader.source, HasSubstr("if ("));
}

TEST(Shader, AccessesAreAsWideAsTheirAlignmentAllows) {
  const View shifted = floats(0, 1026).sliced(0, 2, 1026);
  const std::string source = copy(shifted, floats(1, 1024))[0].shader.source;
  EXPECT_THAT(source, HasSubstr("read> source_m0: array<vec2<f32>>"));
  EXPECT_THAT(source, HasSubstr("read_write> result_m1: array<vec4<f32>>"));
}

TEST(Shader, ATensorThatIsReadAndWrittenIsBoundOnce) {
  EXPECT_EQ(copy(floats(0, 256), floats(0, 256))[0].shader.writable, std::vector<bool>{true});
}

TEST(Shader, EqualPartsOfABufferShareAShader) {
  const View flat = floats(0, 2048);
  const Launch first = copy(flat.sliced(0, 0, 1024), floats(1, 1024))[0];
  const Launch second = copy(flat.sliced(0, 1024, 2048), floats(1, 1024))[0];
  EXPECT_EQ(first.shader.source, second.shader.source);
  EXPECT_EQ(second.bindings[0].bytes.begin, 4096);
}

TEST(Shader, RowsAreCutWhereTheBindingsRunOut) {
  // Ten pages each way, and eight bindings: 4 + 4 + 2 pages.
  const auto launches = copy(floats(0, 10240), floats(1, 10240), {.binding_bytes = 4096});
  ASSERT_EQ(launches.size(), 3);
  EXPECT_EQ(launches[0].bindings.size(), 8);
  EXPECT_EQ(launches[2].bindings[0].bytes.begin, 8 * 4096);
}

TEST(Shader, OperandsThatNoCutFitsAreRefused) {
  const View transposed = View::dense(0, DType::F32, {256, 40}).transposed(0, 1);
  EXPECT_TRUE(test::fails([&] { copy(transposed, floats(1, 10240), {.binding_bytes = 4096}); },
                          ErrorKind::Unsupported, {"copy", "8 bindings", "smaller batch"}));
}

TEST(Shader, AWorkgroupThatTheGpuCannotHoldIsRefused) {
  const auto build = [](int threads, int vectors) {
    const auto function = [=](Kernel& k) {
      (void)k.launch(1, threads);
      const Shared memory("rows", {Element::F32, 4}, vectors);
    };
    return Kernel::build("large", function, {});
  };
  EXPECT_EQ(build(256, 1024).size(), 1);
  EXPECT_TRUE(test::fails([&] { build(257, 1); }, ErrorKind::Unsupported, {"257 threads"}));
  EXPECT_TRUE(test::fails([&] { build(1, 1025); }, ErrorKind::Unsupported, {"16400 bytes"}));
}

/// Evaluates index arithmetic as a GPU would.
std::uint32_t run(const Builder& builder, Id id, std::uint32_t thread_index) {
  const Instruction instruction = builder.at(id);
  if (instruction.code == Code::Constant) return instruction.immediate;
  if (instruction.code == Code::Thread) return thread_index;
  const std::uint32_t a = run(builder, instruction.arguments[0], thread_index);
  const std::uint32_t b = run(builder, instruction.arguments[1], thread_index);
  switch (instruction.code) {
    case Code::Add: return a + b;
    case Code::Subtract: return a - b;
    case Code::Multiply: return a * b;
    case Code::Divide: return a / b;
    case Code::Remainder: return a % b;
    case Code::Min: return std::min(a, b);
    default: return std::max(a, b);
  }
}

/// The same random expression for plain numbers and for shader values.
template <class Word>
Word random_index(std::mt19937& random, Word thread_index, int depth) {
  constexpr std::array<std::uint32_t, 10> kNumbers{1, 2, 3, 4, 8, 12, 64, 768, 65536, 0x9E3779B9};
  const Word number = kNumbers[random() % kNumbers.size()];
  if (depth == 0) return random() % 3 == 0 ? number : thread_index;
  const Word a = random_index(random, thread_index, depth - 1);
  const Word b = random_index(random, thread_index, static_cast<int>(random() % depth));
  using std::max;
  using std::min;
  switch (random() % 9) {
    case 0: return a - b;
    case 1: return a / number;
    case 2: return a % number;
    case 3: return min(a, b);
    case 4: return max(a, b);
    case 5: return a * number;
    case 6: return a * number + b;
    default: return a + b;
  }
}

TEST(Shader, SimplifiedIndicesKeepTheirValuesAndTheirStatedRanges) {
  const Capabilities device;
  for (std::uint32_t seed = 0; seed < 3000; ++seed) {
    Builder builder(device);
    builder.module().threads = 256;
    std::mt19937 random(seed);
    const Id id = random_index(random, thread(), 5).id();
    const Known known = builder.known(id);
    for (const std::uint32_t index : {0U, 1U, 37U, 130U, 255U}) {
      random.seed(seed);
      const std::uint32_t expected = random_index(random, index, 5);
      ASSERT_EQ(run(builder, id, index), expected) << "seed " << seed;
      ASSERT_LE(expected, known.most) << "seed " << seed;
      ASSERT_EQ(known.factor == 0 ? expected : expected % known.factor, 0) << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace weft::gpu::shader
