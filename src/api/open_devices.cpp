#include "api/open_devices.h"

#include <weft/error.h>

#include <map>
#include <mutex>
#include <optional>
#include <tuple>

#include "graph/node.h"

namespace weft::api {
namespace {

bool works(const Device& device) {
  try {
    device.synchronize();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Device find_or_open(const std::string& name, const DeviceOptions& options,
                    const std::function<Device()>& open) {
  if (options.on_overflow) return open();  // Two callbacks cannot be compared.
  using Key = std::tuple<std::string, int, std::uint64_t, std::string>;
  static std::mutex mutex;
  static std::map<Key, std::weak_ptr<graph::Context>> known;

  const auto key = [&](const std::string& own) {
    return Key{own, options.threads, options.memory_budget, options.cache_folder};
  };
  const auto find = [&](const std::string& own) -> std::optional<Device> {
    const std::shared_ptr<graph::Context> context = known[key(own)].lock();
    if (!context || !works(graph::Access::device(context))) return std::nullopt;
    return graph::Access::device(context);
  };
  const std::scoped_lock lock(mutex);
  std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  if (const std::optional<Device> same = find(name)) return *same;
  const Device fresh = open();
  const Device device = find(fresh.info().id).value_or(fresh);
  known[key(name)] = known[key(device.info().id)] = graph::Access::context(device);
  return device;
}

}  // namespace weft::api
