#pragma once

#include <weft/detail/handle.h>
#include <weft/tensor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace weft::optim {

/// Variables by name. To resume exactly, save their values and assign them back.
using State = std::map<std::string, Variable>;

/// The learning rate over a run. It rises linearly over the warm-up, and then follows its kind.
struct WEFT_API Schedule {
  /// What the rate does after the warm-up.
  enum class Kind : std::uint8_t {
    Cosine,    ///< Half a cosine, down to `min_rate` at the last step.
    Constant,  ///< Stays at `rate`.
    Wsd,       ///< Stays at `rate`, and falls linearly to `min_rate` over the last fifth.
  };

  Kind kind = Kind::Cosine;  ///< The shape of the curve.
  double rate = 1e-3;        ///< The peak.
  double min_rate = 0;       ///< Where a falling rate ends.
  std::int64_t warmup = 0;   ///< In steps.
  std::int64_t steps = 1;    ///< The run's length, with the warm-up.

  /// The rate of `step`, which counts from 1.
  [[nodiscard]] double at(std::int64_t step) const;
};

/// The settings of `LossScale`.
struct LossScaleOptions {
  float initial = 65536;                ///< The first scale.
  float minimum = 1;                    ///< The scale never falls below it.
  std::int32_t growth_interval = 2000;  ///< Good steps in a row that double the scale.
};

/// Dynamic loss scaling, which keeps small gradients within f16's range. It lives on the device.
class WEFT_API LossScale {
 public:
  /// Starts at `options.initial`.
  explicit LossScale(const Device& device, const LossScaleOptions& options = {});

  /// The f32 scalar to multiply the loss by.
  [[nodiscard]] Tensor value() const { return scale_.value(); }
  /// Halves the scale unless the bool scalar `finite` holds, and doubles it after a run of good
  /// steps. Returns whether an overflow came with the scale already at its minimum.
  [[nodiscard]] Tensor adjust(const Tensor& finite) const;
  /// The scale and its count of good steps.
  [[nodiscard]] State state() const;

 private:
  LossScaleOptions options_;
  Variable scale_;
  Variable good_steps_;
};

// The rules of an update, each as PyTorch has it, but that weight decay applies only to parameters
// with two axes or more.

/// Adam with weight decay that is apart from the gradient.
struct AdamW {
  double beta1 = 0.9;          ///< The decay of the gradient's running mean.
  double beta2 = 0.999;        ///< That of its square's.
  double epsilon = 1e-8;       ///< Added to the root of the latter.
  double weight_decay = 0.01;  ///< Times the rate, it is the share that each weight loses.
};

/// Adam as its paper has it. The first three members are as in `AdamW`.
struct Adam {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;  ///< Times the weights, it is added to the gradient.
};

/// Stochastic gradient descent.
struct Sgd {
  double momentum = 0;      ///< The decay of the summed gradients; 0 keeps none.
  bool nesterov = false;    ///< Looks ahead along the momentum.
  double weight_decay = 0;  ///< Times the weights, it is added to the gradient.
};

/// Moves each matrix along its Nesterov momentum, made nearly orthogonal. The step has the size
/// that AdamW's usually has (PyTorch's "match_rms_adamw"), so one learning rate serves both.
struct Muon {
  double momentum = 0.95;     ///< As in `Sgd`.
  double weight_decay = 0.1;  ///< As in `AdamW`.
  int iterations = 5;         ///< Of Newton-Schulz.
  /// Matrices that `others` updates, such as embeddings and a classifier.
  std::vector<Variable> exempt{};
  /// For those, and for parameters that are not matrices.
  AdamW others{};
};

/// One of the rules. The default is `AdamW`.
using Rule = std::variant<AdamW, Adam, Sgd, Muon>;

/// Updates parameters by a rule. Every decision is made on the device, so no step waits for the
/// host.
///
/// A step whose gradient is not finite changes no parameter and no moment, and later steps go on.
/// It counts as a failure unless a loss scale can still fall. Copies share all state.
class WEFT_API Optimizer {
 public:
  /// Scalars that tell what an update did.
  struct Update {
    Tensor gradient_norm;  ///< f32: unscaled, before clipping.
    Tensor applied;        ///< bool: whether the parameters changed.
    Tensor failed_step;    ///< i32: the first step, from 1, that has failed so far, or 0.
  };

