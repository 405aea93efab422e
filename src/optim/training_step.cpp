#include <weft/ops.h>
#include <weft/optim.h>
#include <weft/transforms.h>

#include <cmath>
#include <utility>

#include "base/fail.h"
#include "optim/exchange.h"
#include "optim/scalar.h"

namespace weft::optim {
namespace {

/// A step's report travels as one f32 tensor of these, and the failed step as an i32 beside it.
enum Figure : std::uint8_t { Loss, GradientNorm, Scale, Applied, OwnFigures };

Tensors with_rate(Tensors batch, double rate, const Device& device) {
  batch.push_back(scalar(static_cast<float>(rate), device));
  return batch;
}

}  // namespace

StepReport PendingStep::report() const {
  require(!results_.empty(), "This PendingStep was moved from; use the one that it was moved to.");
  const std::vector<float> figures = results_[0].to_vector<float>();
  const bool applied = figures[Applied] != 0;
  return {.loss = figures[Loss],
          .gradient_norm = figures[GradientNorm],
          .loss_scale = figures[Scale],
          .applied = applied,
          .failed_step = results_[1].item<std::int32_t>(),
          .figures = {figures.begin() + OwnFigures, figures.end()}};
}

struct TrainingStep::Programs {
  Programs(const std::vector<Variable>& parameters, Loss loss, const TrainingStepOptions& options)
      : loss(std::move(loss)),
        precision(options.precision),
        figure_count(options.figures),
        optimizer(parameters, options.optimizer, options.clip),
        device(parameters.front().value().device()) {
    if (precision == Precision::Mixed) loss_scale.emplace(device, options.loss_scale);
    if (!options.all_reduce) return;
    make_sums();
    exchange.emplace(parameters, optimizer.variables(), sums, options.all_reduce,
                     [this](const Tensors& batch) { return differentiate(batch); });
  }

  /// The gradient of each flat Variable, and then the loss, all scaled. Any figures follow the
  /// loss within its tensor.
  [[nodiscard]] Tensors differentiate(const Tensors& batch) const {
    const PrecisionScope scope(precision);
    Tensor figures;
    const auto scaled_loss = [&] {
      Tensor value = cast(loss(batch), DType::F32);
      if (figure_count > 0) {
        require(value.shape() == Shape{1 + figure_count}, "With ", figure_count,
                " figures, the loss function must give ", 1 + figure_count, " values, not ",
                value.shape(), '.');
        figures = slice(value, 0, 1, 1 + figure_count);
        value = reshape(slice(value, 0, 0, 1), {});
      }
      return loss_scale ? value * loss_scale->value() : value;
    };
    auto [value, results] = value_and_grad(scaled_loss, optimizer.variables());
    results.push_back(figures.defined() ? concatenate({reshape(value, {1}), figures}, 0) : value);
    return results;
  }

  /// Updates from the results of `differentiate`, and returns what a PendingStep holds.
  [[nodiscard]] Tensors update(const Tensors& results, const Tensor& rate) const {
    const PrecisionScope scope(precision);
    const Tensor scale = loss_scale ? loss_scale->value() : full({}, 1, DType::F32, device);
    const Optimizer::Update done =
        optimizer.update({results.begin(), results.end() - 1}, rate, loss_scale);
    const Tensor watched = reshape(results.back(), {-1});
    Tensors figures{slice(watched, 0, 0, 1) / scale, done.gradient_norm, scale, done.applied};
    for (Tensor& figure : figures) figure = reshape(cast(figure, DType::F32), {1});
    if (figure_count > 0) figures.push_back(slice(watched, 0, 1, 1 + figure_count));
    return {concatenate(figures, 0), done.failed_step};
  }

  void make_sums() {
    std::vector<Variable> fresh;
    for (const Variable& flat : optimizer.variables()) fresh.emplace_back(zeros_like(flat.value()));
    fresh.emplace_back(figure_count > 0 ? zeros({1 + figure_count}, DType::F32, device)
                                        : scalar(0.0F, device));
    sums = std::move(fresh);
  }

  void clear_sums() const {
    for (const Variable& sum : sums) sum.assign(zeros_like(sum.value()));
  }

  Loss loss;
  Precision precision;
  std::int64_t figure_count;
  Optimizer optimizer;
  Device device;
  std::optional<LossScale> loss_scale;
  /// Of the results of `differentiate`; empty until a step has several micro-batches.
  std::vector<Variable> sums;
  /// Whether a step threw halfway, and left part of itself in the sums.
  bool interrupted = false;
  std::optional<Exchange> exchange;

  /// The batch and the rate → the report.
  Compiled whole_step = compile([this](const Tensors& arguments) {
    return update(differentiate({arguments.begin(), arguments.end() - 1}), arguments.back());
  });

  Compiled accumulate = compile([this](const Tensors& batch) {
    const Tensors results = differentiate(batch);
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i].assign(sums[i].value() + results[i]);
    return Tensors{};
  });

  /// The rate → the report.
  Compiled update_from_sums = compile([this](const Tensors& arguments) {
    Tensors results;
    for (const Variable& sum : sums) results.push_back(sum.value());
    clear_sums();
    return update(results, arguments[0]);
  });
};

TrainingStep::TrainingStep(const std::vector<Variable>& parameters, Loss loss,
                           const TrainingStepOptions& options)
    : programs_(std::make_shared<Programs>(parameters, std::move(loss), options)) {}

PendingStep TrainingStep::operator()(const std::vector<Tensors>& micro_batches, double rate) const {
  require(!micro_batches.empty(), "A training step needs at least one micro-batch.");
  require(std::isfinite(static_cast<float>(rate)) && rate >= 0,
          "The learning rate must be 0 or more and finite, not ", rate, '.');
  Programs& programs = *programs_;
  if (micro_batches.size() == 1 && !programs.exchange) {
    return PendingStep(programs.whole_step(with_rate(micro_batches[0], rate, programs.device)));
  }

  if (programs.sums.empty()) programs.make_sums();
  if (std::exchange(programs.interrupted, true)) programs.clear_sums();
  for (const Tensors& batch : micro_batches) {
    if (programs.exchange && &batch == &micro_batches.back()) {
      programs.exchange->finish_sums(batch);
    } else {
      programs.accumulate(batch);
    }
  }
  PendingStep pending(programs.update_from_sums(with_rate({}, rate, programs.device)));
  programs.interrupted = false;
  return pending;
}

std::uint64_t TrainingStep::planned_bytes(const Tensors& micro_batch, std::int64_t count) const {
  Tensors arguments = micro_batch;
  arguments.push_back(zeros({}, DType::F32, programs_->device));
  std::uint64_t bytes = programs_->whole_step.planned_bytes(arguments);
  if (count == 1 || programs_->exchange) return bytes;  // An exchange has its sums already.
  for (const Variable& flat : programs_->optimizer.variables()) {
    bytes += flat.value().count() * size_of(DType::F32);
  }
  return bytes;
}

State TrainingStep::state() const {
  State state = programs_->optimizer.state();
  if (programs_->loss_scale) state.merge(programs_->loss_scale->state());
  return state;
}

}  // namespace weft::optim
