#include "gpu/drivers/drivers.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/fail.h"
#include "gpu/drivers/browser/adapters.h"
#include "gpu/drivers/queued_driver.h"
#include "gpu/drivers/visibility.h"
#include "gpu/drivers/vulkan/adapters.h"
#include "gpu/drivers/webgpu/adapters.h"

namespace weft::gpu {
namespace {

/// Byte offsets within a buffer then fit a signed 32-bit integer. Some drivers also report far more
/// than they can allocate at once.
constexpr std::uint64_t kMaxBufferBytes = std::uint64_t{1} << 31U;

struct Api {
  std::string_view name;
  std::vector<Adapter> (*adapters)();
};

/// The APIs in this build, the faster first.
std::vector<Api> apis() {
  return {
#ifdef __EMSCRIPTEN__
      {"browser", browser::adapters},
#endif
#ifdef WEFT_VULKAN
      {"vulkan", vulkan::adapters},
#endif
#ifdef WEFT_WEBGPU
      {"webgpu", webgpu::adapters},
#endif
  };
}

struct Gpu {
  std::string_view driver;
  std::size_t index = 0;
  Adapter adapter;
  const WGPUDeviceImpl* host = nullptr;  ///< For a guest.
};

void trim_limits(Capabilities& capabilities) {
  const auto trimmed = [](std::uint64_t bytes, std::uint64_t most) {
    return std::min(bytes, most) / kBindingAlignment * kBindingAlignment;
  };
  capabilities.buffer_bytes = trimmed(capabilities.buffer_bytes, kMaxBufferBytes);
  capabilities.binding_bytes = trimmed(capabilities.binding_bytes, capabilities.buffer_bytes);
}

/// Vulkan demands less than WebGPU's default limits, on which every kernel counts.
bool reaches_baseline(const Capabilities& offered) {
  const Capabilities least;
  return offered.bindings >= least.bindings && offered.threads >= least.threads &&
         offered.shared_bytes >= least.shared_bytes;
}

/// WebGPU does not tell the size of a card's memory, but Vulkan may know the same card.
void borrow_memory_size(Adapter& adapter, const Api& own) {
  for (const Api& api : apis()) {
    if (api.name == own.name) continue;
    for (const Adapter& twin : api.adapters()) {
      if (twin.name != adapter.name) continue;
      // Of several cards with one name, it could be any.
      std::uint64_t& bytes = adapter.capabilities.memory_bytes;
      bytes = std::min(bytes > 0 ? bytes : twin.capabilities.memory_bytes,
                       twin.capabilities.memory_bytes);
    }
  }
}

/// Discrete GPUs, then integrated ones. Software GPUs count only where there is no other.
std::vector<Gpu> gpus_of(const Api& api) {
  std::vector<Adapter> adapters = api.adapters();
  keep_visible(adapters);
  std::vector<Gpu> gpus;
  for (const DeviceKind kind :
       {DeviceKind::DiscreteGpu, DeviceKind::IntegratedGpu, DeviceKind::SoftwareGpu}) {
    if (kind == DeviceKind::SoftwareGpu && !gpus.empty()) break;
    for (Adapter& adapter : adapters) {
      if (adapter.kind != kind) continue;
      trim_limits(adapter.capabilities);
      if (adapter.capabilities.memory_bytes == 0) borrow_memory_size(adapter, api);
      gpus.push_back({api.name, gpus.size(), adapter});
    }
  }
  return gpus;
}

std::string id_of(const Gpu& gpu) {
  return gpu.host ? guest_id(gpu.host) : concat(gpu.driver, ':', gpu.index);
}

DeviceInfo describe(const Gpu& gpu, const Capabilities& capabilities) {
  DeviceInfo info{.id = id_of(gpu),
                  .name = gpu.adapter.name,
                  .driver = std::string(gpu.driver),
                  .kind = gpu.adapter.kind,
                  .pci_address = gpu.adapter.pci_address};
  if (capabilities.f16) info.features.emplace_back("f16");
  if (capabilities.f64) info.features.emplace_back("f64");
  if (capabilities.i64) info.features.emplace_back("i64");
  if (capabilities.subgroup_size > 0) info.features.emplace_back("subgroups");
  if (capabilities.timestamps) info.features.emplace_back("timestamps");
  if (capabilities.byte_dots) info.features.emplace_back("int8-dot");
  for (const auto& [kind, name] : {std::pair{TileKind::F16, "matrix"},
                                   {TileKind::Bf16, "matrix-bf16"},
                                   {TileKind::ShortF16, "matrix-f16-sums"},
                                   {TileKind::Bytes, "matrix-int8"}}) {
    if (tile_shape(capabilities, kind)) info.features.emplace_back(name);
  }

  const auto add_limit = [&](const char* name, std::uint64_t value) {
    if (value > 0) info.limits[name] = value;
  };
  add_limit("buffer_bytes", capabilities.buffer_bytes);
  add_limit("binding_bytes", capabilities.binding_bytes);
  add_limit("bindings", capabilities.bindings);
  add_limit("grid_extent", capabilities.grid_extent);
  add_limit("threads", capabilities.threads);
  add_limit("shared_bytes", capabilities.shared_bytes);
  add_limit("subgroup_size", capabilities.subgroup_size);
  add_limit("memory_bytes", capabilities.memory_bytes);
  add_limit("host_bytes", capabilities.host_bytes);
  add_limit("compute_units", capabilities.compute_units);
  return info;
}

std::unique_ptr<Driver> open_gpu(const Gpu& gpu, const DriverOptions& options) {
  const Capabilities& offered = gpu.adapter.capabilities;
  if (!reaches_baseline(offered)) {
    fail(ErrorKind::Device, gpu.adapter.name,
         " offers less than WebGPU's default limits, which Weft needs; use the device \"cpu\".");
  }
  const Capabilities used = options.baseline ? Capabilities{.language = offered.language,
                                                            .memory_bytes = offered.memory_bytes}
                                             : offered;
  return std::make_unique<QueuedDriver>(describe(gpu, used), used, gpu.adapter.open(options),
                                        gpu.adapter.drops_work_silently || options.always_tallies);
}

std::unique_ptr<Driver> open_fastest(const DriverOptions& options) {
  std::vector<Gpu> integrated;
  for (const Api& api : apis()) {
    for (const Gpu& gpu : gpus_of(api)) {
      if (!reaches_baseline(gpu.adapter.capabilities)) continue;
      if (gpu.adapter.kind == DeviceKind::DiscreteGpu) return open_gpu(gpu, options);
      if (gpu.adapter.kind == DeviceKind::IntegratedGpu) integrated.push_back(gpu);
    }
  }
  return integrated.empty() ? nullptr : open_gpu(integrated.front(), options);
}

std::unique_ptr<Driver> open_named(const Api& api, std::string_view name,
                                   const DriverOptions& options) {
  const std::vector<Gpu> gpus = gpus_of(api);
  if (gpus.empty()) {
    fail(ErrorKind::Device, "The ", api.name,
         " driver finds no GPU; install the GPU's own driver, or use the device \"cpu\".");
  }
  std::string choices;
  for (const Gpu& gpu : gpus) {
    if (name == api.name || name == id_of(gpu)) return open_gpu(gpu, options);
    choices += concat(choices.empty() ? "" : " or ", id_of(gpu), " (", gpu.adapter.name, ")");
  }
  fail(ErrorKind::Device, "There is no device \"", name, "\"; use ", choices, ".");
}

}  // namespace

std::vector<DeviceInfo> list_gpus() {
  const std::scoped_lock lock(opening_mutex());
  std::vector<DeviceInfo> infos;
  for (const Api& api : apis()) {
    for (const Gpu& gpu : gpus_of(api)) infos.push_back(describe(gpu, gpu.adapter.capabilities));
  }
  return infos;
}

std::string guest_id(const WGPUDeviceImpl* device) {
  return concat(kGuestPrefix, reinterpret_cast<std::uintptr_t>(device));
}

std::unique_ptr<Driver> open_guest_driver([[maybe_unused]] WGPUAdapterImpl* adapter,
                                          [[maybe_unused]] WGPUDeviceImpl* device) {
#ifdef WEFT_WEBGPU
  const std::scoped_lock lock(opening_mutex());
  Gpu gpu{"webgpu", 0, webgpu::guest_adapter(adapter, device), device};
  trim_limits(gpu.adapter.capabilities);
  return open_gpu(gpu, {});
#else
  fail(ErrorKind::Unsupported,
       "This build cannot be a guest on a WGPUDevice; build Weft with wgpu-native.");
#endif
}

std::unique_ptr<Driver> open_driver(std::string_view name, const DriverOptions& options) {
  const std::scoped_lock lock(opening_mutex());
  if (name == "auto") return open_fastest(options);
  std::string choices = "auto, cpu";
  for (const Api& api : apis()) {
    if (name.substr(0, name.find(':')) == api.name) return open_named(api, name, options);
    choices += concat(", ", api.name, "[:N]");
  }
  fail(ErrorKind::Device, "There is no device \"", name, "\" in this build; use one of ", choices,
       ".");
}

}  // namespace weft::gpu
