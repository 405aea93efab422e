#pragma once

#include <weft/train.h>

#include "stop_signal.h"

namespace weft::cli {

/// A `StopSignal` that cancels a Trainer.
class Interruption : public StopSignal {
 public:
  explicit Interruption(Trainer& trainer);
  ~Interruption();
};

}  // namespace weft::cli
