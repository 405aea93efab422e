#include "models/model_paths.h"

#include <weft/tokenizer.h>

#include "base/fail.h"
#include "formats/adapter_folder.h"
#include "formats/hub.h"
#include "models/preview.h"

namespace weft::models {

ModelPaths ModelPaths::resolve(const std::string& model, const std::string& adapter) {
  const Path path = resolve_model(model, {.check = require_runnable});
  if (adapter.empty())
    return is_adapter(path) ? ModelPaths{resolve_base(path, {.check = require_runnable}), path}
                            : ModelPaths{path, {}};
  require(!is_adapter(path), model, " is an adapter itself, so it takes no other; merge it first ",
          "with weft convert.");
  return {path, resolve_model(adapter, {.files = ModelFiles::Adapter})};
}

const Path& ModelPaths::tokenizer() const {
  return adapter && is_folder(*adapter) && Tokenizer::is_in(adapter->string()) ? *adapter : base;
}

}  // namespace weft::models
