#include "gpu/drivers/webgpu/api.h"

#include <array>
#include <utility>

#include "base/fail.h"
#include "gpu/drivers/native.h"

namespace weft::gpu::webgpu {
namespace {

struct Report {
  bool out_of_memory = false;
  std::string message;
};

/// The first error of this thread since the last check. Later ones follow from it.
thread_local Report first_report;

/// wgpu puts its cause under a heading that is the same for all errors.
std::string without_heading(std::string message) {
  constexpr std::string_view kHeading = "Validation Error\n\nCaused by:\n";
  if (message.starts_with(kHeading)) message.erase(0, kHeading.size());
  message.erase(0, message.find_first_not_of(" \n"));
  message.erase(message.find_last_not_of(" \n") + 1);
  return message;
}

void on_lost(const WGPUDevice* /*device*/, WGPUDeviceLostReason /*reason*/,
             WGPUStringView /*message*/, void* lost, void* /*unused*/) {
  *static_cast<std::atomic<bool>*>(lost) = true;
}

/// Most calls report a lost device and a lack of memory as validation errors, so only the last line
/// of the message tells them apart.
void on_error(const WGPUDevice* /*device*/, WGPUErrorType type, WGPUStringView message, void* lost,
              void* /*unused*/) {
  std::string cause = without_heading(text(message));
  if (cause.ends_with("device is lost")) {
    *static_cast<std::atomic<bool>*>(lost) = true;
  } else if (first_report.message.empty()) {
    const bool out_of_memory =
        type == WGPUErrorType_OutOfMemory || cause.ends_with("Not enough memory left.");
    first_report = {out_of_memory, std::move(cause)};
  }
}

void on_scope_popped(WGPUPopErrorScopeStatus /*status*/, WGPUErrorType type, WGPUStringView message,
                     void* lost, void* unused) {
  if (type != WGPUErrorType_NoError) on_error(nullptr, type, message, lost, unused);
}

constexpr std::array kScopes{WGPUErrorFilter_OutOfMemory, WGPUErrorFilter_Validation};

void on_device(WGPURequestDeviceStatus /*status*/, WGPUDevice device, WGPUStringView message,
               void* result, void* refusal) {
  *static_cast<WGPUDevice*>(result) = device;
  *static_cast<std::string*>(refusal) = without_heading(text(message));
}

}  // namespace

std::string text(WGPUStringView view) {
  if (view.data == nullptr) return {};
  return view.length == WGPU_STRLEN ? std::string(view.data) : std::string(view.data, view.length);
}

Context::Context(WGPUAdapter adapter, const std::vector<WGPUFeatureName>& features,
                 const WGPULimits* limits) {
  const WGPUDeviceDescriptor descriptor{
      .requiredFeatureCount = features.size(),
      .requiredFeatures = features.data(),
      .requiredLimits = limits,
      .deviceLostCallbackInfo = {.mode = WGPUCallbackMode_AllowSpontaneous,
                                 .callback = on_lost,
                                 .userdata1 = &lost_},
      .uncapturedErrorCallbackInfo = {.callback = on_error, .userdata1 = &lost_}};
  std::string refusal;
  // wgpu-native answers before it returns.
  wgpuAdapterRequestDevice(adapter, &descriptor,
                           {.mode = WGPUCallbackMode_AllowSpontaneous,
                            .callback = on_device,
                            .userdata1 = static_cast<void*>(&device_),
                            .userdata2 = &refusal});
  if (device_ == nullptr) {
    fail(ErrorKind::Device,
         "WebGPU cannot open the GPU; update its driver, or use another device: ", refusal);
  }
}

Context::Context(WGPUDevice host) : device_(host), is_guest_(true) { wgpuDeviceAddRef(host); }

Context::Watch::Watch(const Context& context) : context_(context) {
  if (!context.is_guest_) return;
  context.watching_.lock();
  context.push_scopes();
}

Context::Watch::~Watch() {
  if (!context_.is_guest_) return;
  context_.pop_scopes();
  context_.watching_.unlock();
}

void Context::push_scopes() const {
  for (const WGPUErrorFilter filter : kScopes) wgpuDevicePushErrorScope(device_, filter);
}

// wgpu-native answers before it returns.
void Context::pop_scopes() const {
  for (std::size_t i = 0; i < kScopes.size(); ++i) {
    wgpuDevicePopErrorScope(device_, {.mode = WGPUCallbackMode_AllowSpontaneous,
                                      .callback = on_scope_popped,
                                      .userdata1 = &lost_});
  }
}

Context::~Context() {
  // Releasing a device waits for it, and wgpu-native aborts if that wait fails.
  if (!lost_) wgpuDeviceRelease(device_);
}

std::string Context::take_refusal() const {
  if (is_guest_) {
    pop_scopes();
    push_scopes();
  }
  Report report = std::exchange(first_report, {});
  if (lost_) fail_lost_device();
  if (report.out_of_memory) fail_out_of_memory();
  return std::move(report.message);
}

void Context::check() const {
  const std::string refusal = take_refusal();
  if (!refusal.empty()) {
    fail(ErrorKind::Device,
         "WebGPU refused a call; please report this, or use another device: ", refusal);
  }
}

}  // namespace weft::gpu::webgpu
