#pragma once

#include <weft/tensor.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>

namespace weft::graph {

/// The elements of an evaluated tensor. Only the context that made them can look inside.
class Data {
 public:
  virtual ~Data() = default;
};

/// A device as the graph sees it. The runtime supplies the implementation.
class Context {
 public:
  virtual ~Context() = default;

  [[nodiscard]] virtual const DeviceInfo& info() const = 0;
  [[nodiscard]] virtual bool supports(DType dtype) const = 0;
  /// The most bytes that a kernel can reach through one binding.
  [[nodiscard]] virtual std::uint64_t binding_bytes() const = 0;

  [[nodiscard]] virtual std::unique_ptr<Data> upload(std::span<const std::byte> bytes) = 0;
  /// Says that a run reads only a small part of the data, so that it loses least by leaving a
  /// device that is full.
  virtual void mark_sparsely_read(Data& data) = 0;
  /// Gives each of `tensors` its data, without waiting for the device.
  virtual void evaluate(const Tensors& tensors) = 0;
  virtual void read(Data& data, std::span<std::byte> bytes) = 0;

  /// The device's one lock. It also guards all that can change in its nodes and Variables.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock() const {
    return std::unique_lock(mutex_);
  }

 private:
  mutable std::recursive_mutex mutex_;
};

}  // namespace weft::graph
