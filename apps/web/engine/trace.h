#pragma once

#include "loaded_model.h"

namespace weft::web {

/// Each token's surprisal and candidates. It attaches each layer's attention, [heads, T, T].
[[nodiscard]] Json trace(const LoadedModel& loaded, const Json& parameters);

}  // namespace weft::web
