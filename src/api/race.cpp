#include "api/race.h"

#include <weft/ops.h>
#include <weft/transforms.h>

#include <algorithm>
#include <chrono>
#include <fstream>

#include "base/fail.h"
#include "base/file.h"
#include "base/sha256.h"

namespace weft::api {
namespace {

/// The best of the products that fit in a quarter of a second, which lets clocks rise.
double flops_per_second(const Device& device) {
  using Clock = std::chrono::steady_clock;
  constexpr std::int64_t kSide = 768;
  constexpr int kAtOnce = 2;
  const Tensor x = full({kSide, kSide}, 0.5, DType::F32, device);
  evaluate({x});
  const Compiled product = compile([](const Tensors& in) { return Tensors{matmul(in[0], in[0])}; });
  const auto time = [&] {
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < kAtOnce; ++i) product({x});
    device.synchronize();
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  double best = time();  // This one also compiles.
  for (double spent = 0; spent < 0.25;) {
    const double seconds = time();
    best = std::min(best, seconds);
    spent += seconds;
  }
  return kAtOnce * 2.0 * kSide * kSide * kSide / best;
}

}  // namespace

bool is_faster_than_cpu(const std::string& both_names, const std::function<Device()>& open_gpu,
                        const std::function<Device()>& open_cpu, const std::string& cache_folder) {
  const std::string pair = sha256(both_names).substr(0, 12);
  const Path file = Path(cache_folder) / "tuning" / concat("gpu-and-cpu-", pair, ".txt");
  double gpu = 0;
  double cpu = 0;
  if (!cache_folder.empty() && std::ifstream(file) >> gpu >> cpu) return gpu > cpu;

  gpu = flops_per_second(open_gpu());
  cpu = flops_per_second(open_cpu());
  if (!cache_folder.empty()) {
    // A cache that cannot be written costs time, and is no error.
    std::error_code ignored;
    std::filesystem::create_directories(file.parent_path(), ignored);
    std::ofstream(file) << gpu << ' ' << cpu << " operations a second, of the GPU and the CPU\n";
  }
  return gpu > cpu;
}

}  // namespace weft::api
