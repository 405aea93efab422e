// A WebGPU program keeps a frame on its own device. Weft blurs that frame where it lies, and the
// program reads the result from Weft's buffer. Nothing passes through the host's memory between.

#include <webgpu.h>
#include <weft/weft.h>
#include <wgpu.h>

#include <cmath>
#include <cstdint>
#include <iostream>
#include <vector>

constexpr std::int64_t kSide = 64;
constexpr std::uint64_t kFrameBytes = kSide * kSide * sizeof(float);

/// The program's own use of WebGPU, which knows nothing of Weft. wgpu-native answers each request
/// before it returns.
struct Renderer {
  Renderer() {
    wgpuInstanceRequestAdapter(instance, nullptr,
                               {.mode = WGPUCallbackMode_AllowSpontaneous,
                                .callback = keep,
                                .userdata1 = static_cast<void*>(&adapter)});
    if (adapter == nullptr) return;
    wgpuAdapterRequestDevice(adapter, nullptr,
                             {.mode = WGPUCallbackMode_AllowSpontaneous,
                              .callback = keep,
                              .userdata1 = static_cast<void*>(&device)});
    queue = wgpuDeviceGetQueue(device);
    frame =
        make_buffer(WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst);
    screen = make_buffer(WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst);
  }

  template <class Status, class Handle>
  static void keep(Status /*status*/, Handle handle, WGPUStringView /*message*/, void* place,
                   void* /*unused*/) {
    *static_cast<Handle*>(place) = handle;
  }

  [[nodiscard]] WGPUBuffer make_buffer(WGPUBufferUsage usage) const {
    const WGPUBufferDescriptor descriptor{.usage = usage, .size = kFrameBytes};
    return wgpuDeviceCreateBuffer(device, &descriptor);
  }

  /// One bright pixel on the diagonal.
  void draw(int place) const {
    std::vector<float> pixels(kSide * kSide);
    pixels[place * (kSide + 1)] = 9;
    wgpuQueueWriteBuffer(queue, frame, 0, pixels.data(), kFrameBytes);
  }

  /// Shows `buffer`, and returns what is then on the screen.
  [[nodiscard]] std::vector<float> present(WGPUBuffer buffer) const {
    WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(device, nullptr);
    wgpuCommandEncoderCopyBufferToBuffer(encoder, buffer, 0, screen, 0, kFrameBytes);
    WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, nullptr);
    wgpuQueueSubmit(queue, 1, &commands);
    wgpuCommandBufferRelease(commands);
    wgpuCommandEncoderRelease(encoder);

    const auto ignore = [](WGPUMapAsyncStatus, WGPUStringView, void*, void*) {};
    wgpuBufferMapAsync(screen, WGPUMapMode_Read, 0, kFrameBytes,
                       {.mode = WGPUCallbackMode_AllowProcessEvents, .callback = ignore});
    wgpuDevicePoll(device, /*wait=*/1, nullptr);
    const auto* mapped =
        static_cast<const float*>(wgpuBufferGetConstMappedRange(screen, 0, kFrameBytes));
    std::vector<float> pixels(mapped, mapped + (kSide * kSide));
    wgpuBufferUnmap(screen);
    return pixels;
  }

  WGPUInstance instance = wgpuCreateInstance(nullptr);
  WGPUAdapter adapter = nullptr;
  WGPUDevice device = nullptr;
  WGPUQueue queue = nullptr;
  WGPUBuffer frame = nullptr;
  WGPUBuffer screen = nullptr;
};

int main() {
  const Renderer renderer;
  if (renderer.device == nullptr) {
    std::cerr << "WebGPU finds no GPU.\n";
    return 1;
  }
  const weft::Device guest = weft::open_guest(renderer.adapter, renderer.device);
  const weft::Tensor frame =
      weft::from_buffer(renderer.frame, {1, 1, kSide, kSide}, weft::DType::F32, guest);
  const weft::Compiled blur = weft::compile([&](const weft::Tensors& x) {
    return weft::Tensors{weft::conv2d(x[0], weft::ones({1, 1, 3, 3}, guest), {.padding = 1}) / 9};
  });

  int wrong = 0;
  for (const int place : {5, 20, 40}) {
    renderer.draw(place);
    const weft::Tensor blurred = blur({frame})[0];
    const std::vector<float> pixels = renderer.present(weft::buffer_of(blurred));
    for (int i = 0; i < kSide * kSide; ++i) {
      const bool is_near = std::abs((i / kSide) - place) <= 1 && std::abs((i % kSide) - place) <= 1;
      if (std::abs(pixels[i] - (is_near ? 1.0F : 0.0F)) > 1e-6F) ++wrong;
    }
  }
  std::cout << "three frames blurred on " << guest.info().name << ", with " << wrong
            << " wrong pixels\n";
  return wrong == 0 ? 0 : 1;
}
