#include "cpu/backend.h"

#include <algorithm>
#include <chrono>

#include "base/platform/memory.h"
#include "base/simd_targets.h"
#include "cpu/lowering.h"
#include "cpu/memory.h"
#include "ops/convolution.h"
#include "ops/experts.h"
#include "ops/matmul.h"
#include "ops/packed.h"

// Highway comes after the choice of targets.
#include <hwy/targets.h>
#include <hwy/timer.h>

namespace weft::cpu {
namespace {

struct Buffer final : runtime::Buffer {
  explicit Buffer(std::uint64_t bytes) : memory(bytes) {}
  Allocation memory;
};

std::byte* data(const runtime::Buffer& buffer) {
  return static_cast<const Buffer&>(buffer).memory.data();
}

struct Executable final : runtime::Executable {
  std::vector<Job> jobs;
};

/// A copy, since later work may change the buffer before the bytes are asked for.
class Download final : public runtime::Download {
 public:
  Download(const std::byte* from, std::uint64_t bytes) : bytes_(from, from + bytes) {}
  void finish(std::span<std::byte> bytes) override {
    std::copy(bytes_.begin(), bytes_.end(), bytes.begin());
  }

 private:
  std::vector<std::byte> bytes_;
};

/// All work is done by the time a call returns.
class Backend final : public runtime::Backend {
 public:
  explicit Backend(int threads) : pool_(threads), info_(describe_cpu()) {
    info_.limits["threads"] = pool_.threads();
  }

  bool has_kernel(const graph::Op& op, const std::vector<graph::Type>& inputs) const override {
    return cpu::has_kernel(op, inputs);
  }
  bool takes_epilogue(const graph::Op& op) const override {
    return op.as<ops::Matmul>() || op.as<ops::PackedMatmul>() || op.as<ops::ExpertProduct>() ||
           op.as<ops::Convolution>();
  }
  bool takes_norm(const graph::Type& /*a*/, const graph::Type& /*b*/) const override {
    return false;
  }
  bool takes_prologue(const graph::Type& /*a*/, const graph::Type& /*b*/) const override {
    return false;
  }
  /// Prefetchers follow only so many streams.
  int max_bindings() const override { return 32; }
  std::uint64_t binding_bytes() const override { return std::uint64_t{1} << 62U; }

  const DeviceInfo& info() const override { return info_; }
  std::uint64_t memory_bytes() const override { return info_.limits.at("memory_bytes"); }
  bool supports(DType /*dtype*/) const override { return true; }
  Precision fastest_precision() const override { return Precision::F32; }
  DeviceStats stats() const override { return {.objects = objects_}; }

  std::unique_ptr<runtime::Buffer> allocate(std::uint64_t bytes) override {
    ++objects_;
    return std::make_unique<Buffer>(bytes);
  }
  void write(runtime::Buffer& buffer, std::span<const std::byte> bytes) override {
    std::copy(bytes.begin(), bytes.end(), data(buffer));
  }
  void copy(const runtime::Buffer& from, runtime::Buffer& to, std::uint64_t bytes) override {
    std::copy_n(data(from), bytes, data(to));
  }
  std::unique_ptr<runtime::Download> download(const runtime::Buffer& buffer,
                                              std::uint64_t bytes) override {
    return std::make_unique<Download>(data(buffer), bytes);
  }

  runtime::Kernels lower(const compiler::Task& task, compiler::Slots& /*slots*/) override {
    return {cpu::lower(task)};
  }

  std::unique_ptr<runtime::Executable> bind(const runtime::Kernels& kernels,
                                            std::span<runtime::Buffer* const> buffers) override {
    ++objects_;
    std::vector<std::byte*> memory;
    memory.reserve(buffers.size());
    for (const auto* buffer : buffers) memory.push_back(buffer ? data(*buffer) : nullptr);
    auto executable = std::make_unique<Executable>();
    for (const auto& lowered : kernels) {
      const auto& kernel = static_cast<const Kernel&>(*lowered);
      executable->jobs.push_back(kernel.bind({kernel.task, memory}));
    }
    return executable;
  }

  void run(const runtime::Executable& executable) override {
    for (const Job& job : static_cast<const Executable&>(executable).jobs) job(pool_);
  }

  std::vector<double> run_timed(const runtime::Executable& executable) override {
    using Clock = std::chrono::steady_clock;
    std::vector<double> seconds;
    for (const Job& job : static_cast<const Executable&>(executable).jobs) {
      const auto start = Clock::now();
      job(pool_);
      seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
    return seconds;
  }

  void submit() override {}
  void wait() override {}

 private:
  ThreadPool pool_;
  DeviceInfo info_;
  std::uint64_t objects_ = 0;
};

std::string processor_name() {
  char name[100] = {};
  return hwy::platform::GetCpuString(name) ? name : "CPU";
}

}  // namespace

std::unique_ptr<runtime::Backend> make_backend(int threads) {
  return std::make_unique<Backend>(threads);
}

DeviceInfo describe_cpu() {
  return {
      .id = "cpu",
      .name = processor_name(),
      .driver = "cpu",
      .kind = DeviceKind::Cpu,
      // The best target comes first.
      .features = {hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()), "f16", "f64"},
      .limits = {{"threads", available_cores()}, {"memory_bytes", platform::memory_bytes()}},
  };
}

}  // namespace weft::cpu
