#include "server/retrieval.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>

#include "base/fail.h"
#include "server/base64.h"
#include "server/order.h"

namespace weft::server {
namespace {

constexpr std::size_t kMostTexts = 16'384;
// The query is tokenised with each document.
constexpr std::size_t kMostDocuments = 4096;
constexpr std::size_t kLongestQuery = 16'384;

using Inputs = std::vector<EmbeddingModel::Input>;

std::vector<Field> list_in(const Field& field, std::size_t most) {
  std::vector<Field> items = field.json.is_array() ? field.items() : std::vector{field};
  if (items.empty() || items.size() > most) field.reject(concat("from 1 to ", most, " texts"));
  return items;
}

std::size_t tokens_in(const Inputs& inputs) {
  std::size_t tokens = 0;
  for (const auto& input : inputs) tokens += input.ids.size();
  return tokens;
}

Json usage_of(std::size_t tokens) {
  return Json::object({{"prompt_tokens", tokens}, {"total_tokens", tokens}});
}

}  // namespace

std::string as_array(const std::vector<float>& vector) {
  std::string text;
  std::array<char, 32> digits{};
  for (const float value : vector) {
    text += text.empty() ? '[' : ',';
    text.append(digits.data(),
                std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
  }
  return text + ']';
}

Retrieved answer_embeddings(const Json& body, Embedder& embedder,
                            const std::function<void()>& heed) {
  const EmbeddingModel& model = embedder.model();
  Fields fields({body, ""});
  EmbedOptions options{.truncate = fields.is_set("truncate")};
  if (const auto field = fields.find("dimensions"))
    options.dimensions = field->integer(1, model.dimensions());
  if (const auto field = fields.find("prompt_name")) options.prompt_name = field->text();
  const std::optional<Field> format = fields.find("encoding_format");
  const bool in_base64 = format && format->text() == "base64";
  if (format && !in_base64 && format->text() != "float") format->reject("float or base64");
  const Field source = fields.at("input");
  for (const char* key : {"model", "user"}) std::ignore = fields.find(key);
  fields.refuse_others();

  Inputs inputs;
  for (const Field& item : list_in(source, kMostTexts)) {
    // Clients make ids with OpenAI's tokenizer, and those would mean other words here.
    if (!item.json.is_string()) {
      item.reject(
          "text rather than token ids (in LangChain, set check_embedding_ctx_length=False)");
    }
    inputs.push_back(blaming(item, [&] { return model.input_of(item.text(), options); }));
  }
  const auto vectors = std::make_shared<Embedder::Vectors>(embedder.run(inputs, heed));
  for (std::vector<float>& vector : *vectors) model.shorten(vector, options);

  const std::size_t tokens = tokens_in(inputs);
  return {
      inputs.size(), tokens, [=, name = embedder.name()](const Write& write) {
        write(concat(R"({"object":"list","model":)", Json(name).dump(), R"(,"usage":)",
                     usage_of(tokens).dump(), R"(,"data":[)"));
        for (std::size_t i = 0; i < vectors->size(); ++i) {
          const std::vector<float>& vector = (*vectors)[i];
          write(concat(
              i > 0 ? "," : "", R"({"object":"embedding","index":)", i, R"(,"embedding":)",
              in_base64 ? '"' + base64(std::as_bytes(std::span(vector))) + '"' : as_array(vector),
              '}'));
        }
        write("]}");
      }};
}

Retrieved answer_rerank(const Json& body, Embedder& embedder, const std::function<void()>& heed) {
  Fields fields({body, ""});
  const EmbedOptions options{.truncate = fields.is_set("truncate")};
  const Field query = fields.at("query");
  if (query.text().size() > kLongestQuery)
    query.reject(concat("at most ", kLongestQuery, " bytes long"));
  const std::vector<Field> items = list_in(fields.at("documents"), kMostDocuments);
  const std::optional<Field> top = fields.find("top_n");
  const auto kept =
      std::min<std::size_t>(top ? top->integer(1, kUnbounded) : kUnbounded, items.size());
  const bool repeats_documents = fields.is_set("return_documents");
  for (const char* key : {"model", "user"}) std::ignore = fields.find(key);
  fields.refuse_others();

  std::vector<std::string> documents;
  Inputs inputs;
  for (const Field& item : items) {
    documents.push_back(item.json.is_object() ? Fields(item).at("text").text() : item.text());
    inputs.push_back(blaming(
        item, [&] { return embedder.model().input_of(query.text(), documents.back(), options); }));
  }
  const Embedder::Vectors scores = embedder.run(inputs, heed);
  std::vector<std::size_t> best_first(scores.size());
  std::iota(best_first.begin(), best_first.end(), 0);
  std::ranges::stable_sort(best_first, std::greater(), [&](std::size_t i) { return scores[i][0]; });

  Json results = Json::array();
  for (const std::size_t i : std::span(best_first).first(kept)) {
    Json result = Json::object({{"index", i}, {"relevance_score", scores[i][0]}});
    if (repeats_documents) result.add("document", Json::object({{"text", documents[i]}}));
    results.push(std::move(result));
  }
  const std::size_t tokens = tokens_in(inputs);
  const Json reply = Json::object({{"object", "list"},
                                   {"model", embedder.name()},
                                   {"usage", usage_of(tokens)},
                                   {"results", results}});
  return {inputs.size(), tokens, [text = reply.dump()](const Write& write) { write(text); }};
}

}  // namespace weft::server
