#include <weft/webgpu.h>

#include "api/open.h"
#include "api/open_devices.h"
#include "base/fail.h"
#include "gpu/backend.h"
#include "gpu/drivers/drivers.h"
#include "graph/node.h"
#include "runtime/engine.h"
#include "runtime/storage.h"

namespace weft {
namespace {

runtime::Engine& engine_of_guest(const Device& device, std::string_view function) {
  require(device.info().id.starts_with(gpu::kGuestPrefix), function,
          " needs a device from open_guest, not ", device.info().id, '.');
  return runtime::Engine::of(device);
}

}  // namespace

Device open_guest(WGPUAdapterImpl* adapter, WGPUDeviceImpl* device, const DeviceOptions& options) {
  require(adapter != nullptr && device != nullptr,
          "open_guest needs both a WGPUAdapter and its WGPUDevice.");
  DeviceOptions own = options;
  own.on_overflow = nullptr;  // It would move tensors whose buffers the host holds.
  return api::find_or_open(gpu::guest_id(device), own, [&] {
    return api::make_device(gpu::open_guest_driver(adapter, device), {.device = own});
  });
}

Tensor from_buffer(WGPUBufferImpl* buffer, const Shape& shape, DType dtype, const Device& guest) {
  runtime::Engine& engine = engine_of_guest(guest, "from_buffer");
  const graph::Type type{shape, dtype};
  check_type(type, engine);
  require(buffer != nullptr && element_count(shape) > 0,
          "from_buffer needs a WGPUBuffer, and a shape with elements.");
  const auto lock = engine.lock();
  const std::uint64_t bytes = bytes_of(type);
  auto allocation =
      engine.memory().borrow(gpu::borrow_buffer(engine.backend(), buffer, bytes), bytes);
  auto storage = std::make_unique<runtime::Storage>(engine, std::move(allocation));
  storage->lend();
  return graph::leaf(type, guest, std::move(storage));
}

WGPUBufferImpl* buffer_of(const Tensor& tensor) {
  runtime::Engine& engine = engine_of_guest(tensor.device(), "buffer_of");
  require(tensor.count() > 0, "A tensor without elements has no buffer.");
  evaluate({tensor});
  const auto lock = engine.lock();
  runtime::Storage& storage = runtime::Storage::of(tensor);
  storage.lend();
  engine.backend().submit();
  return gpu::lend_buffer(*storage.allocation()->buffer);
}

}  // namespace weft
