#include "loaded_model.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/fail.h"
#include "generate/inference.h"
#include "host.h"
#include "models/weight_types.h"

namespace weft::web {
namespace {

/// Half the native default, since a tab's GPU usually shares its memory with everything else.
constexpr std::int64_t kDefaultContext = 4096;

/// An adapter's own comes first, since it may have gained a chat template.
Tokenizer load_tokenizer(const Json& parameters) {
  const auto adapter = parameters.get<std::string>("adapter", "");
  const bool has_own = !adapter.empty() && Tokenizer::is_in(adapter);
  return Tokenizer::load(has_own ? adapter : parameters.get<std::string>("path"));
}

LanguageModel load(const Json& parameters, const Device& device) {
  ModelOptions options = options_for(parameters.get<std::string>("type", ""));
  options.adapter = parameters.get<std::string>("adapter", "");
  return LanguageModel::load(parameters.get<std::string>("path"), device, options);
}

std::optional<KvType> kv_type_named(const std::string& name) {
  if (name.empty()) return std::nullopt;
  if (name == "q8_0") return KvType::Q8_0;
  require(name == "f16" || name == "bf16", "kvType takes f16, bf16 or q8_0, not \"", name, "\".");
  return name == "f16" ? KvType::F16 : KvType::BF16;
}

}  // namespace

ModelOptions options_for(const std::string& type) {
  return type.empty() ? ModelOptions() : models::weights_of_type(type);
}

GenerateOptions over(GenerateOptions options, const Json& given) {
  const auto take = [&](const char* key, auto& value) { value = given.get(key, value); };
  take("maxTokens", options.max_tokens);
  take("temperature", options.temperature);
  take("topK", options.top_k);
  take("topP", options.top_p);
  take("minP", options.min_p);
  take("repeatPenalty", options.repeat_penalty);
  take("seed", options.seed);
  take("stop", options.stop);
  return options;
}

Json piece_of(const std::optional<std::string>& text, const Generation& so_far,
              std::size_t& given_ids) {
  const auto ids = std::span(so_far.ids).subspan(std::exchange(given_ids, so_far.ids.size()));
  Json piece = Json::object({{"text", text.value_or("")}, {"ids", Json::array(ids)}});
  if (so_far.finish_reason) piece.add("finishReason", to_string(*so_far.finish_reason));
  return piece;
}

LoadedModel::LoadedModel(const Json& parameters, const Device& device)
    : tokenizer_(load_tokenizer(parameters)),
      model_(load(parameters, device)),
      context_(inference::choose_context(
          model_, parameters.get("context", std::min(model_.config().context, kDefaultContext)))),
      kv_type_(kv_type_named(parameters.get<std::string>("kvType", ""))) {
  device.synchronize();  // A failure belongs to this call, not to the first generation.
}

GenerateOptions LoadedModel::defaults() const {
  return tokenizer_.chat_template().empty() ? GenerateOptions::suggested(model_.config())
                                            : GenerateOptions::for_chat(model_.config());
}

Json LoadedModel::info() const {
  const ModelConfig& config = model_.config();
  const GenerateOptions sampling = defaults();
  return Json::object({{"architecture", config.architecture},
                       {"parameters", config.parameter_count()},
                       {"layers", config.layers},
                       {"heads", config.heads},
                       {"width", config.width},
                       {"vocabulary", config.vocabulary},
                       {"context", context_},
                       {"canChat", !tokenizer_.chat_template().empty()},
                       {"sampling", Json::object({{"temperature", sampling.temperature},
                                                  {"topK", sampling.top_k},
                                                  {"topP", sampling.top_p},
                                                  {"minP", sampling.min_p},
                                                  {"repeatPenalty", sampling.repeat_penalty}})}});
}

Json LoadedModel::score(const Json& parameters) const {
  const Scores scores = weft::score(
      model_,
      tokenizer_.encode_prompt(parameters.get<std::string_view>("text"), SpecialTokens::Parse),
      {.context = context_,
       .stride = parameters.get<std::int64_t>("stride", 0),
       .progress = [](std::int64_t, std::int64_t) { throw_if_aborted(); }});
  return Json::object({{"logprobs", Json::array(scores.logprobs)},
                       {"loss", scores.loss},
                       {"perplexity", scores.perplexity}});
}

void LoadedModel::generate(const Json& parameters) {
  if (!generator_) generator_.emplace(model_, tokenizer_, inference_options());
  const Json& given = parameters.at("options");
  GenerateOptions options = over(defaults(), given);
  if (const Json* schema = given.find("jsonSchema"))
    options.grammar = Grammar::from_schema(schema->dump());
  generator_->start(
      tokenizer_.encode_prompt(parameters.get<std::string_view>("text"), SpecialTokens::Parse),
      options);
  given_ids_ = 0;
}

Json LoadedModel::next(bool cancel) {
  if (!generator_) fail(ErrorKind::InvalidArgument, "No generation has begun.");
  if (cancel) generator_->cancel();
  const std::optional<std::string> text = generator_->next();
  return piece_of(text, generator_->result(), given_ids_);
}

}  // namespace weft::web
