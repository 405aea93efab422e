#include "models/transformer.h"

#include <weft/rope.h>
#include <weft/transforms.h>

#include "base/fail.h"
#include "ops/common.h"

namespace weft::models {

Layer residual(const Site& block, const Blueprint::Norms& norms, double scale,
               const std::function<Layer()>& make, std::uint32_t dropout_use) {
  const Norm before = block.norm(norms.before);
  const Layer layer = make();
  const auto after = norms.after.empty() ? std::nullopt : std::optional(block.norm(norms.after));
  return [=, site = static_cast<std::uint32_t>(3 * block.layer) + dropout_use](const Tensor& x,
                                                                               Flow& flow) {
    Tensor update = layer(before(x), flow);
    if (after) update = (*after)(update);
    if (scale != 1) update = ops::widen(update) * scale;
    return x + flow.dropout.site(site)(update);
  };
}

Transformer::Transformer(const ModelConfig& config, const nn::Parameters& root, bool for_training,
                         const Blueprint& blueprint, const FeedForwardMaker& make_feed_forward)
    : rotaries_(blueprint.rotaries),
      short_context_(blueprint.short_context),
      embedding_scale_(blueprint.embedding_scale),
      tokens_(root, "model.embed_tokens", TokenTable::first_use(config.tied_head),
              config.vocabulary, config.width, blueprint.logits),
      final_norm_(root.scope(blueprint.final_norm), config.width, config.norm_epsilon,
                  blueprint.norms_add_one) {
  for (const LayerSpec& spec : blueprint.layers) {
    const std::int64_t layer = std::ssize(blocks_);
    const Site block{root.scope(concat("model.layers.", layer)),
                     &config,
                     &states_,
                     layer,
                     !for_training,
                     blueprint.norms_add_one};
    const auto make = [&](const auto& own) { return make_layer(block, own); };
    const auto mixer = [&] { return std::visit(make, spec.mixer); };
    const auto feed_forward = [&] { return std::visit(make, spec.feed_forward); };
    blocks_.push_back({residual(block, blueprint.mixer_norms, blueprint.residual_scale, mixer, 2),
                       make_feed_forward ? make_feed_forward(block, spec)
                                         : residual(block, blueprint.feed_forward_norms,
                                                    blueprint.residual_scale, feed_forward, 3)});
  }
  if (!config.tied_head)
    head_.emplace(root, kHeadScope, TokenTable::Use::Head, config.vocabulary, config.width,
                  blueprint.logits);
}

Tensor Transformer::stream(const Tensor& ids, const Pass& pass) const {
  Flow flow = start(ids, pass);
  Tensor x = embed(ids, flow);
  for (std::size_t layer = 0; layer < blocks_.size(); ++layer) x = run_block(layer, x, flow);
  return x;
}

Flow Transformer::start(const Tensor& ids, const Pass& pass) const {
  Flow flow{pass, pass.positions(ids), {}, {}};
  const bool is_long =
      short_context_ > 0 && (pass.context > 0 ? pass.context : ids.size(1)) > short_context_;
  for (const Rotary& rotary : rotaries_) {
    flow.rotations.push_back(rope_rotation(flow.token_positions,
                                           is_long ? rotary.long_frequencies : rotary.frequencies,
                                           static_cast<float>(rotary.magnitude)));
  }
  return flow;
}

Tensor Transformer::embed(const Tensor& ids, const Flow& flow) const {
  return flow.dropout.site(0)(tokens_.embed(ids, flow) * embedding_scale_);
}

Tensor Transformer::run_block(std::size_t layer, const Tensor& x, Flow& flow,
                              const std::function<Tensor(const Tensor&)>& finish) const {
  if (flow.activations) {
    flow.activations->hidden.push_back(x);
    flow.activations->attention.emplace_back();
  }
  const auto block = [&](Tensor y) {
    for (const Layer& half : blocks_[layer]) y = half(y, flow);
    return finish ? finish(y) : y;
  };
  return flow.recompute ? recompute(block, x) : block(x);
}

}  // namespace weft::models
