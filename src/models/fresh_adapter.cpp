#include "models/fresh_adapter.h"

#include <weft/ops.h>

#include <algorithm>

#include "base/fail.h"
#include "models/adapter.h"
#include "models/family.h"
#include "models/limits.h"
#include "models/token_table.h"
#include "nn/low_rank.h"

namespace weft::models {
namespace {

/// A parameter of the base in f32. Each added token gets the mean of the rows, so that it starts
/// with a middling logit and takes little from the others.
Tensor copied(const std::string& name, const nn::LoraConfig& lora, const LanguageModel& base) {
  const nn::ParameterSpec origin = origin_of({.name = name, .shape = {0}}, base.config());
  Tensor own = cast(base.parameters().at(origin.name).value().dense(), DType::F32);
  if (!is_token_table(name) || lora.added_tokens == 0) return own;
  return concatenate({own, broadcast_to(mean(own, {0}), {lora.added_tokens, own.size(1)})}, 0);
}

}  // namespace

nn::LoraConfig settled_for(nn::LoraConfig lora, const ModelConfig& base) {
  require(
      lora.head_tokens.empty() || !base.tied_head,
      "This model's head is tied to its embedding; list the tokens to train as its embedding's.");
  require(lora.added_tokens >= 0 && lora.added_tokens <= limits::kVocabulary - base.vocabulary,
          "An adapter cannot add ", lora.added_tokens, " tokens.");
  // llama.cpp would pass over an adapter of a layer outside the blocks, so that must be asked for.
  if (const auto& facts = family_of(base).facts();
      lora.targets.empty() && !facts.shared_by_blocks.empty())
    lora.targets = {concat(facts.blocks, '*')};
  const std::vector<nn::ParameterSpec> specs = adaptable_specs(base);
  for (const std::string& module : lora.whole) {
    const auto is_within = [&](const nn::ParameterSpec& spec) {
      return names_module({module}, spec.name);
    };
    require(std::ranges::any_of(specs, is_within), "There is no module \"", module,
            "\" to train whole; give the last part of a name, such as ", kHeadScope, '.');
  }
  bool is_embedding_trained = false;
  for (const nn::ParameterSpec& spec : specs) {
    const bool trains = names_module(lora.whole, spec.name);
    if (!is_token_table(spec.name)) {
      if (trains) lora.copies[spec.name] = {spec.shape};
      continue;
    }
    require(replaced_tokens(lora, spec.name).empty() ||
                (!trains && !adapts_table(lora, adaptable_layer(spec))),
            "An adapter that trains ", adaptable_layer(spec),
            " cannot also train single tokens of it; ask for one.");
    const bool follows = spec.name == kHeadWeight && base.tied_head && !is_embedding_trained;
    if (trains || (lora.added_tokens > 0 && !follows))
      lora.copies[spec.name] = {{base.vocabulary + lora.added_tokens, base.width}, trains};
    is_embedding_trained = trains;
  }
  return lora;
}

nn::ParameterSource fresh_adapter(const nn::LoraConfig& lora, const LanguageModel& base,
                                  std::uint64_t seed) {
  return [=, draw = nn::random_parameters(seed, base.device())](
             const nn::ParameterSpec& spec) -> nn::Weight {
    if (const std::string name = nn::original_name(spec.name); !name.empty()) {
      const Tensor values = copied(name, lora, base);
      return lora.copies.at(name).trains ? values : cast(values, base.dtype());
    }
    if (!spec.name.ends_with(kTokenRows)) return draw(spec);
    if (lora.added_tokens == 0)
      return original_rows(base.parameters(), lora, spec.name, base.device());
    const std::vector<std::int32_t>& ids = replaced_tokens(lora, spec.name);
    const std::string table = spec.name.substr(0, spec.name.size() - kTokenRows.size()) + "weight";
    return take_rows(copied(table, lora, base), tensor(ids, {std::ssize(ids)}, base.device()));
  };
}

}  // namespace weft::models
