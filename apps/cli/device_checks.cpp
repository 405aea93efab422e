#include "device_checks.h"

#include <weft/convolution.h>
#include <weft/ops.h>
#include <weft/quantized.h>
#include <weft/transforms.h>

#include <random>

#include "base/fail.h"
#include "ops/attention.h"
#include "ops/leeway.h"
#include "quant/types.h"

namespace weft::cli {
namespace {

using Function = std::function<Tensor(const Tensors&)>;

// Each allows a few roundings: of f32 in long sums, or of 2⁻¹¹, 2⁻⁸ and 1/254 in each operand.
constexpr double kF32 = 1e-4;
constexpr double kF16 = 4e-3;
constexpr double kCoarse = 3e-2;

Tensors inputs_of(const std::vector<Shape>& shapes, const Device& device) {
  Tensors inputs;
  for (const Shape& shape : shapes) inputs.push_back(sample_values(shape, inputs.size(), device));
  return inputs;
}

/// The CPU is the reference, so it rounds nothing.
class Rounding {
 public:
  Rounding(const Device& device, Precision precision, ops::Leeway leeway)
      : precision_(device.info().kind == DeviceKind::Cpu ? Precision::F32 : precision),
        leeway_(device.info().kind == DeviceKind::Cpu ? ops::Leeway::None : leeway) {}

