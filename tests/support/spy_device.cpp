#include "support/spy_device.h"

#include <gtest/gtest.h>

#include <set>
#include <utility>

#include "api/open.h"
#include "compiler/formula.h"
#include "cpu/backend.h"
#include "ops/attention.h"
#include "ops/convolution.h"
#include "ops/experts.h"
#include "ops/matmul.h"
#include "ops/packed.h"
#include "ops/rows.h"

namespace weft::test {
namespace {

using compiler::Role;
using compiler::Task;
using compiler::View;
using runtime::Buffer;

std::set<std::int64_t> addresses(const View& view) {
  std::set<std::int64_t> all{view.offset};
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    for (const std::int64_t first : std::set(all)) {
      for (std::int64_t i = 1; i < view.shape[axis]; ++i)
        all.insert(first + i * view.strides[axis]);
    }
  }
  return all;
}

bool share_elements(const View& a, const View& b) {
  if (!compiler::may_overlap(a, b)) return false;
  std::set<std::int64_t> theirs = addresses(b);
  addresses(a).merge(theirs);
  return !theirs.empty();
}

/// A task may overwrite only what it loads for the same element, or what its op says it does.
void expect_no_hazard(const Task& task) {
  const auto overwrite = task.op ? task.op->overwrite() : std::nullopt;
  compiler::for_each_view(task, [&](const View& written, Role write) {
    if (!is_write(write)) return;
    compiler::for_each_view(task, [&](const View& other, Role role) {
      const bool is_in_step = write == Role::Store && role == Role::Load && written == other;
      const bool is_declared = overwrite && &other == &task.inputs[overwrite->input];
      if (&other != &written && !is_in_step && !is_declared) {
        EXPECT_FALSE(share_elements(written, other));
      }
    });
  });
}

struct NullDownload final : runtime::Download {
  void finish(std::span<std::byte> /*bytes*/) override {}
};

class SpyBackend final : public runtime::Backend {
 public:
  SpyBackend(const SpyOptions& options, std::shared_ptr<std::vector<Task>> tasks)
      : options_(options), tasks_(std::move(tasks)) {
    info_.kind = options.kind;
  }

  [[nodiscard]] bool has_kernel(const graph::Op& op,
                                const std::vector<graph::Type>& inputs) const override {
    const bool decodes = op.as<ops::CachedAttention>() && inputs[0].shape[1] == 1;
    const bool is_gpus = decodes || op.as<ops::PackedMatmulGradient>();
    return (is_gpus && !options_.computes) || cpu_->has_kernel(op, inputs);
  }
  [[nodiscard]] bool takes_epilogue(const graph::Op& op) const override {
    if (options_.computes) return cpu_->takes_epilogue(op);
    return op.as<ops::Matmul>() || op.as<ops::Norm>() || op.as<ops::NormGradient>() ||
           op.as<ops::TakeRows>() || op.as<ops::SumRows>() || op.as<ops::PackedMatmul>() ||
           op.as<ops::PackedMatmulGradient>() || op.as<ops::ExpertProduct>() ||
           op.as<ops::Convolution>();
  }
  [[nodiscard]] bool takes_norm(const graph::Type& a, const graph::Type& b) const override {
    return options_.computes ? cpu_->takes_norm(a, b) : a.shape[0] == 1;
  }
  [[nodiscard]] bool takes_prologue(const graph::Type& a, const graph::Type& b) const override {
    return options_.computes ? cpu_->takes_prologue(a, b) : a.shape[0] == 1;
  }
  [[nodiscard]] int max_bindings() const override { return options_.max_bindings; }
  [[nodiscard]] std::uint64_t binding_bytes() const override { return options_.binding_bytes; }

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }
  [[nodiscard]] std::uint64_t memory_bytes() const override { return 0; }
  [[nodiscard]] bool supports(DType dtype) const override { return dtype != DType::F64; }
  [[nodiscard]] Precision fastest_precision() const override { return options_.fastest_precision; }
  [[nodiscard]] DeviceStats stats() const override { return stats_; }

  [[nodiscard]] std::unique_ptr<Buffer> allocate(std::uint64_t bytes) override {
    EXPECT_GT(bytes, 0U);
    ++stats_.objects;
    return options_.computes ? cpu_->allocate(bytes) : std::make_unique<Buffer>();
  }
  void write(Buffer& buffer, std::span<const std::byte> bytes) override {
    if (options_.computes) cpu_->write(buffer, bytes);
  }
  void copy(const Buffer& from, Buffer& to, std::uint64_t bytes) override {
    if (options_.computes) cpu_->copy(from, to, bytes);
  }
  [[nodiscard]] std::unique_ptr<runtime::Download> download(const Buffer& buffer,
                                                            std::uint64_t bytes) override {
    if (options_.computes) return cpu_->download(buffer, bytes);
    return std::make_unique<NullDownload>();
  }

  [[nodiscard]] runtime::Kernels lower(const Task& task, compiler::Slots& slots) override {
    tasks_->push_back(task);
    const auto kernel = std::make_shared<runtime::Kernel>();
    compiler::for_each_view(task, [&](const View& view, Role /*role*/) {
      EXPECT_GT(view.count(), 0);
      kernel->slots.push_back(view.slot);
    });
    if (!task.op) {
      EXPECT_LE(compiler::binding_count(task, *this), max_bindings());
    }
    if (!options_.computes) return {kernel};
    expect_no_hazard(task);
    return cpu_->lower(task, slots);
  }

  [[nodiscard]] std::unique_ptr<runtime::Executable> bind(
      const runtime::Kernels& kernels, std::span<Buffer* const> buffers) override {
    ++stats_.objects;
    for (const auto& kernel : kernels) {
      const std::set<compiler::Slot> slots(kernel->slots.begin(), kernel->slots.end());
      std::set<Buffer*> bound;
      for (const compiler::Slot slot : slots) bound.insert(buffers[slot]);
      EXPECT_EQ(bound.size(), slots.size()) << "two slots of one kernel share a buffer";
    }
    return options_.computes ? cpu_->bind(kernels, buffers)
                             : std::make_unique<runtime::Executable>();
  }
  void run(const runtime::Executable& executable) override {
    options_.before_work();
    if (options_.computes) cpu_->run(executable);
  }
  [[nodiscard]] std::vector<double> run_timed(const runtime::Executable& executable) override {
    return cpu_->run_timed(executable);
  }
  void submit() override { ++stats_.submissions; }
  void wait() override { options_.before_work(); }

 private:
  SpyOptions options_;
  std::shared_ptr<std::vector<Task>> tasks_;
  std::unique_ptr<runtime::Backend> cpu_ = cpu::make_backend(1);
  DeviceInfo info_ = cpu_->info();
  DeviceStats stats_;
};

}  // namespace

SpyDevice::SpyDevice(const SpyOptions& options)
    : tasks_(std::make_shared<std::vector<Task>>()),
      device_(api::make_device(
          std::make_unique<SpyBackend>(options, tasks_),
          {.device = {.memory_budget = options.memory_budget}, .poison = options.computes})) {}

std::vector<Task> SpyDevice::take_tasks() { return std::exchange(*tasks_, {}); }

std::vector<std::string> SpyDevice::take_names() {
  std::vector<std::string> names;
  for (const Task& task : take_tasks()) {
    const std::string name = task.op ? task.op->describe() : "map";
    const bool is_product = name.find("matmul") != std::string::npos;
    const char* prefix = task.norm ? "norm+" : (task.prologue && is_product ? "map+" : "");
    names.push_back(prefix + name.substr(0, name.find_first_of("( ")));
  }
  return names;
}

}  // namespace weft::test
