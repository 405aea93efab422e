#include <weft/device.h>

#include "api/open.h"
#include "api/open_devices.h"
#include "api/race.h"
#include "base/environment.h"
#include "base/fail.h"
#include "base/user_cache.h"
#include "cpu/backend.h"
#include "gpu/backend.h"
#include "gpu/drivers/drivers.h"
#include "graph/node.h"
#include "runtime/engine.h"

namespace weft {

using runtime::Engine;

namespace api {
namespace {

std::optional<gpu::Method> method_named(const std::string& name) {
  std::string names;
  for (const gpu::Method method : gpu::kMethods) {
    if (name == name_of(method)) return method;
    names += concat(names.empty() ? "" : ", ", name_of(method));
  }
  require(name.empty(), "WEFT_GPU_METHOD is \"", name, "\"; unset it, or use one of ", names, '.');
  return std::nullopt;
}

/// A browser calls every GPU integrated, and has no CPU backend.
bool competes_with_cpu(const DeviceInfo& gpu) {
  return gpu.kind == DeviceKind::IntegratedGpu && gpu.driver != "browser";
}

std::unique_ptr<runtime::Backend> backend_of(std::unique_ptr<gpu::Driver> driver,
                                             const OpenOptions& options) {
  gpu::BackendOptions backend{
      .capabilities = driver->capabilities(),
      .tuning = gpu::TuningStore::in_folder(cache_folder(options.device.cache_folder)),
      .dump_folder = first_variable({"WEFT_DUMP_SHADERS"}),
      .method = method_named(first_variable({"WEFT_GPU_METHOD"}))};
  if (options.edit_capabilities) options.edit_capabilities(backend.capabilities);
  if (options.edit_backend) options.edit_backend(backend);
  return gpu::make_backend(std::move(driver), backend);
}

/// Null if `name` is "auto" and there is no real GPU.
std::unique_ptr<runtime::Backend> open_gpu(std::string_view name, const OpenOptions& options) {
  const std::string cache = cache_folder(options.device.cache_folder);
  const bool baseline = options.baseline || first_variable({"WEFT_GPU_BASELINE"}) == "1";
  auto driver = gpu::open_driver(name, {.baseline = baseline, .cache_folder = cache});
  return driver ? backend_of(std::move(driver), options) : nullptr;
}

// In a browser the CPU would have one thread, so that build leaves its backend out.
#ifdef __EMSCRIPTEN__
std::optional<DeviceInfo> cpu_info() { return std::nullopt; }
std::unique_ptr<runtime::Backend> open_cpu(int /*threads*/) {
  fail(ErrorKind::Device, "This build cannot compute on the CPU; use the device \"browser\".");
}
#else
std::optional<DeviceInfo> cpu_info() { return cpu::describe_cpu(); }
std::unique_ptr<runtime::Backend> open_cpu(int threads) { return cpu::make_backend(threads); }
#endif

}  // namespace

Device open_device(std::string_view name, const OpenOptions& options) {
  require(options.device.threads >= 0, "A device cannot have ", options.device.threads,
          " threads; 0 takes one per core.");
  auto backend = name == "cpu" ? nullptr : open_gpu(name, options);
  const std::optional<DeviceInfo> cpu = cpu_info();
  if (name == "auto" && backend && cpu && competes_with_cpu(backend->info())) {
    const auto opener = [&](const std::string& id) {
      return [&, id] {
        return open_device(id, {.device = {.cache_folder = options.device.cache_folder}});
      };
    };
    if (!is_faster_than_cpu(backend->info().name + cpu->name, opener(backend->info().id),
                            opener("cpu"), cache_folder(options.device.cache_folder))) {
      backend = nullptr;
    }
  }
  if (!backend) backend = open_cpu(options.device.threads);
  return make_device(std::move(backend), options);
}

Device make_device(std::unique_ptr<gpu::Driver> driver, const OpenOptions& options) {
  return make_device(backend_of(std::move(driver), options), options);
}

Device make_device(std::unique_ptr<runtime::Backend> backend, const OpenOptions& options) {
  return graph::Access::device(std::make_shared<Engine>(
      std::move(backend), runtime::EngineOptions{.memory_budget = options.device.memory_budget,
                                                 .composites_only = options.composites_only,
                                                 .poison = options.poison,
                                                 .on_overflow = options.device.on_overflow}));
}

}  // namespace api

Device Device::open(std::string_view name, const DeviceOptions& options) {
  return api::find_or_open(std::string(name), options,
                           [&] { return api::open_device(name, {.device = options}); });
}

std::vector<DeviceInfo> Device::list() {
  std::vector<DeviceInfo> devices = gpu::list_gpus();
  if (const auto cpu = api::cpu_info()) devices.insert(devices.begin(), *cpu);
  return devices;
}

const DeviceInfo& Device::info() const { return context_->info(); }

DeviceStats Device::stats() const {
  const auto lock = context_->lock();
  return Engine::of(*this).stats();
}

std::uint64_t Device::memory_limit() const { return Engine::of(*this).memory().limit(); }

std::uint64_t Device::overflow_limit() const { return Engine::of(*this).memory().overflow_limit(); }

Precision Device::fastest_precision() const {
  const auto lock = context_->lock();
  return Engine::of(*this).backend().fastest_precision();
}

void Device::synchronize() const {
  const auto lock = context_->lock();
  Engine::of(*this).backend().wait();
}

void Device::start_profile() const {
  const auto lock = context_->lock();
  Engine::of(*this).start_profile();
}

std::vector<KernelProfile> Device::stop_profile() const {
  const auto lock = context_->lock();
  return Engine::of(*this).stop_profile();
}

std::string Device::tuning() const {
  const auto lock = context_->lock();
  return Engine::of(*this).backend().tuning();
}

void Device::pin_tuning(std::string_view choices) const {
  const auto lock = context_->lock();
  Engine::of(*this).pin_tuning(choices);
}

}  // namespace weft
