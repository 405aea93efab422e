#pragma once

#include <weft/language_model.h>
#include <weft/optim.h>

#include <cstddef>
#include <cstdint>
#include <optional>

#include "data/batch.h"
#include "train/objective.h"
#include "train/process_group.h"

namespace weft::train {

/// How a batch is fitted into memory. It changes the order of sums, and the dropout masks.
struct Fit {
  std::int64_t micro_batch = 0;  ///< Sequences at once; 0 leaves it to be chosen.
  bool recompute = false;
};

struct StepperOptions {
  std::int64_t batch = 1;
  std::int64_t context = 1;
  data::Layout layout = data::Layout::Window;  ///< As the batches will be.
  Fit fit{};
  Precision precision = Precision::F32;
  float dropout = 0;
  std::uint64_t seed = 0;
  optim::Rule optimizer = optim::AdamW{.beta2 = 0.95, .weight_decay = 0.1};
  double clip = 1;
  bool drops_adapter_inputs = false;  ///< At the adapter's own rate.
  Objective objective{};
  ProcessGroup group{};  ///< Shares the rows of each batch.
};

/// The training step of a language model, with no files: all that a benchmark needs.
///
///     const Stepper stepper(model, {.batch = 16, .context = 1024});
///     const optim::PendingStep pending = stepper.start(data::Batch::random(16, 1024, 50257), 1,
///     6e-4);
class Stepper {
 public:
  /// Without a micro-batch, takes the largest that fits the device, and turns recomputation on if
  /// that would be tiny. Throws `OutOfMemory` if not even one sequence fits.
  Stepper(const LanguageModel& model, const StepperOptions& options);

  /// Starts an update, and does not wait for it. Its loss is the mean over the terms of the whole
  /// batch. `step` decides the dropout masks.
  optim::PendingStep start(const data::Batch& batch, std::int64_t step, double rate) const;

  /// How many started steps to leave unread, so that the device never waits for the host.
  [[nodiscard]] std::size_t steps_in_flight() const;

  [[nodiscard]] const Objective& objective() const { return options_.objective; }
  [[nodiscard]] const Fit& fit() const { return options_.fit; }
  /// The device memory of a step, with the parameters and the optimiser.
  [[nodiscard]] std::uint64_t needed_bytes() const;
  [[nodiscard]] optim::State state() const { return step_.state(); }
  [[nodiscard]] const optim::Rule& rule() const { return options_.optimizer; }

 private:
  /// A step is traced with recomputation or without, as the fit has it now.
  [[nodiscard]] optim::TrainingStep make_step() const;
  [[nodiscard]] Tensors arguments(const data::Batch& batch, ProcessGroup::Rows rows,
                                  std::int64_t micro_batch, std::uint32_t key,
                                  std::int64_t terms) const;
  [[nodiscard]] std::int64_t row_size() const {
    return sequences_per_row(options_.layout) * options_.context;
  }
  /// The most rows of a batch that one rank gets.
  [[nodiscard]] std::int64_t own_rows() const;
  [[nodiscard]] std::uint64_t state_bytes() const;
  [[nodiscard]] std::uint64_t planned_bytes(std::int64_t micro_batch) const;
  [[nodiscard]] std::int64_t largest_micro_batch(std::uint64_t room) const;
  void choose_fit();
  void require_room(std::uint64_t needed) const;

  LanguageModel model_;
  StepperOptions options_;
  optim::TrainingStep step_;
};

/// A fit that needs less memory, for when the device refused `fit`. Nothing if there is none.
[[nodiscard]] std::optional<Fit> tighter_fit(const Fit& fit, std::int64_t batch,
                                             std::int64_t context);

}  // namespace weft::train
