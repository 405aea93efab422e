#pragma once

#include <weft/language_model.h>

#include <cstdint>

#include "measure.h"
#include "session.h"

namespace weft::cli {

/// Times and checks each distinct matrix product of a training step on `tokens` tokens.
[[nodiscard]] Json bench_matmul(Session& session, const ModelConfig& config, std::int64_t tokens,
                                const Durations& durations);

}  // namespace weft::cli
