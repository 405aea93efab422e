#include "support/devices.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>

#include "api/open.h"
#include "base/fail.h"
#include "gpu/backend.h"

namespace weft::test {
namespace {

/// As a test's name can spell it.
std::string spelt(gpu::Method method) {
  std::string name(name_of(method));
  std::ranges::replace(name, '-', '_');
  return name;
}

Device open(const std::string& name) {
  api::OpenOptions options{.poison = true};
  if (name == "composites") {
    options.composites_only = true;
    return api::open_device("cpu", options);
  }
  if (const std::size_t at = name.find("_by_"); at != std::string::npos) {
    options.edit_backend = [&](gpu::BackendOptions& backend) {
      backend.method = *std::ranges::find(gpu::kMethods, name.substr(at + 4), spelt);
    };
    // Between them, the two drivers then try the lean tilings and the others.
    if (name.starts_with("webgpu")) {
      options.edit_capabilities = [](gpu::Capabilities& device) { device.registers = 96; };
    }
    return api::open_device(name.substr(0, at), options);
  }
  if (name == "tiny_limits") {
    options.edit_capabilities = [](gpu::Capabilities& capabilities) {
      capabilities.buffer_bytes = kTinyBindingBytes;
      capabilities.binding_bytes = kTinyBindingBytes;
      capabilities.grid_extent = 5;
    };
  }
  options.baseline = name == "baseline" || name == "tiny_limits";
  return api::open_device(options.baseline ? "webgpu" : name, options);
}

/// Closes the devices after the last test, while their drivers' own statics still live.
class OpenDevices : public testing::Environment {
 public:
  const Device& get(const std::string& name) {
    const std::lock_guard lock(mutex_);
    if (!devices_.contains(name)) devices_.emplace(name, open(name));
    return devices_.at(name);
  }
  void TearDown() override { devices_.clear(); }

 private:
  std::mutex mutex_;
  std::map<std::string, Device> devices_;
};

auto* const open_devices =
    static_cast<OpenDevices*>(testing::AddGlobalTestEnvironment(new OpenDevices));

std::vector<std::string> all_but(const std::string& name) {
  std::vector<std::string> names = all_devices();
  std::erase(names, name);
  return names;
}

/// The error as a multiple of its bound.
double scaled_error(double actual, double expected, double bound) {
  if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return 0;
  if (!std::isfinite(actual) || !std::isfinite(expected)) return HUGE_VAL;
  return std::abs(actual - expected) / bound;
}

Shape coordinates(std::int64_t index, const Shape& shape) {
  Shape result(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    result[axis] = index % shape[axis];
  }
  return result;
}

}  // namespace

const Device& device(std::string_view name) { return open_devices->get(std::string(name)); }

std::vector<std::string> all_devices() {
  std::vector<std::string> names{"cpu"};
  if (WEFT_TEST_WEBGPU) names.insert(names.end(), {"webgpu", "baseline", "tiny_limits"});
  if (WEFT_TEST_VULKAN) names.emplace_back("vulkan");
  return names;
}

std::vector<std::string> gpu_devices() { return all_but("cpu"); }

std::vector<std::string> rounding_devices(bool in_bytes) {
  std::vector<std::string> names;
  for (const gpu::Method method : gpu::kMethods) {
    if (!needs_leeway(method) || uses_bytes(method) != in_bytes) continue;
    if (WEFT_TEST_WEBGPU && !uses_matrix_unit(method))
      names.push_back("webgpu_by_" + spelt(method));
    if (WEFT_TEST_VULKAN) names.push_back("vulkan_by_" + spelt(method));
  }
  return names;
}

std::vector<std::string> full_size_devices() { return all_but("tiny_limits"); }

std::string device_name(const testing::TestParamInfo<std::string>& info) { return info.param; }

testing::AssertionResult all_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.shape() != expected.shape()) {
    return testing::AssertionFailure()
           << concat("the shape is ", actual.shape(), ", not ", expected.shape());
  }
  return all_close(actual, expected.to_vector<double>(), tolerance);
}

testing::AssertionResult all_close(const Tensor& actual, const std::vector<double>& expected,
                                   double tolerance) {
  std::vector<double> bounds;
  bounds.reserve(expected.size());
  for (const double value : expected) bounds.push_back(tolerance * std::max(1.0, std::abs(value)));
  return all_within(actual, expected, bounds);
}

testing::AssertionResult all_within(const Tensor& actual, const std::vector<double>& expected,
                                    const std::vector<double>& bounds) {
  const std::vector<double> values = actual.to_vector<double>();
  if (values.size() != expected.size()) {
    return testing::AssertionFailure()
           << concat("there are ", values.size(), " elements, not ", expected.size());
  }
  const auto error = [&](std::size_t i) { return scaled_error(values[i], expected[i], bounds[i]); };
  std::size_t wrong = 0;
  std::size_t first = 0;
  std::size_t last = 0;
  std::size_t worst = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (error(i) <= 1) continue;
    if (wrong++ == 0) first = i;
    last = i;
    if (error(i) > error(worst)) worst = i;
  }
  if (wrong == 0) return testing::AssertionSuccess();

  auto failure = testing::AssertionFailure()
                 << concat(wrong, " of ", values.size(), " elements of ", actual.dtype(),
                           actual.shape(), " are too far off");
  for (const auto& [which, i] : {std::pair{"first", first}, {"last", last}, {"worst", worst}}) {
    failure << "\n  " << which << ": " << to_string(coordinates(i, actual.shape())) << " is "
            << values[i] << ", not " << expected[i] << " ± " << bounds[i];
  }
  return failure;
}

}  // namespace weft::test
