#include "gpu/backend.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <map>
#include <set>

#include "base/sha256.h"
#include "gpu/kernels/kernels.h"
#include "gpu/prober.h"
#include "gpu/trial.h"
#include "ops/attention.h"

namespace weft::gpu {
namespace {

std::string tuning_name(const BackendOptions& options, const DeviceInfo& info) {
  // Raised whenever kernels gain variants that could beat the choices which users have stored.
  constexpr int kGeneration = 2;
  const std::string device =
      sha256(concat(info.name, options.capabilities.subgroup_size, ' ', kGeneration,
                    options.method ? name_of(*options.method) : ""));
  return concat(info.driver, "-", device.substr(0, 12), ".txt");
}

/// Until its speed is measured, a GPU is taken to be the slowest of its sort.
Capabilities with_assumed_speed(Capabilities device, DeviceKind kind) {
  device.submission_work = kind == DeviceKind::DiscreteGpu ? 0x1p36 : 0x1p32;
  return device;
}

class GpuBackend final : public runtime::Backend {
 public:
  GpuBackend(std::unique_ptr<Driver> driver, const BackendOptions& options)
      : driver_(std::move(driver)),
        is_real_(info().kind != DeviceKind::SoftwareGpu && !options.only_compiles),
        least_tuned_work_(options.least_tuned_work.value_or(
            is_real_ ? 0x1p28 : std::numeric_limits<double>::max())),
        method_(options.method),
        only_compiles_(options.only_compiles),
        linker_(*driver_, options.dump_folder),
        pacer_(*driver_),
        prober_(
            *driver_, linker_,
            is_real_ ? with_assumed_speed(options.capabilities, info().kind) : options.capabilities,
            options.only_compiles),
        tuner_(options.tuning, tuning_name(options, info())) {}

