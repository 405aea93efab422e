#include "models/layers/mlp.h"

#include "models/limits.h"

namespace weft::models {

Layer make_layer(const Site& block, const MlpSpec& spec) {
  require_size("MLP width", spec.width, limits::kMlpWidth);
  const Site site = block.scope(spec.scope);
  const nn::Projections expand = spec.is_fused
                                     ? site.inputs({{"gate_up_proj", 2 * spec.width}})
                                     : site.inputs({{std::string(spec.names[0]), spec.width},
                                                    {std::string(spec.names[1]), spec.width}});
  const nn::Projections contract = site.output(spec.names[2], spec.width);
  return [=](const Tensor& x, Flow& /*flow*/) {
    Tensors parts = expand(x);
    if (spec.is_fused) parts = split(parts[0], -1, {spec.width, spec.width});
    return contract(spec.gating(parts[0], parts[1]))[0];
  };
}

}  // namespace weft::models
