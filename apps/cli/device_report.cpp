#include "device_report.h"

#include <weft/ops.h>
#include <weft/quantized.h>
#include <weft/transforms.h>
#include <weft/version.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "api/open.h"
#include "device_checks.h"
#include "format.h"
#include "gpu/backend.h"
#include "measure.h"
#include "ops/leeway.h"
#include "quant/rows.h"
#include "quant/types.h"
#include "terminal.h"

namespace weft::cli {
namespace {

using gpu::Method;

/// The largest error, as a share of the largest expected value of its tensor.
double error_of(const Tensors& actual, const Tensors& expected) {
  double worst = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const std::vector<double> found = actual[i].to_vector<double>();
    const std::vector<double> wanted = expected[i].to_vector<double>();
    const double peak =
        std::abs(std::ranges::max(wanted, {}, [](double x) { return std::abs(x); }));
    for (std::size_t j = 0; j < wanted.size(); ++j) {
      if (!std::isfinite(found[j])) return std::numeric_limits<float>::max();
      worst = std::max(worst, std::abs(found[j] - wanted[j]) / peak);
    }
  }
  return worst;
}

/// The GPU with one method forced, or nothing if its driver does not offer that.
std::optional<Device> open_for(Method method, const DeviceInfo& gpu) {
  bool is_offered = false;
  const Device device =
      api::open_device(gpu.id, {.edit_backend = [&](gpu::BackendOptions& options) {
                         options.method = method;
                         is_offered = offers(options.capabilities, method);
                       }});
  return is_offered ? std::optional(device) : std::nullopt;
}

class Report {
 public:
  explicit Report(const DeviceInfo& gpu) : gpu_(gpu) {}

  void add(Method method) {
    const std::optional<Device> device = open_for(method, gpu_);
    if (!device) return;
    device->start_profile();
    for (const DeviceCheck& check : checks_of(method)) add_check(check, method, *device);
    if (!is_in_use(method, *device, device->stop_profile())) {
      unused_.emplace_back(name_of(method));
      return;
    }
    add_speed(method, *device, 512);
    if (method == Method::Floats || method == Method::Bytes) add_speed(method, *device, 1);
  }

  [[nodiscard]] int failures() const { return failures_; }

  [[nodiscard]] std::string text() const {
    std::vector<std::string> limits;
    limits.reserve(gpu_.limits.size());
    for (const auto& [name, value] : gpu_.limits) limits.push_back(concat(name, '=', value));
    return concat(
        "Weft " WEFT_VERSION " on ", gpu_.id, " (", gpu_.name,
        ")\nFeatures: ", join(gpu_.features, " "), "\nLimits: ", join(limits, " "), "\n\n",
        table("llrl", check_rows_), '\n', table("llr", speed_rows_),
        unused_.empty()
            ? ""
            : concat("\nNot used, since a start-up probe failed: ", join(unused_, ", "), '\n'));
  }

  [[nodiscard]] Json json() const {
    return Json::object({{"name", gpu_.name},
                         {"features", Json::array(gpu_.features)},
                         {"checks", checks_},
                         {"speeds", speeds_},
                         {"unused", Json::array(unused_)}});
  }

 private:
  static bool is_in_use(Method method, const Device& device,
                        const std::vector<KernelProfile>& ran) {
    if (method == Method::Floats) return true;
    if (method == Method::Tiles) return device.fastest_precision() == Precision::Mixed;
    return std::ranges::any_of(ran, [&](const KernelProfile& kernel) {
      return kernel.name.find(concat(' ', name_of(method))) != std::string::npos;
    });
  }

  void add_check(const DeviceCheck& check, Method method, const Device& device) {
    line_.show(concat("Checking ", check.name, " by ", name_of(method)));
    double error = std::numeric_limits<float>::max();
    std::string refusal;
    try {
      error = error_of(check.work(device), check.work(cpu_));
    } catch (const Error& failure) {
      refusal = one_line(failure.what());
    }
    const bool passed = error <= check.tolerance;
    failures_ += passed ? 0 : 1;
    check_rows_.push_back({check.name, std::string(name_of(method)),
                           concat(static_cast<float>(error)), passed ? "ok" : "WRONG " + refusal});
    checks_.push(Json::object({{"name", concat(check.name, " by ", name_of(method))},
                               {"error", error},
                               {"tolerance", check.tolerance},
                               {"passed", passed}}));
  }