  /// Packs the f32 `parameters` into flat Variables, of which they become views. `clip` is the
  /// largest norm of the whole gradient; 0 clips nothing.
  explicit Optimizer(const std::vector<Variable>& parameters, const Rule& rule = {},
                     double clip = 0);

  /// The flat Variables. Take the gradients with respect to these.
  [[nodiscard]] const std::vector<Variable>& variables() const;
  /// One step with the f32 scalar `rate`. With a `loss_scale`, `gradients` are those of the scaled
  /// loss, and the scale is adjusted.
  Update update(const Tensors& gradients, const Tensor& rate,
                const std::optional<LossScale>& loss_scale = {}) const;
  /// The moments and the counters, without the parameters.
  [[nodiscard]] State state() const;

 private:
  struct WEFT_PRIVATE Contents;
  detail::Handle<const Contents> contents_;
};

/// What a `TrainingStep` did.
struct StepReport {
  float loss = 0;                ///< Before the update.
  float gradient_norm = 0;       ///< Unscaled, before clipping.
  float loss_scale = 1;          ///< The scale that this step used.
  bool applied = false;          ///< Whether the parameters changed.
  std::int64_t failed_step = 0;  ///< As in `Optimizer::Update`.
  std::vector<float> figures{};  ///< See `TrainingStepOptions::figures`.
};

/// A step that the device may still be working on.
class WEFT_API PendingStep {
 public:
  /// Waits for the step.
  [[nodiscard]] StepReport report() const;

 private:
  friend class TrainingStep;
  explicit PendingStep(Tensors results) : results_(std::move(results)) {}

  Tensors results_;
};

/// Replaces each value by its sum over all processes that train together, as `MPI_Allreduce` does.
using AllReduce = std::function<void(std::span<float>)>;

/// The settings of `TrainingStep`.
struct TrainingStepOptions {
  Rule optimizer{};  ///< By default `AdamW`.
  double clip = 0;   ///< As in `Optimizer`.
  /// The loss is built under this PrecisionScope. `Mixed` also scales it, which bf16 can do
  /// without.
  Precision precision = Precision::F32;
  LossScaleOptions loss_scale{};  ///< For `Mixed` only.
  /// For data-parallel training: sums the gradients and the loss before each update. It gets them
  /// in buckets, in one order in every process, while a GPU goes on with the backward pass.
  AllReduce all_reduce{};
  /// If positive, the loss function gives a vector: its loss, and then this many figures to watch,
  /// such as an accuracy. They are summed as the loss is, and have no part in the gradient.
  std::int64_t figures = 0;
};

/// A compiled step of training for any model: loss, gradients and an update. Copies share all
/// state.
class WEFT_API TrainingStep {
 public:
  /// Maps the tensors of a micro-batch to its share of the step's scalar loss. The shares add up,
  /// so divide by the size of the whole batch.
  using Loss = std::function<Tensor(const Tensors&)>;

  /// Trains the f32 `parameters`, which it packs as `Optimizer` does. It keeps `loss`, so what that
  /// captures by reference must outlive it.
  TrainingStep(const std::vector<Variable>& parameters, Loss loss,
               const TrainingStepOptions& options = {});

  /// Starts one update from the summed gradients of `micro_batches`, and does not wait for it.
  PendingStep operator()(const std::vector<Tensors>& micro_batches, double rate) const;

  /// The device memory, beyond the parameters and `state`, for steps of `count` micro-batches like
  /// this one. A single micro-batch needs no memory for sums. Nothing is allocated.
  [[nodiscard]] std::uint64_t planned_bytes(const Tensors& micro_batch, std::int64_t count) const;
  /// All that resuming needs besides the parameters. The names that start with "loss_scale."
  /// exist only under `Precision::Mixed`.
  [[nodiscard]] State state() const;

 private:
  struct WEFT_PRIVATE Programs;
  detail::Handle<Programs> programs_;
};

}  // namespace weft::optim
