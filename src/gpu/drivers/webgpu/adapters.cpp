#include "gpu/drivers/webgpu/adapters.h"

#include <algorithm>
#include <cstdlib>

#include "base/platform/memory.h"
#include "gpu/drivers/webgpu/device.h"

namespace weft::gpu::webgpu {
namespace {

constexpr auto kSubgroups = static_cast<WGPUFeatureName>(WGPUNativeFeature_Subgroup);
constexpr auto kHostBuffers =
    static_cast<WGPUFeatureName>(WGPUNativeFeature_MappablePrimaryBuffers);
constexpr auto kI64 = static_cast<WGPUFeatureName>(WGPUNativeFeature_ShaderInt64);
constexpr auto kF64 = static_cast<WGPUFeatureName>(WGPUNativeFeature_ShaderF64);

/// The adapters last as long as the process: unloading a GPU's driver is slow, and some drivers do
/// not survive being loaded again.
std::vector<WGPUAdapter> adapters_of(WGPUInstanceBackend backends) {
  // With no flag at all, wgpu would turn on its default checks and debugging aids.
  const WGPUInstanceExtras extras{
      .chain = {.sType = static_cast<WGPUSType>(WGPUSType_InstanceExtras)},
      .backends = backends,
      .flags = WGPUInstanceFlag_DiscardHalLabels};
  const WGPUInstanceDescriptor descriptor{.nextInChain = &extras.chain};
  const Owned<WGPUInstance, wgpuInstanceRelease> instance(wgpuCreateInstance(&descriptor));
  if (!instance) return {};
  std::vector<WGPUAdapter> found(wgpuInstanceEnumerateAdapters(instance.get(), nullptr, nullptr));
  if (!found.empty()) wgpuInstanceEnumerateAdapters(instance.get(), nullptr, found.data());
  return found;
}

/// Windows offers each GPU through Vulkan and through Direct3D 12. The shader compiler that comes
/// with the second has neither f16 nor subgroups, so it serves only where Vulkan finds nothing.
std::vector<WGPUAdapter> find_adapters() {
  std::vector<WGPUAdapter> found =
      adapters_of(WGPUInstanceBackend_Vulkan | WGPUInstanceBackend_Metal);
  return found.empty() ? adapters_of(WGPUInstanceBackend_DX12) : found;
}

DeviceKind kind_of(WGPUAdapterType type) {
  switch (type) {
    case WGPUAdapterType_DiscreteGPU: return DeviceKind::DiscreteGpu;
    case WGPUAdapterType_CPU: return DeviceKind::SoftwareGpu;
    default: return DeviceKind::IntegratedGpu;
  }
}

/// The narrowest subgroup of a maker's GPUs, or 0. wgpu-native neither tells the size nor lets a
/// pipeline ask for one, and the compilers of AMD and Intel choose per shader.
int least_subgroup_size(std::uint32_t vendor, const std::string& name) {
  if (vendor == kNvidia || vendor == kAmd || name.starts_with("Apple M")) return 32;
  if (vendor == kIntel) return 8;
  // "llvmpipe (LLVM 21.1.8, 256 bits)" runs a lane on each 32 bits of a vector register.
  if (name.starts_with("llvmpipe") && name.ends_with(" bits)")) {
    return static_cast<int>(std::strtol(&name[name.rfind(',') + 1], nullptr, 10) / 32);
  }
  return 0;
}

Capabilities capabilities_of(const std::function<bool(WGPUFeatureName)>& has,
                             const WGPULimits& limits, int subgroup_size) {
  return {.language = Language::Wgsl,
          .buffer_bytes = limits.maxBufferSize,
          .binding_bytes = limits.maxStorageBufferBindingSize,
          .bindings = clamp_to_int(
              std::min(limits.maxStorageBuffersPerShaderStage, limits.maxBindingsPerBindGroup)),
          .grid_extent = limits.maxComputeWorkgroupsPerDimension,
          .threads = clamp_to_int(
              std::min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX)),
          .shared_bytes = clamp_to_int(limits.maxComputeWorkgroupStorageSize),
          .f16 = has(WGPUFeatureName_ShaderF16),
          .byte_dots = true,  // Where the hardware lacks them, wgpu spells them out.
          .i64 = has(kI64),
          .f64 = has(kI64) && has(kF64),
          .timestamps = has(WGPUFeatureName_TimestampQuery),
          .subgroup_size = has(kSubgroups) ? subgroup_size : 0};
}

std::vector<WGPUFeatureName> features_for(const Capabilities& capabilities) {
  std::vector<WGPUFeatureName> features;
  if (capabilities.f16) features.push_back(WGPUFeatureName_ShaderF16);
  if (capabilities.i64) features.push_back(kI64);
  if (capabilities.f64) features.push_back(kF64);
  if (capabilities.timestamps) features.push_back(WGPUFeatureName_TimestampQuery);
  if (capabilities.subgroup_size > 0) features.push_back(kSubgroups);
  if (capabilities.host_bytes > 0) features.push_back(kHostBuffers);
  return features;
}

/// What the adapter offers, or the `host` device that was made from it, unless that is null.
Adapter describe(WGPUAdapter handle, WGPUDevice host) {
  WGPUAdapterInfo info{.adapterType = WGPUAdapterType_Unknown};
  wgpuAdapterGetInfo(handle, &info);
  Adapter adapter{
      .name = text(info.device), .kind = kind_of(info.adapterType), .vendor = info.vendorID};
  const int subgroup_size = least_subgroup_size(info.vendorID, adapter.name);
  const bool is_metal = info.backendType == WGPUBackendType_Metal;
  wgpuAdapterInfoFreeMembers(info);

  WGPULimits limits{};
  host ? wgpuDeviceGetLimits(host, &limits) : wgpuAdapterGetLimits(handle, &limits);
  const auto has = [&](WGPUFeatureName name) {
    return (host ? wgpuDeviceHasFeature(host, name) : wgpuAdapterHasFeature(handle, name)) != 0;
  };
  adapter.capabilities = capabilities_of(has, limits, subgroup_size);
  adapter.capabilities.registers = registers_of(adapter.vendor);
  adapter.capabilities.subgroups_may_be_wider = adapter.vendor == kAmd || adapter.vendor == kIntel;
  if (is_metal) keep_within_metal(adapter.capabilities);
  adapter.drops_work_silently = is_metal;
  // WebGPU tells of no memory. Metal recommends two thirds of the machine's, or a little more.
  const std::uint64_t shared = platform::memory_bytes() / 3 * 2;
  if (adapter.kind != DeviceKind::DiscreteGpu) {
    adapter.capabilities.memory_bytes = shared;
  } else if (has(kHostBuffers)) {
    adapter.capabilities.host_bytes = shared;
  }
  adapter.open = [handle, host, limits,
                  features = features_for(adapter.capabilities)](const DriverOptions& options) {
    if (host) return join_device(host);
    return options.baseline ? open_device(handle, {}, nullptr)
                            : open_device(handle, features, &limits);
  };
  return adapter;
}

}  // namespace

std::vector<Adapter> adapters() {
  static const std::vector<WGPUAdapter> handles = find_adapters();
  std::vector<Adapter> result(handles.size());
  std::ranges::transform(handles, result.begin(),
                         [](WGPUAdapter handle) { return describe(handle, nullptr); });
  return result;
}

Adapter guest_adapter(WGPUAdapter adapter, WGPUDevice device) { return describe(adapter, device); }

}  // namespace weft::gpu::webgpu
