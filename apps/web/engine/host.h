#pragma once

// The worker, as the WebAssembly sees it: ../weft/worker/engine.ts.

#include <span>
#include <string_view>

#include "formats/json.h"

namespace weft::web {

/// Each module defines this. Requests come one at a time, and what it throws reaches the caller.
[[nodiscard]] Json answer(std::string_view method, const Json& parameters);

/// Adds an array to the `floats` of the answer, without the detour through text.
void attach(std::span<const float> values);
/// Tells the caller something before the answer.
void notify(std::string_view sentence);
/// The worker learns of an abort whenever it waits for the GPU.
void throw_if_aborted();

}  // namespace weft::web
