#include "gpu/backend.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <set>

#include "base/sha256.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/probe.h"
#include "gpu/linker.h"
#include "gpu/paged_buffer.h"
#include "gpu/tuner.h"
#include "ops/attention.h"

namespace weft::gpu {
namespace {

std::string tuning_file(const BackendOptions& options, const DeviceInfo& info) {
  if (options.cache_folder.empty()) return {};
  const std::string device = sha256(concat(info.name, options.capabilities.subgroup_size));
  return concat(options.cache_folder, "/tuning/", info.driver, "-", device.substr(0, 12), ".txt");
}

class GpuBackend final : public runtime::Backend {
 public:
  GpuBackend(std::unique_ptr<Driver> driver, const BackendOptions& options)
      : driver_(std::move(driver)),
        device_(options.capabilities),
        least_tuned_flops_(options.least_tuned_flops.value_or(
            info().kind == DeviceKind::SoftwareGpu ? std::numeric_limits<double>::max() : 0x1p28)),
        linker_(*driver_, options.dump_folder),
        tuner_(tuning_file(options, info())) {}

  [[nodiscard]] bool has_kernel(const graph::Op& op,
                                const std::vector<graph::Type>& inputs) const override {
    return gpu::has_kernel(op, inputs);
  }
  [[nodiscard]] bool takes_epilogue(const graph::Op& op) const override {
    return gpu::takes_epilogue(op);
  }
  [[nodiscard]] bool takes_norm(const graph::Type& a, const graph::Type& b) const override {
    return takes_prologue(a, b) && a.shape[1] <= kWidestNorm;
  }
  [[nodiscard]] bool takes_prologue(const graph::Type& a, const graph::Type& /*b*/) const override {
    return a.shape.size() == 2 && a.shape[0] <= kMostGemvRows;
  }
  [[nodiscard]] int max_bindings() const override { return device_.bindings; }
  [[nodiscard]] std::uint64_t binding_bytes() const override { return page_bytes(device_); }

  [[nodiscard]] const DeviceInfo& info() const override { return driver_->info(); }
  [[nodiscard]] std::uint64_t memory_bytes() const override { return device_.memory_bytes; }
  [[nodiscard]] bool supports(DType dtype) const override {
    return (dtype != DType::F64 || device_.f64) && (dtype != DType::I64 || device_.i64);
  }
  [[nodiscard]] Precision fastest_precision() const override {
    return tile_shape(device_) ? Precision::Mixed : Precision::F32;
  }
  [[nodiscard]] DeviceStats stats() const override { return driver_->stats(); }

  [[nodiscard]] std::unique_ptr<runtime::Buffer> allocate(std::uint64_t bytes) override {
    return std::make_unique<PagedBuffer>(*driver_, bytes, page_bytes(device_));
  }
  void write(runtime::Buffer& buffer, std::span<const std::byte> bytes) override {
    paged(buffer).write(bytes);
  }
  void copy(const runtime::Buffer& from, runtime::Buffer& to, std::uint64_t bytes) override {
    paged(from).copy_to(paged(to), bytes);
  }
  [[nodiscard]] std::unique_ptr<runtime::Download> download(const runtime::Buffer& buffer,
                                                            std::uint64_t bytes) override {
    return paged(buffer).download(bytes);
  }

  void prepare(const std::vector<Task>& tasks, const compiler::Slots& slots,
               std::uint64_t room) override {
    probe_arithmetic_once();
    compiler::Slots trial_slots = slots;
    std::vector<Trial> trials = collect_trials(tasks, trial_slots);
    std::erase_if(trials, [&](const Trial& trial) { return trial.bytes(trial_slots) > room; });
    runtime::Kernels all;
    for (const Trial& trial : trials) {
      for (const runtime::Kernels& own : trial.kernels)
        all.insert(all.end(), own.begin(), own.end());
    }
    linker_.compile(all);
    try {
      for (const Trial& trial : trials) tuner_.decide(trial.problem, time(trial, trial_slots));
    } catch (const Error& error) {
      // Without room to time them, the best guesses will do.
      if (error.kind() != ErrorKind::OutOfMemory) throw;
    }
    tuner_.save();
    for_each_choice(tasks, trial_slots,
                    [&](const Choice& choice, const auto& /*layout*/) { tuner_.commit(choice); });
  }