 private:
  PrecisionScope precision_;
  ops::LeewayScope leeway_;
};

DeviceCheck forward(const std::string& name, double tolerance, const std::vector<Shape>& shapes,
                    const Function& function, ops::Leeway leeway = ops::Leeway::None) {
  return {name, tolerance, [=](const Device& device) {
            const Rounding rounding(device, Precision::F32, leeway);
            return Tensors{function(inputs_of(shapes, device))};
          }};
}

/// The result, and its gradient for each input.
DeviceCheck both_ways(const std::string& name, double tolerance, const std::vector<Shape>& shapes,
                      const Function& function, Precision precision = Precision::F32,
                      ops::Leeway leeway = ops::Leeway::None) {
  return {name, tolerance, [=](const Device& device) {
            const Rounding rounding(device, precision, leeway);
            const Tensors inputs = inputs_of(shapes, device);
            const Tensor result = function(inputs);
            const Tensor mix = sample_values(result.shape(), 99, device);
            const auto loss = [&](const Tensors& x) { return sum(function(x) * mix); };
            Tensors results = value_and_grad(loss, inputs).second;
            results.push_back(result);
            return results;
          }};
}

Function times_quantised(BlockType type) {
  return [type](const Tensors& x) {
    return project(x[0], quantize(sample_values({136, 512}, 7, x[0].device()) * 0.01, type));
  };
}

Tensor product(const Tensors& x) { return matmul(x[0], x[1]); }
Tensor convolve(const Tensors& x) { return conv2d(x[0], x[1], {.stride = 2, .padding = 1}); }

Tensor attend(const Tensors& x) { return attention(x[0], x[1], x[2]); }

/// A prompt of all tokens but the last, and then that one, whose result this is.
Function decode(DType cache_type) {
  return [cache_type](const Tensors& x) {
    const Device device = x[0].device();
    const auto last = static_cast<std::int32_t>(x[0].size(1) - 1);
    const std::int64_t width = cache_type == DType::U32 ? ops::ByteHead{64}.words() : 64;
    const Variable cache(zeros({10, 64, 2, x[1].size(2), width}, cache_type, device));
    const auto step = [&](std::int32_t begin, std::int32_t end) {
      const auto part = [&](int i) { return slice(x[i], 1, begin, end); };
      return cached_attention(part(0), part(1), part(2), cache,
                              {tensor(std::vector{begin, end - begin}, {1, 2}, device),
                               reshape(arange(10, DType::I32, device), {1, 10})});
    };
    const Tensor prompt = step(0, last);
    return concatenate({prompt, step(last, last + 1)}, 1);
  };
}

std::vector<Shape> heads(std::int64_t tokens) {
  return {{1, tokens, 4, 64}, {1, tokens, 2, 64}, {1, tokens, 2, 64}};
}

std::vector<DeviceCheck> float_checks() {
  const auto ids = [](const Tensor& beside) { return arange(50, DType::I32, beside.device()) / 3; };
  return {
      both_ways("elementwise", kF32, {{1000}},
                [](const Tensors& x) { return gelu(x[0]) + sin(x[0] * 9) * exp(x[0]); }),
      forward("halves", kF32, {{1000}},
              [](const Tensors& x) { return cast(x[0] * 1e-5, DType::F16); }),
      forward("reduction", kF32, {{30, 5000}}, [](const Tensors& x) { return sum(x[0], {1}); }),
      forward("scan", kF32, {{3, 5000}}, [](const Tensors& x) { return cumulative_sum(x[0], 1); }),
      forward("sort", 0, {{3, 3000}}, [](const Tensors& x) { return sort(x[0], 1).values; }),
      both_ways("norm", kF32, {{20, 768}, {768}},
                [](const Tensors& x) { return rms_norm(x[0], x[1]); }),
      both_ways("embedding", kF32, {{500, 64}},
                [=](const Tensors& x) { return take_rows(x[0], ids(x[0])); }),
      both_ways("cross entropy", kF32, {{50, 3000}},
                [=](const Tensors& x) { return cross_entropy(x[0] * 8, ids(x[0])); }),
      forward(
          "sampling", 0, {{4, 5000}},
          [](const Tensors& x) {
            const Device device = x[0].device();
            const Tensor settings = tensor(std::vector{0.8F, 40.0F, 0.9F, 0.05F}, {1, 4}, device);
            return sample(x[0] * 20, broadcast_to(settings, {4, 4}), arange(4, DType::U32, device));
          }),
      both_ways("gemm", kF32, {{200, 600}, {600, 300}}, product),
      forward("gemv", kF32, {{1, 1024}, {1024, 500}}, product),
      both_ways("quantised gemm", kF32, {{70, 512}}, times_quantised(BlockType::Q4_K)),
      forward("quantised gemv", kF32, {{1, 512}}, times_quantised(BlockType::Q6_K)),
      both_ways("convolution", kF32, {{2, 16, 15, 15}, {24, 16, 3, 3}}, convolve),
      both_ways("attention", kF32, heads(150), attend),
      forward("cached attention", kF16, heads(600), decode(DType::F16)),
      forward("cached attention in q8_0", kCoarse, heads(70), decode(DType::U32)),
  };
}

std::vector<DeviceCheck> tile_checks() {
  std::vector<DeviceCheck> checks;
  for (const auto& [precision, tolerance] :
       {std::pair{Precision::Mixed, kF16}, {Precision::MixedBf16, kCoarse}}) {
    const std::string type = concat(" in ", operand_type(precision));
    checks.push_back(
        both_ways("gemm" + type, tolerance, {{256, 512}, {512, 384}}, product, precision));
    checks.push_back(both_ways("quantised gemm" + type, tolerance, {{70, 512}},
                               times_quantised(BlockType::Q4_K), precision));
    checks.push_back(both_ways("convolution" + type, tolerance, {{2, 16, 15, 15}, {24, 16, 3, 3}},
                               convolve, precision));
    checks.push_back(both_ways("attention" + type, tolerance,
                               {{1, 150, 4, 32}, {1, 150, 2, 32}, {1, 150, 2, 32}}, attend,
                               precision));
  }
  return checks;
}

}  // namespace

Tensor sample_values(const Shape& shape, std::uint32_t seed, const Device& device) {
  std::mt19937 generator(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> values(element_count(shape));
  for (float& value : values) value = uniform(generator);
  return tensor(values, shape, device);
}

std::vector<DeviceCheck> checks_of(gpu::Method method) {
  if (method == gpu::Method::Floats) return float_checks();
  if (method == gpu::Method::Tiles) return tile_checks();
  const ops::Leeway leeway = ops::Leeway::ShortSums;
  std::vector<DeviceCheck> checks;
  for (const BlockType type : {BlockType::Q4_K, BlockType::Q6_K, BlockType::Q8_0}) {
    checks.push_back(both_ways(concat("gemm of ", type), kCoarse, {{70, 512}},
                               times_quantised(type), Precision::F32, leeway));
    if (method != gpu::Method::Bytes) continue;
    checks.push_back(
        forward(concat("gemv of ", type), kF16, {{1, 512}}, times_quantised(type), leeway));
  }
  if (uses_bytes(method)) return checks;
  const auto by_halves = [](const Tensors& x) {
    return matmul(x[0], transpose(cast(x[1], DType::F16)));
  };
  checks.push_back(forward("gemm of f16", 2 * kF16, {{70, 512}, {136, 512}}, by_halves, leeway));
  return checks;
}

}  // namespace weft::cli
