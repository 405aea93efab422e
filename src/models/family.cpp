#include "models/family.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/fail.h"
#include "models/families/list.h"

namespace weft::models {
namespace {

/// The names that most decoders since Llama share.
constexpr auto kUsualRoles = std::to_array<Role>({
    {"lm_head", "output"},
    {"model.embed_tokens", "token_embd"},
    {"model.norm", "output_norm"},
    {"input_layernorm", "attn_norm"},
    {"self_attn.q_proj", "attn_q"},
    {"self_attn.k_proj", "attn_k"},
    {"self_attn.v_proj", "attn_v"},
    {"self_attn.q_norm", "attn_q_norm"},
    {"self_attn.k_norm", "attn_k_norm"},
    {"self_attn.o_proj", "attn_output"},
    {"post_attention_layernorm", "ffn_norm"},
    {"mlp.gate_proj", "ffn_gate"},
    {"mlp.up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"},
    {"mlp.gate", "ffn_gate_inp"},
    {"mlp.experts.gate_proj", "ffn_gate_exps.weight"},
    {"mlp.experts.up_proj", "ffn_up_exps.weight"},
    {"mlp.experts.down_proj", "ffn_down_exps.weight"},
});

Json own_settings(const ModelConfig& config) {
  return config.settings.empty() ? Json::object()
                                 : Json::parse(config.settings, "the model's settings");
}

/// The other ways to hold the experts' matrices than as three tensors. transformers fuses the gate
/// and the up projection, and once had a tensor for each expert. Some GGUF files fuse them too.
std::vector<Placement> expert_placements(const Placement& apart, std::string_view matrix,
                                         FileFormat format, bool alternates) {
  const bool is_gguf = format == FileFormat::Gguf;
  const std::string scope =
      apart.name.substr(0, is_gguf ? apart.name.find("ffn_") : apart.name.rfind('.') + 1);
  Placement whole = apart;
  if (matrix != "down_proj") {
    whole = apart.fused(matrix == "up_proj" ? 1 : 0, alternates && !is_gguf)
                .named(scope + (is_gguf ? "ffn_gate_up_exps.weight" : "gate_up_proj"));
  }
  if (is_gguf) return {apart, whole};
  Placement each = apart.named(concat(scope, "{}.", matrix, ".weight"));
  each.container = Placement::Container::PerExpert;
  return {whole, each};
}

}  // namespace

std::pair<std::int64_t, std::string_view> Family::locate(std::string_view name) const {
  if (!name.starts_with(facts_.blocks)) return {-1, name};
  name.remove_prefix(facts_.blocks.size());
  const auto layer = ascii::parse<std::int64_t>(ascii::take_until(name, '.'));
  return {layer.value_or(-1), name};
}

std::string Family::gguf_name_of(std::string_view name) const {
  const auto [layer, own] = locate(name);
  const std::string prefix = layer < 0 ? "" : concat("blk.", layer, '.');
  const std::string_view scope = own.substr(0, own.rfind('.'));
  for (const std::span<const Role> roles : {std::span<const Role>(facts_.roles), {kUsualRoles}}) {
    for (const Role& role : roles) {
      if (role.name == own || role.name == scope) {
        return concat(prefix, role.gguf_name, own.substr(role.name.size()));
      }
    }
  }
  fail(ErrorKind::InvalidArgument, "GGUF has no name for ", name, "; save it as safetensors.");
}

std::vector<Placement> Family::placements(const ModelConfig& /*config*/,
                                          const nn::ParameterSpec& spec, FileFormat format) const {
  const bool is_gguf = format == FileFormat::Gguf;
  Placement placement{is_gguf ? gguf_name_of(spec.name) : spec.name, spec.shape};
  if (is_experts(spec)) {
    return expert_placements(placement,
                             std::string_view(spec.name).substr(spec.name.rfind('.') + 1), format,
                             facts_.alternates_gate_and_up);
  }
  // GGUF's matrices are always [out, in], and a convolution has no axis for its one input channel.
  if (is_gguf && spec.shape.size() == 3) placement.shape = {spec.shape[0], spec.shape[2]};
  placement.transposed = is_gguf && facts_.has_in_out_matrices && spec.shape.size() == 2 &&
                         locate(spec.name).first >= 0;
  return {placement};
}

Json Family::settings_of(const ModelConfig& config) const {
  Json settings = own_settings(config);
  for (const Setting& setting : facts_.settings) {
    if (settings.find(setting.key)) continue;
    std::visit([&](auto usual) { settings.set(setting.key, usual); }, setting.usual);
  }
  return settings;
}

void Family::set(ModelConfig& config, std::string_view key, Json value) {
  config.settings = own_settings(config).set(key, std::move(value)).dump();
}

void Family::read_settings(const Json& json, ModelConfig& config) const {
  for (const Setting& setting : facts_.settings) {
    std::visit([&](auto usual) { set(config, setting.key, json.get(setting.key, usual)); },
               setting.usual);
  }
}

void Family::read_settings(const GgufKeys& keys, ModelConfig& config) const {
  for (const auto& [key, usual, gguf_key] : facts_.settings) {
    if (gguf_key.empty() || !keys.has(gguf_key)) continue;
    // As a float, a number prints as short as it was written.
    set(config, key,
        std::holds_alternative<double>(usual)
            ? Json(static_cast<float>(keys.needed_number(gguf_key)))
            : Json(keys.needed_integer(gguf_key)));
  }
}

void Family::write_settings(const ModelConfig& config, GgufHeader& header) const {
  const Json settings = settings_of(config);
  for (const auto& [key, usual, gguf_key] : facts_.settings) {
    if (gguf_key.empty()) continue;
    if (std::holds_alternative<double>(usual)) {
      header.set_number(gguf_key, settings.get<double>(key));
    } else {
      header.set_integer(gguf_key, settings.get<std::int64_t>(key));
    }
  }
}

const Families& families() {
  static const Families all = [] {
    Families found;
    for (const auto add : kFamilyFiles) add(found);
    return found;
  }();
  return all;
}

const Family& family_of(const ModelConfig& config) {
  for (const auto& family : families()) {
    if (family->facts().name == config.architecture) return *family;
  }
  fail(ErrorKind::Unsupported, "Weft has no architecture \"", config.architecture, "\"; use ",
       family_choices(&Family::Facts::name), '.');
}

void refuse_to_generate(std::string_view architecture) {
  fail(ErrorKind::Unsupported, "A ", architecture,
       " model is an encoder, which does not predict the ",
       "next token; use it to embed or to rerank.");
}

void require_decoder(const ModelConfig& config) {
  if (family_of(config).facts().is_encoder) refuse_to_generate(config.architecture);
}

std::string family_choices(std::string_view Family::Facts::* name) {
  std::vector<std::string_view> names;
  for (const auto& family : families()) {
    if (std::ranges::count(names, family->facts().*name) == 0)
      names.push_back(family->facts().*name);
  }
  std::string text(names.front());
  for (std::size_t i = 1; i < names.size(); ++i)
    text += concat(i + 1 < names.size() ? ", " : " or ", names[i]);
  return text;
}

}  // namespace weft::models
