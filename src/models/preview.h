#pragma once

#include "formats/hub.h"

namespace weft::models {

/// Throws what loading would, as far as a folder's configs or a GGUF file's header tell. As
/// `ResolveOptions::check`, it spares the download of a model that Weft cannot run.
void require_runnable(const ModelPreview& model);

}  // namespace weft::models
