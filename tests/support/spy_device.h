#pragma once

#include <weft/device.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "compiler/task.h"

namespace weft::test {

struct SpyOptions {
  /// If not, it is a null device: it holds no memory and runs nothing, so any size is cheap. It
  /// then also takes the epilogues and the prologues that a GPU does.
  bool computes = true;
  int max_bindings = 16;
  std::uint64_t binding_bytes = std::uint64_t{1} << 31U;
  std::uint64_t memory_budget = 0;
  DeviceKind kind = DeviceKind::Cpu;
  Precision fastest_precision = Precision::F32;
  /// Called before each run and each wait. It may block, or throw as a lost device does.
  std::function<void()> before_work = [] {};
};

/// The CPU dressed as a GPU, with poisoned temporaries. It records the tasks that it is given,
/// counts objects and submissions, and fails the test if the backend's contract is broken.
class SpyDevice {
 public:
  explicit SpyDevice(const SpyOptions& options = {});

  [[nodiscard]] const Device& device() const { return device_; }
  /// The tasks lowered since the last call of this or of `take_names`.
  std::vector<compiler::Task> take_tasks();
  /// The same by name: "map", or the op's, after "norm+" or "map+" for a product's prologue.
  std::vector<std::string> take_names();

 private:
  std::shared_ptr<std::vector<compiler::Task>> tasks_;
  Device device_;
};

}  // namespace weft::test
