#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "runtime/program.h"
#include "runtime/storage.h"

namespace weft::runtime {

/// A program with buffers. Its engine outlives it, and `run` is called under the device's lock.
class Runner {
 public:
  enum class Use : std::uint8_t {
    Once,    ///< It borrows what the workspace has, and leaves its results on the device.
    Replay,  ///< It keeps all that the next run needs, and sends small results to the host.
    Stream,  ///< The same, but each result leaves for the host as soon as it is complete.
  };

  Runner(Engine& engine, std::shared_ptr<const Program> program, Use use);
  ~Runner();
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  [[nodiscard]] const Program& program() const { return *program_; }

  /// Starts the program, with one submission for each stage. An input that it updates must be on
  /// the device, and must be no other input.
  [[nodiscard]] std::vector<std::unique_ptr<Storage>> run(std::span<Storage* const> inputs);

 private:
  using Allocations = std::vector<std::shared_ptr<Allocation>>;

  /// Kernels that are submitted together, and the results that are complete after them.
  struct Stage {
    Kernels kernels;
    std::vector<int> results;
  };

  struct Binding {
    std::vector<std::uint64_t> ids;  ///< Of the allocation in each slot.
    std::vector<std::unique_ptr<Executable>> stages;
  };

  [[nodiscard]] std::vector<Stage> cut_into_stages() const;
  void make_room() const;
  [[nodiscard]] std::shared_ptr<Allocation> spare(compiler::Slot slot) const;
  [[nodiscard]] std::shared_ptr<Allocation> own_buffer(compiler::Slot slot);
  void set(compiler::Slot slot, const Allocation& allocation);
  void set_inputs(std::span<Storage* const> inputs, std::uint64_t run);
  [[nodiscard]] Allocations set_results(std::uint64_t run);
  [[nodiscard]] Allocations set_temporaries();
  [[nodiscard]] const Binding& binding();
  [[nodiscard]] std::unique_ptr<Storage> result(std::shared_ptr<Allocation> allocation);
  void release();

  Engine& engine_;
  std::shared_ptr<const Program> program_;
  Use use_;
  std::vector<Stage> stages_;
  bool has_claim_ = false;
  std::vector<Allocations> owned_;  ///< For each input and result.
  std::vector<Buffer*> buffers_;    ///< For each slot, in this run,
  std::vector<std::uint64_t> ids_;  ///< and the id of its allocation.
  std::list<Binding> bindings_;     ///< The latest first.
};

}  // namespace weft::runtime