  [[nodiscard]] runtime::Kernels lower(const Task& task, compiler::Slots& slots) override {
    Lowering lowering(device_, tile_layout_for(task), slots,
                      [&](const Choice& choice) { return &tuner_.pick(choice); });
    gpu::lower(lowering, task);
    return lowering.take_kernels();
  }

  [[nodiscard]] std::unique_ptr<runtime::Executable> bind(
      const runtime::Kernels& kernels, std::span<runtime::Buffer* const> buffers) override {
    return linker_.link(kernels, buffers);
  }
  void run(const runtime::Executable& executable) override {
    static_cast<const Recordings&>(executable).run(*driver_);
  }
  [[nodiscard]] std::vector<double> run_timed(const runtime::Executable& executable) override {
    return static_cast<const Recordings&>(executable).run_timed(*driver_);
  }
  void submit() override { driver_->submit(); }
  void wait() override { driver_->wait(); }

  [[nodiscard]] std::string tuning() const override { return tuner_.choices_in_use(); }
  void pin_tuning(std::string_view choices) override { tuner_.pin(choices); }

 private:
  /// The variants of one problem, each lowered.
  struct Trial {
    std::string problem;
    std::vector<Tuner::Timing> timings;
    std::vector<runtime::Kernels> kernels;

    [[nodiscard]] std::set<compiler::Slot> used_slots() const {
      std::set<compiler::Slot> used;
      for (const runtime::Kernels& own : kernels) {
        for (const auto& kernel : own) used.insert(kernel->slots.begin(), kernel->slots.end());
      }
      return used;
    }

    [[nodiscard]] std::uint64_t bytes(const compiler::Slots& slots) const {
      std::uint64_t total = 0;
      for (const compiler::Slot slot : used_slots()) total += slots.bytes(slot);
      return total;
    }
  };

  static const PagedBuffer& paged(const runtime::Buffer& buffer) {
    return static_cast<const PagedBuffer&>(buffer);
  }

  void for_each_choice(
      const std::vector<Task>& tasks, compiler::Slots& slots,
      const std::function<void(const Choice&, const std::optional<TileLayout>&)>& action) {
    for (const Task& task : tasks) {
      if (!has_choices(task)) continue;
      const std::optional<TileLayout> layout = tile_layout_for(task);
      Lowering lowering(device_, layout, slots, [&](const Choice& choice) {
        action(choice, layout);
        return nullptr;
      });
      gpu::lower(lowering, task);
    }
  }

  std::vector<Trial> collect_trials(const std::vector<Task>& tasks, compiler::Slots& slots) {
    std::vector<Trial> trials;
    std::set<std::string> seen;
    for_each_choice(tasks, slots, [&](const Choice& choice, const auto& layout) {
      if (choice.flops < least_tuned_flops_ || !tuner_.is_open(choice)) return;
      if (!seen.insert(choice.problem).second) return;
      Trial& trial = trials.emplace_back(choice.problem);
      for (const Variant& variant : choice.variants) {
        Lowering own(device_, layout, slots, {});
        variant.lower(own);
        trial.timings.push_back({variant.name, std::numeric_limits<double>::max()});
        trial.kernels.push_back(own.take_kernels());
      }
    });
    return trials;
  }