  /// Some rows by weights in Q4_K. A real GPU gets more of them than its cache holds for one row.
  void add_speed(Method method, const Device& device, std::int64_t rows) {
    line_.show(concat("Timing ", name_of(method)));
    const bool is_real = gpu_.kind != DeviceKind::SoftwareGpu;
    const std::int64_t width = is_real ? 4096 : 256;
    const std::int64_t outputs = rows == 1 ? 16 * width : width;
    const Shape shape{outputs, quant::row_words(BlockType::Q4_K, width)};
    std::vector<std::uint32_t> words(element_count(shape));
    ThreadPool pool;
    quant::pack_random(BlockType::Q4_K, width, 0.02F, 1, words, pool);
    const QuantizedMatrix weights(tensor(words, shape, device), BlockType::Q4_K, width);
    const Tensor x = sample_values({rows, width}, 1, device);
    const Compiled product = compile([&](const Tensors& in) {
      const PrecisionScope scope(method == Method::Tiles ? Precision::Mixed : Precision::F32);
      const ops::LeewayScope allowed(ops::Leeway::ShortSums);
      return Tensors{project(in[0], weights)};
    });
    const auto work = [&] { product({x}); };
    work();
    const double seconds =
        measure(device, work, is_real ? Durations{0.3, 0.2} : Durations{0, 0}).seconds;

    const bool streams = rows == 1;
    const std::string name = streams ? "gemv of q4_k" : "gemm of q4_k";
    const double rate =
        static_cast<double>(streams ? 4 * std::ssize(words) : 2 * rows * outputs * width) /
        seconds / 1e9;
    const char* unit = streams ? "GB/s" : "GFLOP/s";
    speed_rows_.push_back({name, std::string(name_of(method)),
                           concat(rate < 100 ? fixed(rate, 2) : grouped(rate), ' ', unit)});
    speeds_.push(Json::object(
        {{"name", concat(name, " by ", name_of(method))}, {"rate", rate}, {"unit", unit}}));
  }

  DeviceInfo gpu_;
  Device cpu_ = Device::open("cpu");
  LiveLine line_;
  int failures_ = 0;
  std::vector<Row> check_rows_{{"check", "method", "error", ""}};
  std::vector<Row> speed_rows_{{"speed", "method", "rate"}};
  Json checks_ = Json::array();
  Json speeds_ = Json::array();
  std::vector<std::string> unused_;
};

/// Without --device, a GPU is checked even if `auto` would pass it over.
DeviceInfo gpu_to_check(Session& session) {
  if (session.names_device()) {
    if (session.device().info().kind != DeviceKind::Cpu) return session.device().info();
    throw UsageError("--check compares a GPU with the CPU; name a GPU with --device");
  }
  for (const DeviceKind kind : {DeviceKind::DiscreteGpu, DeviceKind::IntegratedGpu}) {
    for (const DeviceInfo& info : Device::list()) {
      if (info.kind == kind) return info;
    }
  }
  fail(ErrorKind::Device, "there is no real GPU to check; install the GPU's own driver");
}

}  // namespace

Json check_device(Session& session) {
  const DeviceInfo gpu = gpu_to_check(session);
  std::optional<Report> report(gpu);
  for (const Method method : gpu::kMethods) report->add(method);
  const std::string text = report->text();
  Json result = report->json().set("device", gpu.id);
  const int failures = report->failures();
  report.reset();  // Its live line must be gone before the report is printed.
  session.print(text);
  if (failures == 0) return result;
  session.announce(result);
  fail(ErrorKind::Device, gpu.id, " computed ", failures,
       " of the checks wrongly; please report this, and use another --device meanwhile");
}

}  // namespace weft::cli
