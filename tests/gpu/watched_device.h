#pragma once

#include <weft/device.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "gpu/backend.h"

namespace weft::test {

struct WatchOptions {
  std::function<void(gpu::BackendOptions&)> edit_backend = [](gpu::BackendOptions&) {};
  /// The GPU writes nothing in the shaders whose names have this, as a faulty one might.
  std::string broken{};
};

/// A GPU whose driver notes the shaders that it runs.
class WatchedDevice {
 public:
  using Names = std::vector<std::string>;

  explicit WatchedDevice(const std::string& driver, const WatchOptions& options = {});

  [[nodiscard]] const Device& device() const { return device_; }
  /// For each submission since the last call, the names of its shaders that have `part`. One that
  /// has none is left out.
  std::vector<Names> take_submissions(const std::string& part);

 private:
  std::shared_ptr<std::vector<Names>> submissions_ = std::make_shared<std::vector<Names>>();
  Device device_;
};

}  // namespace weft::test
