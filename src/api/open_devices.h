#pragma once

#include <weft/device.h>

#include <functional>
#include <string>

namespace weft::api {

/// The device that is open under this name with these options, or else the one that `open` gives.
/// Two names, such as "auto" and "vulkan:0", that turn out to be one device share it too. A device
/// that has failed is opened anew.
[[nodiscard]] Device find_or_open(const std::string& name, const DeviceOptions& options,
                                  const std::function<Device()>& open);

}  // namespace weft::api
