#pragma once

#include <memory>
#include <span>
#include <vector>

#include "gpu/drivers/driver.h"
#include "gpu/shader/bindings.h"
#include "runtime/backend.h"

namespace weft::gpu {

/// A tensor's memory: a list of the driver's buffers, each small enough to bind.
class PagedBuffer final : public runtime::Buffer {
 public:
  PagedBuffer(Driver& driver, std::uint64_t bytes, std::uint64_t page_bytes,
              bool is_on_host = false);

  /// A guest's tensor in one buffer of its host, and the way back. Both throw beyond one page.
  [[nodiscard]] static std::unique_ptr<PagedBuffer> borrow(Driver& driver, WGPUBufferImpl* buffer,
                                                           std::uint64_t bytes,
                                                           std::uint64_t page_bytes);
  [[nodiscard]] WGPUBufferImpl* lend() const;

  [[nodiscard]] bool is_on_host() const { return is_on_host_; }
  /// A stretch within one page.
  [[nodiscard]] BufferRange range(shader::Extent bytes) const;

  // These work on the first bytes. Drivers move whole words, for which every buffer has room.
  void write(std::span<const std::byte> bytes) const;
  void copy_to(const PagedBuffer& target, std::uint64_t bytes) const;
  [[nodiscard]] std::unique_ptr<runtime::Download> download(std::uint64_t bytes) const;

 private:
  [[nodiscard]] std::vector<BufferRange> first_words(std::uint64_t bytes) const;

  Driver& driver_;
  std::uint64_t page_bytes_;
  bool is_on_host_;
  std::uint64_t end_;  ///< Of the last page. Only a borrowed one may end before a binding would.
  std::vector<std::unique_ptr<gpu::Buffer>> pages_;
};

}  // namespace weft::gpu
