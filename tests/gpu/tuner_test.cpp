#include "gpu/tuner.h"

#include <gmock/gmock.h>
#include <weft/ops.h>
#include <weft/quantized.h>
#include <weft/transforms.h>

#include <cmath>
#include <map>
#include <sstream>

#include "api/open.h"
#include "base/file.h"
#include "gpu/backend.h"
#include "gpu/driver_devices.h"
#include "ops/leeway.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

using Work = std::function<Tensors(const Device&)>;

Tensors product(const Device& device) {
  return {matmul(random_tensor({136, 1040}, 1, device, -0.1F, 0.1F),
                 transpose(random_tensor({264, 1040}, 2, device)))};
}

Tensors attention_gradients(const Device& device) {
  const Shape shape{1, 140, 1, 32};
  const Tensor mix = random_tensor(shape, 4, device);
  const auto loss = [&](const Tensors& x) { return sum(attention(x[0], x[1], x[2]) * mix); };
  return value_and_grad(loss, {random_tensor(shape, 1, device), random_tensor(shape, 2, device),
                               random_tensor(shape, 3, device)})
      .second;
}

/// Whole numbers with 127 in every 16, so that bytes hold them exactly and all methods agree.
Work quantised_product(std::int64_t rows, std::int64_t width) {
  return [=](const Device& device) {
    std::vector<float> x = random_values(rows * width, 1, -127, 127);
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = (i % 16 == 0 ? 127 : std::round(x[i])) / 128;
    const Tensor weights = random_tensor({136, width}, 2, device, -0.02F, 0.02F);
    const ops::LeewayScope allowed(ops::Leeway::Bytes);
    return Tensors{project(tensor(x, {rows, width}, device), quantize(weights, BlockType::Q4_K))};
  };
}

/// One token, after 700 that are in the cache.
Tensors decode_attention(const Device& device) {
  const Variable cache(random_tensor({12, 64, 2, 2, 32}, 1, device));
  return {cached_attention(random_tensor({1, 1, 8, 32}, 2, device),
                           random_tensor({1, 1, 2, 32}, 3, device),
                           random_tensor({1, 1, 2, 32}, 4, device), cache,
                           {tensor(std::vector{700, 1}, {1, 2}, device),
                            reshape(arange(12, DType::I32, device), {1, 12})})};
}

class Tuning : public DeviceTest {
 protected:
  int registers = gpu::kAmpleRegisters;

  /// A device that times every problem, and keeps its choices in this test's folder.
  Device open(std::uint64_t budget = 0) {
    api::OpenOptions options{
        .device = {.memory_budget = budget, .cache_folder = folder_.path().string()}};
    options.edit_backend = [](gpu::BackendOptions& backend) {
      backend.least_tuned_work = 0;
      // No method is hopeless for attention, so this machine's speed leaves out no pass's variants.
      backend.tuning.load = [load = backend.tuning.load](const std::string& name) {
        return "attention f16\t\n" + load(name);
      };
    };
    // With the number of units known, the cost model may leave only one tiling to time.
    options.edit_capabilities = [&](gpu::Capabilities& device) {
      device.compute_units = 0;
      device.registers = registers;
    };
    return api::open_device(GetParam(), options);
  }

  [[nodiscard]] bool has_timed() const {
    return std::filesystem::exists(folder_.path() / "tuning");
  }

  [[nodiscard]] Path cache_file() const {
    return std::filesystem::directory_iterator(folder_.path() / "tuning")->path();
  }

