#include "models/preview.h"

#include <tuple>

#include "models/architecture.h"
#include "models/config_file.h"
#include "models/model_file.h"

namespace weft::models {

void require_runnable(const ModelPreview& model) {
  if (!model.is_gguf) {
    std::ignore = read_config(model.path);
    return;
  }
  const ModelFile file(Gguf::open(model.path, model.opener));
  for (const nn::ParameterSpec& spec : parameter_specs(file.config())) {
    std::ignore = file.encoding_of(spec);
  }
}

}  // namespace weft::models
