#include "gpu/drivers/browser/adapters.h"

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "base/javascript.h"
#include "gpu/drivers/browser/device.h"

namespace weft::gpu::browser {
namespace {

/// A limit, a feature or a member of GPUAdapterInfo, by WebGPU's name. 0 if it is absent.
std::uint64_t property(std::string_view name) {
  return static_cast<std::uint64_t>(javascript::call("adapterProperty", name));
}

int least_of(std::string_view one, std::string_view other) {
  return clamp_to_int(static_cast<std::uint32_t>(std::min(property(one), property(other))));
}

/// A pipeline cannot ask for a subgroup size, so only hardware with a single width gets one.
int fixed_subgroup_size() {
  const std::uint64_t size = property("subgroupMinSize");
  const bool is_fixed = property("subgroups") != 0 && size == property("subgroupMaxSize");
  return is_fixed ? static_cast<int>(size) : 0;
}

/// Browsers round timestamps to about 100 µs, longer than most kernels, so none are taken.
Capabilities capabilities() {
  return {.language = Language::Wgsl,
          .buffer_bytes = property("maxBufferSize"),
          .binding_bytes = property("maxStorageBufferBindingSize"),
          .bindings = least_of("maxStorageBuffersPerShaderStage", "maxBindingsPerBindGroup"),
          .grid_extent = static_cast<std::uint32_t>(property("maxComputeWorkgroupsPerDimension")),
          .threads = least_of("maxComputeInvocationsPerWorkgroup", "maxComputeWorkgroupSizeX"),
          .shared_bytes = static_cast<int>(property("maxComputeWorkgroupStorageSize")),
          .subgroup_size = fixed_subgroup_size(),
          .subgroups_directive = true};
}

}  // namespace

std::vector<Adapter> adapters() {
  if (javascript::wait_for("findAdapter") == 0) return {};
  // WebGPU does not tell a discrete GPU from an integrated one.
  const bool is_software = property("isFallbackAdapter") != 0;
  return {{.name = javascript::call_for_bytes("adapterName"),
           .kind = is_software ? DeviceKind::SoftwareGpu : DeviceKind::IntegratedGpu,
           .capabilities = capabilities(),
           .open = open_device}};
}

}  // namespace weft::gpu::browser
