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

/// Keeps a bounded amount of download buffers for later reads. Any thread may use it.
class DownloadPool {
 public:
  /// A download that can hold `bytes`. Its buffer is null if the caller must allocate one.
  [[nodiscard]] Download take(std::uint64_t bytes);
  void give_back(Download download);

 private:
  std::mutex mutex_;
  std::multimap<std::uint64_t, std::shared_ptr<Buffer>> idle_;  ///< By capacity.
  std::uint64_t idle_bytes_ = 0;
};

}  // namespace weft::gpu
