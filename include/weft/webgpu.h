#pragma once

// Weft as a guest on the WebGPU device of another program, such as a renderer. Both share the
// device's queue, so their work runs in the order of its submission, and they can use each other's
// buffers. The host must use the wgpu-native library that Weft is linked with.

#include <weft/device.h>
#include <weft/tensor.h>

// The types that <webgpu.h> names WGPUAdapter, WGPUDevice and WGPUBuffer are pointers to these.
struct WGPUAdapterImpl;
struct WGPUDeviceImpl;
struct WGPUBufferImpl;

namespace weft {

/// A Device that computes on `device`, which came from `adapter`. Weft keeps a reference to it, and
/// uses the features and limits that it was made with. The host's error callbacks stay its own:
/// Weft catches its errors in error scopes. `on_overflow` has no effect.
[[nodiscard]] WEFT_API Device open_guest(WGPUAdapterImpl* adapter, WGPUDeviceImpl* device,
                                         const DeviceOptions& options = {});

/// A tensor whose elements are the first bytes of `buffer`, laid out as `Tensor::read` gives them.
/// Nothing is copied, and Weft never writes there. The buffer needs the usages Storage and CopySrc,
/// and room for the elements rounded up to 16 bytes.
///
/// The elements are read when a result is evaluated or a compiled function is called. So the host
/// may then write the next ones, and pass the same tensor again.
[[nodiscard]] WEFT_API Tensor from_buffer(WGPUBufferImpl* buffer, const Shape& shape, DType dtype,
                                          const Device& guest);

/// Submits the work for `tensor`, of a guest device, and returns the buffer that its elements will
/// start. It does not wait. The buffer has the usages Storage and CopySrc, and is only to be read.
/// Keep the tensor until the work that reads the buffer is submitted.
[[nodiscard]] WEFT_API WGPUBufferImpl* buffer_of(const Tensor& tensor);

}  // namespace weft
