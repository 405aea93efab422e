#include "gpu/drivers/vulkan/pipeline_cache.h"

#include "base/fail.h"
#include "base/file.h"

namespace weft::gpu::vulkan {
namespace {

constexpr std::chrono::seconds kSettlingTime{2};
/// Vulkan never evicts. A larger file would slow every start, so the cache then begins afresh.
constexpr std::size_t kMaxFileBytes = 64U << 20U;

std::uint64_t checksum(std::string_view bytes) { return std::hash<std::string_view>{}(bytes); }

std::string identity(const Context& context) {
  const VkPhysicalDeviceProperties& gpu = context.physical().properties();
  const std::string_view uuid = text_of(std::as_bytes(std::span(gpu.pipelineCacheUUID)));
  return concat(gpu.vendorID, '-', gpu.deviceID, '-', gpu.driverVersion, '-', checksum(uuid));
}

Path file_path(const Context& context, const std::string& folder) {
  return Path(folder) / concat("vulkan-", identity(context), ".pipelines");
}

/// The line before the data. Drivers trust their data, and some crash if it is damaged.
std::string seal(const Context& context, std::string_view data) {
  return concat("weft pipelines ", identity(context), ' ', data.size(), ' ', checksum(data), '\n');
}

std::string load(const Context& context, const std::string& folder) {
  if (folder.empty()) return {};
  const Path path = file_path(context, folder);
  if (!is_file(path)) return {};
  try {
    const MappedFile file(path);
    const std::string_view contents = text_of(file.bytes());
    if (contents.size() > kMaxFileBytes) return {};
    const std::string_view first_line = contents.substr(0, contents.find('\n') + 1);
    const std::string_view data = contents.substr(first_line.size());
    return first_line == seal(context, data) ? std::string(data) : std::string();
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

PipelineCache::PipelineCache(const Context& context, const std::string& folder)
    : context_(&context), folder_(folder) {
  const std::string data = load(context, folder);
  const VkPipelineCacheCreateInfo info{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                       .initialDataSize = data.size(),
                                       .pInitialData = data.empty() ? nullptr : data.data()};
  cache_ = context.create(context.vk().vkCreatePipelineCache, context.vk().vkDestroyPipelineCache,
                          info, "create a pipeline cache");
  saved_bytes_ = data.size();
}

void PipelineCache::save_if_settled() {
  if (last_compilation_.load() < Clock::now() - kSettlingTime) save();
}

void PipelineCache::save() noexcept {
  if (last_compilation_.exchange(kNone) == kNone || folder_.empty()) return;
  const auto get = [&](std::size_t* size, void* data) {
    return context_->vk().vkGetPipelineCacheData(context_->device(), handle(), size, data);
  };
  std::size_t size = 0;
  if (get(&size, nullptr) != VK_SUCCESS || size <= saved_bytes_) return;
  try {
    std::string data(size, '\0');
    if (get(&size, data.data()) != VK_SUCCESS) return;
    data.resize(size);
    create_folder(folder_);
    write_file(file_path(*context_, folder_), seal(*context_, data) + data);
    saved_bytes_ = size;
  } catch (const std::exception&) {
    return;  // The next run compiles again.
  }
}

}  // namespace weft::gpu::vulkan
