#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "gpu/drivers/driver.h"

namespace weft::gpu {

/// A buffer that the host can read. Its size is a power of two.
struct Download {
  std::shared_ptr<Buffer> buffer;
  std::uint64_t capacity = 0;
};

/// Keeps download buffers for later reads: all of them while large reads keep coming, as a step's
/// gradients do in data-parallel training, and else a bounded amount. Any thread may use it.
class DownloadPool {
 public:
  /// A download that can hold `bytes`. Its buffer is null if the caller must allocate one.
  [[nodiscard]] Download take(std::uint64_t bytes);
  void give_back(Download download);

 private:
  std::mutex mutex_;
  std::multimap<std::uint64_t, std::shared_ptr<Buffer>> idle_;  ///< By capacity.
  std::uint64_t idle_bytes_ = 0;
  std::uint64_t small_reads_ = 0;  ///< Since the last large one.
};

}  // namespace weft::gpu
