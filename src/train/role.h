#pragma once

#include <weft/train.h>

#include <memory>

namespace weft::train {

/// What one process does in a run: the inside of a `Trainer`.
class Role {
 public:
  virtual ~Role() = default;

  virtual bool step() = 0;
  virtual void cancel() noexcept = 0;
  [[nodiscard]] virtual const TrainStatus& status() const = 0;
};

/// The first or only rank, which decides what happens when, and keeps the run's folder.
[[nodiscard]] std::unique_ptr<Role> lead(const Device& device, const TrainOptions& options);
/// Any other rank. It does its share of each step and evaluation, and writes nothing there.
[[nodiscard]] std::unique_ptr<Role> follow(const Device& device, const TrainOptions& options);

}  // namespace weft::train
