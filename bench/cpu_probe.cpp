// Weft's side of the rows of cpu.py that `weft bench` has no work for. Each checks its result
// against f64 before it times it, and prints one number.
//
//   cpu_probe gemm|chain|bandwidth THREADS WARMUP_SECONDS TIMED_SECONDS
//   cpu_probe check THREADS MODEL

#include <weft/weft.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "base/fail.h"
#include "base/thread_pool.h"
#include "cpu/memory.h"
#include "measure.h"

namespace weft {
namespace {

std::vector<float> random_values(std::int64_t count, std::uint32_t seed) {
  std::mt19937 engine(seed);
  std::uniform_real_distribution<float> draw(-1, 1);
  std::vector<float> values(count);
  for (float& value : values) value = draw(engine);
  return values;
}

void require_close(double actual, double expected, double tolerance) {
  if (std::abs(actual - expected) <= tolerance) return;
  fail(ErrorKind::Numeric, "A result is ", actual, " and should be ", expected, '.');
}

/// Seconds for one product of 1024³.
double gemm(const Device& device, const cli::Durations& durations) {
  constexpr std::int64_t kSize = 1024;
  const std::vector<float> a = random_values(kSize * kSize, 1);
  const std::vector<float> b = random_values(kSize * kSize, 2);
  const Tensors operands{tensor(a, {kSize, kSize}, device), tensor(b, {kSize, kSize}, device)};
  const Compiled multiply = compile([](const Tensors& x) { return Tensors{matmul(x[0], x[1])}; });

  const std::vector<float> c = multiply(operands)[0].to_vector<float>();
  for (std::int64_t i = 0; i < kSize * kSize; i += 341) {
    double sum = 0;
    for (std::int64_t k = 0; k < kSize; ++k) {
      sum += static_cast<double>(a[(i / kSize * kSize) + k]) * b[(k * kSize) + (i % kSize)];
    }
    require_close(c[i], sum, 2e-4);
  }
  return cli::measure(device, [&] { multiply(operands); }, durations).seconds;
}

/// Seconds for ten ops on 2²⁴ values, evaluated as they are written, without `compile`.
double chain(const Device& device, const cli::Durations& durations) {
  constexpr std::int64_t kCount = 1 << 24;
  const std::vector<float> xs = random_values(kCount, 1);
  const std::vector<float> ys = random_values(kCount, 2);
  const Tensor x = tensor(xs, {kCount}, device);
  const Tensor y = tensor(ys, {kCount}, device);
  const auto result = [&] { return sqrt(abs(tanh(x * y + 0.5) * sigmoid(x) - y) + 1) * x; };

  const std::vector<float> z = result().to_vector<float>();
  for (std::int64_t i = 0; i < kCount; i += 4095) {
    const double a = xs[i];
    const double b = ys[i];
    require_close(
        z[i], std::sqrt(std::abs(std::tanh(a * b + 0.5) / (1 + std::exp(-a)) - b) + 1) * a, 1e-5);
  }
  return cli::measure(device, [&] { evaluate({result()}); }, durations).seconds;
}

/// Bytes per second that the threads can read, with the best number of streams for each. One word
/// of each cache line is enough to fetch it.
double bandwidth(const Device& device, int threads, const cli::Durations& durations) {
  constexpr std::int64_t kLineWords = 8;
  const std::int64_t share = ((std::int64_t{1} << 26) / threads) & -1024;
  const cpu::Allocation memory(threads * share * sizeof(std::uint64_t));
  auto* const words = reinterpret_cast<std::uint64_t*>(memory.data());
  std::fill_n(words, threads * share, 1);
  ThreadPool pool(threads);

  const auto read = [&](std::int64_t thread, std::int64_t streams) {
    const std::int64_t length = share / streams;
    std::uint64_t sum = 0;
    for (std::int64_t i = thread * share; i < (thread * share) + length; i += kLineWords) {
      for (std::int64_t stream = 0; stream < streams; ++stream) sum += words[i + (stream * length)];
    }
    require_close(static_cast<double>(sum * kLineWords), static_cast<double>(share), 0);
  };
  double least = HUGE_VAL;
  for (const std::int64_t streams : {1, 2, 4, 8}) {
    const auto work = [&] {
      pool.parallel_for(threads, [&](std::int64_t i) { read(i, streams); });
    };
    least = std::min(
        least, cli::measure(device, work, {durations.warmup / 4, durations.timed / 4}).seconds);
  }
  return static_cast<double>(memory.bytes()) / least;
}

/// The error of a model's logits, as it is stored, relative to those with its weights in f32. One
/// token takes the kernels that decode, and many take those that prefill.
double logit_error(const Device& device, const std::string& file) {
  const LanguageModel stored = LanguageModel::load(file, device);
  const LanguageModel wide = LanguageModel::load(file, device, {.dtype = DType::F32});
  double worst = 0;
  for (const std::int64_t count : {1, 32}) {
    const Tensor ids = reshape(arange(count, DType::I32, device), {1, count});
    const Tensor expected = wide.logits(ids);
    const auto error =
        (sqrt(sum(square(stored.logits(ids) - expected)) / sum(square(expected)))).item<double>();
    require_close(error, 0, 1e-3);
    worst = std::max(worst, error);
  }
  return worst;
}

double run(const std::vector<std::string>& arguments) {
  const std::string& work = arguments.at(0);
  const int threads = std::stoi(arguments.at(1));
  require(threads > 0, "Give at least one thread.");
  const Device device = Device::open("cpu", {.threads = threads});
  if (work == "check") return logit_error(device, arguments.at(2));
  const cli::Durations durations{std::stod(arguments.at(2)), std::stod(arguments.at(3))};
  if (work == "gemm") return gemm(device, durations);
  if (work == "chain") return chain(device, durations);
  require(work == "bandwidth", "There is no work named ", work, "; run bench/cpu.py instead.");
  return bandwidth(device, threads, durations);
}

}  // namespace
}  // namespace weft

int main(int argc, char** argv) try {
  std::cout << weft::run({argv + 1, argv + argc}) << '\n';
} catch (const std::exception& error) {
  std::cerr << "cpu_probe: " << error.what() << '\n';
  return 1;
}