  [[nodiscard]] bool has_kernel(const graph::Op& op,
                                const std::vector<graph::Type>& inputs) const override {
    return gpu::has_kernel(op, inputs, device());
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
  [[nodiscard]] int max_bindings() const override { return device().bindings; }
  [[nodiscard]] std::uint64_t binding_bytes() const override { return page_bytes(device()); }

  [[nodiscard]] const DeviceInfo& info() const override { return driver_->info(); }
  [[nodiscard]] std::uint64_t memory_bytes() const override {
    // The margin is for the driver's own needs, and for gaps between buffers.
    constexpr std::uint64_t kMostMargin = 512U << 20U;
    return device().memory_bytes - std::min(device().memory_bytes / 16, kMostMargin);
  }
  [[nodiscard]] std::uint64_t overflow_bytes() const override { return device().host_bytes; }
  [[nodiscard]] bool supports(DType dtype) const override {
    return (dtype != DType::F64 || device().f64) && (dtype != DType::I64 || device().i64);
  }
  [[nodiscard]] Precision fastest_precision() const override {
    return tile_shape(device()) ? Precision::Mixed : Precision::F32;
  }
  [[nodiscard]] DeviceStats stats() const override { return driver_->stats(); }

  [[nodiscard]] std::unique_ptr<runtime::Buffer> allocate(std::uint64_t bytes) override {
    return std::make_unique<PagedBuffer>(*driver_, bytes, page_bytes(device()));
  }
  [[nodiscard]] std::unique_ptr<runtime::Buffer> allocate_overflow(std::uint64_t bytes) override {
    return std::make_unique<PagedBuffer>(*driver_, bytes, page_bytes(device()),
                                         device().host_bytes > 0);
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
    prober_.confirm_arithmetic();
    compiler::Slots trial_slots = slots;
    double work = 0;
    for_each_choice(tasks, trial_slots,
                    [&](const Choice& choice, const Task&) { work += choice.work; });
    if (is_real_ && work > device().submission_work) prober_.measure_speed();

    // The first round settles which methods are hopeless, so that the second need not compile them.
    for (const bool is_first : {true, false}) {
      while (!confirm_methods(tasks, trial_slots)) {
      }
      tune(collect_trials(tasks, trial_slots, is_first), trial_slots, room);
    }
    tuner_.save();
    for_each_choice(tasks, trial_slots,
                    [&](const Choice& choice, const Task&) { tuner_.commit(choice); });
  }

  [[nodiscard]] runtime::Kernels lower(const Task& task, compiler::Slots& slots) override {
    std::optional<Choice> own;
    Lowering lowering(device(), tile_layout_for(task), slots, [&](const Choice& choice) {
      return &tuner_.pick(own.emplace(narrowed(choice)));
    });
    gpu::lower(lowering, task);
    return lowering.take_kernels();
  }

  [[nodiscard]] std::unique_ptr<runtime::Executable> bind(
      const runtime::Kernels& kernels, std::span<runtime::Buffer* const> buffers) override {
    return linker_.link(kernels, buffers, device());
  }
  void run(const runtime::Executable& executable) override {
    pacer_.run(static_cast<const Recordings&>(executable));
  }
  [[nodiscard]] std::vector<double> run_timed(const runtime::Executable& executable) override {
    return static_cast<const Recordings&>(executable).run_timed(*driver_);
  }
  void submit() override { driver_->submit(); }
  void wait() override { driver_->wait(); }

  [[nodiscard]] std::string tuning() const override { return tuner_.choices_in_use(); }
  void pin_tuning(std::string_view choices) override { tuner_.pin(choices); }

  [[nodiscard]] Driver& driver() const { return *driver_; }

 private:
  [[nodiscard]] const Capabilities& device() const { return prober_.device(); }

  static const PagedBuffer& paged(const runtime::Buffer& buffer) {
    return static_cast<const PagedBuffer&>(buffer);
  }

  /// Only the variants of `BackendOptions::method`, if there are any.
  [[nodiscard]] Choice narrowed(Choice choice) const {
    if (std::ranges::count(choice.variants, method_, &Variant::method) > 0) {
      std::erase_if(choice.variants,
                    [&](const Variant& variant) { return variant.method != method_; });
    }
    return choice;
  }

  [[nodiscard]] bool is_worth_timing(const Choice& choice) const {
    return choice.work >= least_tuned_work_ && tuner_.is_open(choice);
  }

  void for_each_choice(const std::vector<Task>& tasks, compiler::Slots& slots,
                       const std::function<void(const Choice&, const Task&)>& action) {
    for (const Task& task : tasks) {
      if (!has_choices(task)) continue;
      Lowering lowering(device(), tile_layout_for(task), slots, [&](const Choice& choice) {
        action(narrowed(choice), task);
        return nullptr;
      });
      lowering.skip_kernels();
      gpu::lower(lowering, task);
    }
  }

  /// Probes the methods that the tasks may come to use. After a failure the choices are others.
  bool confirm_methods(const std::vector<Task>& tasks, compiler::Slots& slots) {
    std::set<std::pair<Method, DType>> used;
    for_each_choice(tasks, slots, [&](const Choice& choice, const Task& task) {
      for (const Variant* variant : is_worth_timing(choice) ? tuner_.contenders(choice)
                                                            : std::vector{&tuner_.pick(choice)}) {
        used.emplace(variant->method, task.inputs[0].dtype);
      }
    });
    return std::ranges::all_of(
        used, [&](const auto& use) { return prober_.confirm(use.first, use.second); });
  }

  /// All that is worth timing. In the first round, a kind of problem whose methods have never been
  /// compared sends only its largest.
  std::vector<Trial> collect_trials(const std::vector<Task>& tasks, compiler::Slots& slots,
                                    bool is_first_round) {
    std::map<std::string, std::pair<double, std::string>> largest;
    for_each_choice(tasks, slots, [&](const Choice& choice, const Task&) {
      if (!is_first_round || !is_worth_timing(choice) || tuner_.knows(choice.kind)) return;
      largest[choice.kind] = std::max(largest[choice.kind], {choice.work, choice.problem});
    });
    std::vector<Trial> trials;
    std::set<std::string> seen;
    for_each_choice(tasks, slots, [&](const Choice& choice, const Task& task) {
      const auto found = largest.find(choice.kind);
      const bool waits = found != largest.end() && found->second.second != choice.problem;
      if (waits || !is_worth_timing(choice) || !seen.insert(choice.problem).second) return;
      trials.emplace_back(choice, tuner_.contenders(choice), device(), tile_layout_for(task),
                          slots);
    });
    return trials;
  }

  void tune(std::vector<Trial> trials, const compiler::Slots& slots, std::uint64_t room) {
    // Without room to time them, the best guesses will do.
    std::erase_if(trials, [&](const Trial& trial) {
      return Workbench::bytes(slots, trial.kernels()) > room;
    });
    runtime::Kernels all;
    for (const Trial& trial : trials) std::ranges::copy(trial.kernels(), std::back_inserter(all));
    linker_.compile(all);
    if (only_compiles_) return;
    try {
      bool is_idle = true;
      for (const Trial& trial : trials) {
        tuner_.decide(trial.problem(), trial.kind(),
                      trial.time(*driver_, linker_, device(), slots, room, is_idle));
        is_idle = is_idle && !trial.streams();
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::OutOfMemory) throw;
    }
  }

  /// The layout of the matrix tiles that an attention over halves would use.
  std::optional<TileLayout> tile_layout_for(const Task& task) {
    if (!attends(task) || !is_half(task.inputs[0].dtype)) return std::nullopt;
    return prober_.tile_layout(task.inputs[0].dtype);
  }

  std::unique_ptr<Driver> driver_;
  bool is_real_;  ///< Whether its speed means anything, and a watchdog may guard it.
  double least_tuned_work_;
  std::optional<Method> method_;
  bool only_compiles_;
  Linker linker_;
  Pacer pacer_;
  Prober prober_;
  Tuner tuner_;
};

}  // namespace

std::unique_ptr<runtime::Backend> make_backend(std::unique_ptr<Driver> driver,
                                               const BackendOptions& options) {
  return std::make_unique<GpuBackend>(std::move(driver), options);
}

std::unique_ptr<runtime::Buffer> borrow_buffer(runtime::Backend& backend, WGPUBufferImpl* buffer,
                                               std::uint64_t bytes) {
  return PagedBuffer::borrow(static_cast<GpuBackend&>(backend).driver(), buffer, bytes,
                             backend.binding_bytes());
}

WGPUBufferImpl* lend_buffer(const runtime::Buffer& buffer) {
  return static_cast<const PagedBuffer&>(buffer).lend();
}

}  // namespace weft::gpu
