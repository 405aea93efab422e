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

/// A tensor up to this size that comes from the host stays there, and is written into each program
/// that reads it.
inline constexpr std::uint64_t kHostTensorBytes = 1U << 20U;

/// The elements of an evaluated tensor: on the device, on the host, or on their way there. Small
/// tensors that pass between the host and a replay thus need no buffer of their own.
///
/// The node that owns it keeps the engine alive. Call it under the device's lock.
class Storage final : public graph::Data {
 public:
  Storage(Engine& engine, std::shared_ptr<Allocation> allocation);
  Storage(Engine& engine, std::span<const std::byte> bytes);
  /// What `download` fetches from `origin`, whose next run will overwrite it.
  Storage(Engine& engine, std::unique_ptr<Download> download,
          const std::shared_ptr<Allocation>& origin);
  ~Storage() override;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  /// That of an evaluated tensor.
  [[nodiscard]] static Storage& of(const Tensor& tensor);

  /// Null unless it is on the device.
  [[nodiscard]] Allocation* allocation() const { return allocation_.get(); }
  void move_to_device();
  /// Moves into the buffer of `other`, whose elements are lost.
  void move_into(const Storage& other);
  /// Moves to the device for good, and keeps Variables from writing to its buffer, which a host
  /// holds too.
  void lend();
  [[nodiscard]] bool is_lent() const { return is_lent_; }
  /// The same elements in a new buffer.
  [[nodiscard]] std::unique_ptr<Storage> copy();
  [[nodiscard]] bool shares_buffer() const { return allocation_.use_count() > 1; }
  /// Another holder of its buffer.
  [[nodiscard]] std::unique_ptr<Storage> alias() const;
  /// Gives its buffer away for overwriting, and keeps a copy in a new one. Programs that are bound
  /// to the buffer stay valid this way.
  [[nodiscard]] std::unique_ptr<Storage> yield_buffer();

  void copy_to(Buffer& buffer);
  void read(std::span<std::byte> bytes);
  /// Reads for the last time, which spares a download the copy that `read` keeps.
  void drain(std::span<std::byte> bytes);
  /// Replaces the elements, for all who hold its buffer.
  void overwrite(std::span<const std::byte> bytes);

 private:
  void move_into(std::shared_ptr<Allocation> allocation);
  std::span<const std::byte> host_bytes();

  Engine& engine_;
  std::uint64_t bytes_;
  bool is_lent_ = false;
  std::shared_ptr<Allocation> allocation_;
  std::unique_ptr<Download> download_;
  std::weak_ptr<Allocation> origin_;
  std::uint64_t origin_run_ = 0;
  std::vector<std::byte> host_;
};

}  // namespace weft::runtime