  /// The variants take turns, so that a card that is still raising its clocks favours none.
  std::vector<Tuner::Timing> time(const Trial& trial, const compiler::Slots& slots) {
    constexpr int kRounds = 4;
    constexpr double kEnoughSeconds = 0.25;
    std::vector<std::unique_ptr<runtime::Buffer>> owned;
    std::vector<runtime::Buffer*> buffers(slots.count());
    for (const compiler::Slot slot : trial.used_slots()) {
      buffers[slot] = owned.emplace_back(allocate(slots.bytes(slot))).get();
    }
    std::vector<std::unique_ptr<Recordings>> recordings;
    recordings.reserve(trial.kernels.size());
    for (const runtime::Kernels& kernels : trial.kernels) {
      recordings.push_back(linker_.link(kernels, buffers));
    }

    std::vector<Tuner::Timing> timings = trial.timings;
    double spent = 0;
    for (int round = 0; round < kRounds && (round < 2 || spent < kEnoughSeconds); ++round) {
      for (std::size_t i = 0; i < recordings.size(); ++i) {
        const std::vector<double> parts = recordings[i]->run_timed(*driver_);
        const double seconds = std::accumulate(parts.begin(), parts.end(), 0.0);
        // A clock that wraps around or stands still gives 0, which would win for good.
        const bool is_measured = std::ranges::count(parts, 0.0) == 0;
        if (is_measured) timings[i].seconds = std::min(timings[i].seconds, seconds);
        spent += seconds;
      }
    }
    return timings;
  }

  /// Runs a kernel that fills an f32 tensor, and returns that.
  std::vector<float> probe(const std::string& name, const Shape& shape,
                           const std::function<void(Kernel&, const View&)>& kernel) {
    compiler::Slots slots;
    const View found = slots.add(DType::F32, shape);
    Lowering lowering(device_, std::nullopt, slots, {});
    lowering.add(name, 0, [&](Kernel& k) { kernel(k, found); });
    PagedBuffer buffer(*driver_, slots.bytes(found.slot), page_bytes(device_));
    const std::array<runtime::Buffer*, 1> buffers{&buffer};
    linker_.link(lowering.take_kernels(), buffers)->run(*driver_);

    std::vector<float> values(found.count());
    buffer.download(slots.bytes(found.slot))->finish(std::as_writable_bytes(std::span(values)));
    return values;
  }

  /// Not on opening, so that a model can load while the shader compiler starts.
  void probe_arithmetic_once() {
    if (knows_arithmetic_) return;
    device_ = confirmed(device_, probe("probe arithmetic", {2, kProbeThreads}, probe_arithmetic));
    knows_arithmetic_ = true;
  }

  /// The layout of the matrix tiles that an attention over halves would use, found on first use.
  std::optional<TileLayout> tile_layout_for(const Task& task) {
    const bool attends =
        task.op && (task.op->as<ops::Attention>() || task.op->as<ops::AttentionGradient>() ||
                    task.op->as<ops::CachedAttention>());
    if (!attends || !is_half(task.inputs[0].dtype)) return std::nullopt;
    probe_arithmetic_once();
    const std::optional<MatrixShape> shape = tile_shape(device_);
    if (!shape) return std::nullopt;
    const DType half = tile_type(device_, task.inputs[0].dtype);
    if (!tile_layouts_.contains(half)) {
      const auto kernel = [half](Kernel& k, const View& found) { probe_tiles(k, found, half); };
      tile_layouts_[half] = read_probe(probe("probe tiles", probe_shape(device_), kernel),
                                       device_.subgroup_size, shape->m);
    }
    return tile_layouts_[half];
  }

  std::unique_ptr<Driver> driver_;
  Capabilities device_;
  double least_tuned_flops_;
  Linker linker_;
  Tuner tuner_;
  bool knows_arithmetic_ = false;
  std::map<DType, std::optional<TileLayout>> tile_layouts_;
};

}  // namespace

std::unique_ptr<runtime::Backend> make_backend(std::unique_ptr<Driver> driver,
                                               const BackendOptions& options) {
  return std::make_unique<GpuBackend>(std::move(driver), options);
}

}  // namespace weft::gpu
