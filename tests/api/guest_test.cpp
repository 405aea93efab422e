// Weft on the device of another program. examples/guest.cpp has the whole way of a frame.

#include <webgpu.h>
#include <weft/weft.h>

#include "gpu/drivers/drivers.h"
#include "gpu/drivers/webgpu/api.h"
#include "support/devices.h"
#include "support/expect_error.h"

namespace weft::test {
namespace {

using gpu::webgpu::Owned;
constexpr WGPUBufferUsage kShared =
    WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;

class Guest : public testing::Test {
 protected:
  Guest() {
    const auto keep_adapter = [](WGPURequestAdapterStatus, WGPUAdapter found, WGPUStringView,
                                 void* self,
                                 void*) { static_cast<Guest*>(self)->adapter.reset(found); };
    wgpuInstanceRequestAdapter(
        instance.get(), nullptr,
        {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = keep_adapter, .userdata1 = this});
    host.emplace(adapter.get(), std::vector<WGPUFeatureName>(), nullptr);
    queue.reset(wgpuDeviceGetQueue(host->device()));
  }

  [[nodiscard]] Device guest() const { return open_guest(adapter.get(), host->device()); }

  WGPUBuffer buffer_with(const std::vector<float>& values, WGPUBufferUsage usage = kShared) {
    const WGPUBufferDescriptor descriptor{.usage = usage, .size = values.size() * sizeof(float)};
    WGPUBuffer buffer =
        buffers.emplace_back(wgpuDeviceCreateBuffer(host->device(), &descriptor)).get();
    wgpuQueueWriteBuffer(queue.get(), buffer, 0, values.data(), descriptor.size);
    return buffer;
  }

  Owned<WGPUInstance, wgpuInstanceRelease> instance{wgpuCreateInstance(nullptr)};
  Owned<WGPUAdapter, wgpuAdapterRelease> adapter;
  std::optional<gpu::webgpu::Context> host;
  Owned<WGPUQueue, wgpuQueueRelease> queue;
  std::vector<Owned<WGPUBuffer, wgpuBufferRelease>> buffers;
};

TEST_F(Guest, ComputesOnTheHostsBufferWithoutACopy) {
  WGPUBuffer buffer = buffer_with({1, 2, 3, 9});
  const Tensor x = from_buffer(buffer, {3}, DType::F32, guest());
  EXPECT_EQ(guest(), x.device());
  EXPECT_EQ(guest().stats().bytes, 0U);
  EXPECT_EQ(buffer_of(x), buffer);
  EXPECT_TRUE(all_close(x * x, {1, 4, 9}, 0));
  EXPECT_EQ(host->take_refusal(), "");
}

TEST_F(Guest, NeverChangesABufferThatTheHostHolds) {
  WGPUBuffer given = buffer_with({1, 2, 3, 4});
  const Variable state(from_buffer(given, {4}, DType::F32, guest()));
  const Compiled step = compile([&](const Tensors&) {
    state.assign(state + 1);
    return Tensors{};
  });
  step();
  const Tensor shown = state;
  WGPUBuffer lent = buffer_of(shown);
  step();
  EXPECT_TRUE(all_close(state, {3, 4, 5, 6}, 0));
  EXPECT_TRUE(all_close(from_buffer(lent, {4}, DType::F32, guest()), {2, 3, 4, 5}, 0));
  EXPECT_TRUE(all_close(from_buffer(given, {4}, DType::F32, guest()), {1, 2, 3, 4}, 0));
}

TEST_F(Guest, LeavesTheDeviceAndItsBuffersToTheHost) {
  WGPUBuffer buffer = buffer_with({1, 2, 3, 4});
  for (int visit = 0; visit < 2; ++visit) {
    EXPECT_EQ(sum(from_buffer(buffer, {4}, DType::F32, guest())).item<float>(), 10);
  }
}

TEST_F(Guest, RefusesWhatCannotBeShared) {
  EXPECT_REFUSED(from_buffer(buffer_with({1, 2, 3}), {3}, DType::F32, guest()), "16 bytes");
  EXPECT_REFUSED(
      from_buffer(buffer_with({1, 2, 3, 4}, WGPUBufferUsage_CopyDst), {4}, DType::F32, guest()),
      "Storage");
  EXPECT_REFUSED(from_buffer(nullptr, {4}, DType::F32, guest()), "WGPUBuffer");
  EXPECT_REFUSED(buffer_of(ones({4}, device())), "open_guest", "cpu");
  EXPECT_REFUSED(open_guest(nullptr, host->device()), "WGPUAdapter");
}

TEST_F(Guest, ThrowsItsErrorsAndKeepsThemFromTheHost) {
  const auto driver = gpu::open_guest_driver(adapter.get(), host->device());
  EXPECT_TRUE(
      fails([&] { std::ignore = driver->compile({.name = "broken", .source = "no shader"}); },
            ErrorKind::Device, {"broken"}));

  WGPUBuffer buffer = buffer_with({1, 2, 3, 4});
  const Tensor x = from_buffer(buffer, {4}, DType::F32, guest());
  wgpuQueueSubmit(queue.get(), 0, nullptr);
  wgpuBufferDestroy(buffer);
  EXPECT_TRUE(fails([&] { std::ignore = sum(x).item<float>(); }, ErrorKind::Device, {"destroyed"}));
}

}  // namespace
}  // namespace weft::test
