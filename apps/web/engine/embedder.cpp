#include "embedder.h"

#include "host.h"
#include "loaded_model.h"

namespace weft::web {
namespace {

using Texts = std::vector<std::string>;

EmbedOptions options_of(const Json& parameters) {
  return {.truncate = parameters.get("truncate", false),
          .prompt_name = parameters.get<std::string>("promptName", ""),
          .dimensions = parameters.get<std::int64_t>("dimensions", 0)};
}

}  // namespace

Embedder::Embedder(const Json& parameters, const Device& device)
    : model_(
          EmbeddingModel::load(parameters.get<std::string>("path"), device,
                               {.weights = options_for(parameters.get<std::string>("type", ""))})) {
  device.synchronize();  // A failure belongs to this call, not to the first text.
}

Json Embedder::info() const {
  return Json::object({{"dimensions", model_.dimensions()},
                       {"maxTokens", model_.max_tokens()},
                       {"isReranker", model_.is_reranker()}});
}

Json Embedder::embed(const Json& parameters) const {
  for (const auto& vector : model_.embed(parameters.get<Texts>("texts"), options_of(parameters)))
    attach(vector);
  return Json::object();
}

Json Embedder::rerank(const Json& parameters) const {
  return Json::array(model_.rerank(parameters.get<std::string_view>("query"),
                                   parameters.get<Texts>("texts"), options_of(parameters)));
}

}  // namespace weft::web
