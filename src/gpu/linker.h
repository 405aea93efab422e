#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "gpu/drivers/driver.h"
#include "gpu/paged_buffer.h"
#include "runtime/backend.h"

namespace weft::gpu {

/// Recorded dispatches, cut into parts that are each short enough to submit without tripping a
/// display's watchdog.
struct Recordings final : runtime::Executable {
  struct Part {
    std::unique_ptr<Recording> recording;
    double share = 0;  ///< Of the work that a submission may have.
  };
  std::vector<Part> parts;

  [[nodiscard]] std::vector<double> run_timed(Driver& driver) const;
};

/// Runs recordings, and ends a submission wherever the next part would make it too long.
class Pacer {
 public:
  explicit Pacer(Driver& driver) : driver_(driver) {}

  void run(const Recordings& recordings);

 private:
  Driver& driver_;
  std::uint64_t submission_ = 0;  ///< The one that `gathered_` is about.
  double gathered_ = 0;
};

/// Turns lowered kernels into pipelines, which it keeps, and ties those to buffers.
class Linker {
 public:
  Linker(Driver& driver, std::string dump_folder)
      : driver_(driver), dump_folder_(std::move(dump_folder)) {}

  /// Builds the missing pipelines, on all cores.
  void compile(const runtime::Kernels& kernels);
  [[nodiscard]] std::unique_ptr<Recordings> link(const runtime::Kernels& kernels,
                                                 std::span<runtime::Buffer* const> buffers,
                                                 const Capabilities& device);

 private:
  void dump(const Shader& shader) const;
  [[nodiscard]] const PagedBuffer& constants(const Capabilities& device);

  Driver& driver_;
  std::string dump_folder_;
  std::unordered_map<std::string, std::unique_ptr<Pipeline>> pipelines_;  ///< By source.
  std::optional<PagedBuffer> constants_;
};

}  // namespace weft::gpu