  /// The variants that the cache lists as timed, by problem.
  [[nodiscard]] std::map<std::string, std::vector<std::string>> timed_variants() const {
    std::map<std::string, std::vector<std::string>> variants;
    std::istringstream lines(read_file(cache_file()));
    std::string problem;
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with('#')) {
        variants[problem].push_back(line.substr(line.find(": ") + 2));
      } else {
        problem = line.substr(0, line.find('\t'));
      }
    }
    return variants;
  }

  void expect_every_variant_right(const Work& work,
                                  Precision precision = device().fastest_precision()) {
    const PrecisionScope scope(precision);
    const Tensors expected = work(test::device("cpu"));
    evaluate(work(open()));

    const auto variants = timed_variants();
    std::size_t most = 0;
    for (const auto& [problem, names] : variants) most = std::max(most, names.size());
    ASSERT_GT(most, 1);
    for (std::size_t i = 0; i < most; ++i) {
      std::string pins;
      for (const auto& [problem, names] : variants) {
        pins += problem + "\t" + names[i % names.size()] + "\n";
      }
      const Device pinned = open();
      pinned.pin_tuning(pins);
      const Tensors actual = work(pinned);
      evaluate(actual);
      for (std::size_t j = 0; j < actual.size(); ++j) {
        // f16 rounds to 2^-11, and a result passes through a few roundings.
        EXPECT_TRUE(all_close(actual[j], expected[j], precision == Precision::F32 ? 1e-4 : 2e-3))
            << pins;
      }
      EXPECT_EQ(pinned.tuning(), pins);
    }
  }

 private:
  TempFolder folder_;
};

TEST_P(Tuning, EveryVariantOfAProductIsRight) { expect_every_variant_right(product); }

TEST_P(Tuning, EveryVariantOfAttentionIsRight) { expect_every_variant_right(attention_gradients); }

TEST_P(Tuning, EveryVariantOfAQuantisedProductIsRight) {
  expect_every_variant_right(quantised_product(136, 2048), Precision::F32);
}

TEST_P(Tuning, EveryVariantOfAGemvIsRight) {
  expect_every_variant_right(quantised_product(1, 4352), Precision::F32);
}

TEST_P(Tuning, EveryVariantOfDecodeAttentionIsRight) {
  expect_every_variant_right(decode_attention, Precision::F32);
}

TEST_P(Tuning, EveryVariantForFewRegistersIsRight) {
  registers = 96;
  expect_every_variant_right([](const Device& device) {
    Tensors results = attention_gradients(device);
    results.push_back(product(device)[0]);
    results.push_back(decode_attention(device)[0]);
    return results;
  });
}

TEST_P(Tuning, EveryLeanVariantOfAttentionIsRight) {
  registers = 208;
  expect_every_variant_right(attention_gradients);
}

TEST_P(Tuning, ChoicesAreKeptAndADamagedCacheIsIgnored) {
  const Device first = open();
  const std::vector<float> values = product(first)[0].to_vector<float>();
  const std::string saved = read_file(cache_file());

  const Device second = open();
  EXPECT_EQ(product(second)[0].to_vector<float>(), values);
  EXPECT_EQ(second.tuning(), first.tuning());
  EXPECT_EQ(read_file(cache_file()), saved) << "nothing was timed again";

  write_file(cache_file(), saved.substr(0, saved.find('\t') + 4) + "\xFF\xFE");
  EXPECT_TRUE(all_close(product(open())[0], {values.begin(), values.end()}));
  EXPECT_FALSE(timed_variants().empty());
}

TEST_P(Tuning, StaysWithinTheMemoryBudget) {
  // Timing would take 1.8 MB or more, beside the 8 MB that are held.
  const Device tight = open(9'500'000);
  const Tensor held = random_tensor({2'000'000}, 3, tight);
  EXPECT_TRUE(fails([&] { evaluate(product(tight)); }, ErrorKind::OutOfMemory, {"available"}));
  EXPECT_NE(tight.tuning(), "");
  EXPECT_FALSE(has_timed());
}

TEST(Tuner, DropsAMethodThatWasHopelessOnAProblemOfTheSameKind) {
  using gpu::Method;
  gpu::Tuner tuner({}, "");
  tuner.decide("large", "gemm",
               {{"a", Method::Floats, 2}, {"b", Method::Bytes, 1}, {"c", Method::Tiles, 1.1}});
  gpu::Choice choice{.problem = "small", .kind = "gemm"};
  choice.variants = {{"a", Method::Floats, {}}, {"b", Method::Bytes, {}}, {"c", Method::Tiles, {}}};
  EXPECT_EQ(tuner.contenders(choice).size(), 2);
  EXPECT_EQ(tuner.pick(choice).name, "b");
  choice.kind = "gemv";
  EXPECT_EQ(tuner.contenders(choice).size(), 3);
}

INSTANTIATE_TEST_SUITE_P(, Tuning, testing::ValuesIn(driver_devices()), device_name);

}  // namespace
}  // namespace weft::test
