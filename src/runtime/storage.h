#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "graph/context.h"
#include "runtime/backend.h"
#include "runtime/memory.h"

namespace weft::runtime {

class Engine;

/// The elements of an evaluated tensor: on the device, on the host, or on their way there. Small
/// tensors that pass between the host and a replay thus need no buffer of their own.
///
/// The node that owns it keeps the engine alive. Call it under the device's lock.
class Storage final : public graph::Data {
 public:
  Storage(Engine& engine, std::shared_ptr<Allocation> allocation);
  Storage(Engine& engine, std::span<const std::byte> bytes);
  Storage(Engine& engine, std::unique_ptr<Download> download, std::uint64_t bytes);
  ~Storage() override;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  /// That of an evaluated tensor.
  [[nodiscard]] static Storage& of(const Tensor& tensor);

  /// Null unless it is on the device.
  [[nodiscard]] Allocation* allocation() const { return allocation_.get(); }
  void move_to_device();
  /// Gives its buffer away for overwriting, and keeps a copy in a new one. Programs that are bound
  /// to the buffer stay valid this way.
  [[nodiscard]] std::unique_ptr<Storage> yield_buffer();

  void copy_to(Buffer& buffer);
  void read(std::span<std::byte> bytes);

 private:
  std::span<const std::byte> host_bytes();

  Engine& engine_;
  std::uint64_t bytes_;
  std::shared_ptr<Allocation> allocation_;
  std::unique_ptr<Download> download_;
  std::vector<std::byte> host_;
};

}  // namespace weft::runtime
