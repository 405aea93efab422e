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

std::uint32_t vendor_named(std::string_view name) {
  if (name == "nvidia") return kNvidia;
  if (name == "amd") return kAmd;
  return name == "intel" ? kIntel : 0;
}

std::vector<MatrixShape> matrix_shapes() {
  const std::string bytes = javascript::call_for_bytes("matrixShapes");
  std::vector<MatrixShape> shapes;
  for (std::size_t i = 0; i < bytes.size(); i += 3)
    shapes.push_back({bytes[i], bytes[i + 1], bytes[i + 2]});
  return shapes;
}

/// Browsers round timestamps to about 100 µs, longer than most kernels, so none are taken.
Capabilities capabilities() {
  const bool has_subgroups = property("subgroups") != 0;
  Capabilities device{
      .language = Language::Wgsl,
      .buffer_bytes = property("maxBufferSize"),
      .binding_bytes = property("maxStorageBufferBindingSize"),
      .bindings = least_of("maxStorageBuffersPerShaderStage", "maxBindingsPerBindGroup"),
      .grid_extent = static_cast<std::uint32_t>(property("maxComputeWorkgroupsPerDimension")),
      .threads = least_of("maxComputeInvocationsPerWorkgroup", "maxComputeWorkgroupSizeX"),
      .shared_bytes = static_cast<int>(property("maxComputeWorkgroupStorageSize")),
      .registers = registers_of(vendor_named(javascript::call_for_bytes("adapterVendor"))),
      .f16 = property("shader-f16") != 0,
      .byte_dots = property("packed_4x8_integer_dot_product") != 0,
      .subgroup_size = has_subgroups ? static_cast<int>(property("subgroupMinSize")) : 0,
      .subgroups_may_be_wider = property("subgroupMinSize") != property("subgroupMaxSize"),
      .subgroups_directive = true,
      .matrix_shapes = matrix_shapes(),
      .memory_bytes = static_cast<std::uint64_t>(javascript::call("memoryBytes"))};
  if (javascript::call("isOnMetal") != 0) keep_within_metal(device);
  return device;
}

}  // namespace

std::vector<Adapter> adapters() {
  if (javascript::wait_for("findAdapter") == 0) return {};
  // WebGPU does not tell a discrete GPU from an integrated one.
  const bool is_software = property("isFallbackAdapter") != 0;
  return {{.name = javascript::call_for_bytes("adapterName"),
           .kind = is_software ? DeviceKind::SoftwareGpu : DeviceKind::IntegratedGpu,
           .capabilities = capabilities(),
           .open = open_device,
           .drops_work_silently = true}};
}

}  // namespace weft::gpu::browser
