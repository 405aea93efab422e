#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "graph/context.h"
#include "runtime/memory.h"
#include "runtime/program.h"
#include "runtime/workspace.h"

namespace weft::runtime {

struct EngineOptions {
  std::uint64_t memory_budget = 0;  ///< 0 takes the device's memory.
  bool composites_only = false;     ///< For tests: no kernel is used where there is a composite.
  bool poison = false;              ///< For tests: planned buffers are NaN before each run.
  std::function<void()> on_overflow{};
};

/// One open device: a backend with its memory, its cache of programs, and its counters. What it
/// adds to `Context` is called under the device's lock.
class Engine final : public graph::Context {
 public:
  Engine(std::unique_ptr<Backend> backend, const EngineOptions& options);

  [[nodiscard]] static Engine& of(const Device& device);

  [[nodiscard]] const DeviceInfo& info() const override { return backend_->info(); }
  [[nodiscard]] bool supports(DType dtype) const override;
  [[nodiscard]] std::uint64_t binding_bytes() const override { return binding_bytes_; }
  [[nodiscard]] std::unique_ptr<graph::Data> upload(std::span<const std::byte> bytes) override;
  void mark_sparsely_read(graph::Data& data) override;
  void evaluate(const Tensors& tensors) override;
  void read(graph::Data& data, std::span<std::byte> bytes) override;

  [[nodiscard]] Backend& backend() { return *backend_; }
  [[nodiscard]] Memory& memory() { return memory_; }
  [[nodiscard]] Workspace& workspace() { return workspace_; }
  [[nodiscard]] DeviceStats stats() const;

  [[nodiscard]] compiler::Schedule schedule(const compiler::Function& function) const;
  /// A program that is meant to run: the backend may first time variants of its kernels.
  [[nodiscard]] std::shared_ptr<const Program> compile(const compiler::Schedule& schedule);
  [[nodiscard]] std::uint64_t next_run() { return ++runs_; }
  /// Called for each buffer that a run is about to fill.
  void prepare(Allocation& allocation);
  void launch(const Kernels& kernels, const Executable& executable);

  void start_profile() { profile_.emplace(); }
  [[nodiscard]] std::vector<KernelProfile> stop_profile();
  /// Also forgets the cached programs, which were lowered with other choices.
  void pin_tuning(std::string_view choices);

 private:
  using CachedProgram = std::pair<std::string, std::shared_ptr<const Program>>;

  /// The program for a graph whose structure `key` spells out.
  std::shared_ptr<const Program> cached(std::string key, const compiler::Function& function);

  std::unique_ptr<Backend> backend_;
  EngineOptions options_;
  std::uint64_t binding_bytes_;
  std::uint32_t supported_types_ = 0;  ///< One bit each. Ops ask for these without the lock.
  Memory memory_;
  Workspace workspace_;
  std::list<CachedProgram> programs_;  ///< The most recently used first.
  std::unordered_map<std::string_view, std::list<CachedProgram>::iterator> program_index_;
  std::uint64_t runs_ = 0;
  std::uint64_t dispatches_ = 0;
  std::optional<std::map<std::string, KernelProfile>> profile_;
};

}  // namespace weft::runtime
