#pragma once

#include <weft/device.h>
#include <weft/language_model.h>
#include <weft/tokenizer.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// How an `EmbeddingModel` is held and run.
struct EmbeddingOptions {
  ModelOptions weights{};                ///< As for `LanguageModel::load`.
  std::optional<Precision> precision{};  ///< As in `InferenceOptions`.
};

/// The settings of `EmbeddingModel::embed` and `rerank`.
struct EmbedOptions {
  /// Cuts a text that exceeds the model's limit, as sentence-transformers does. By default such a
  /// text is refused, since its end would count for nothing.
  bool truncate = false;
  /// Puts the model's own prompt of this name, such as "query", before each text. A model that has
  /// no prompts ignores it.
  std::string prompt_name{};
  /// If positive, keeps only so many of each vector's first values, before it is normalised.
  std::int64_t dimensions = 0;
};

/// A model that turns texts into vectors, or that scores how well documents answer a query.
class WEFT_API EmbeddingModel {
 public:
  /// The tokens of one text, or of a query and a document.
  struct Input {
    std::vector<std::int32_t> ids;
    std::size_t document = 0;  ///< Where the document begins, if there is one.
  };

  /// Loads a folder, a GGUF file or a model on the hub, as `LanguageModel::load` does. It pools as
  /// the files of sentence-transformers say, and a BERT without any takes the mean.
  [[nodiscard]] static EmbeddingModel load(const std::string& source, const Device& device,
                                           const EmbeddingOptions& options = {});

  /// One vector for each text. Texts are packed side by side, so many short ones cost no padding.
  [[nodiscard]] std::vector<std::vector<float>> embed(std::span<const std::string> texts,
                                                      const EmbedOptions& options = {}) const;

  /// For a model that `is_reranker`: a score for each document, which is higher for a better one.
  [[nodiscard]] std::vector<float> rerank(std::string_view query,
                                          std::span<const std::string> documents,
                                          const EmbedOptions& options = {}) const;

  /// The steps of those two, for a caller that counts tokens or joins several clients' work.
  /// Threads may call the first three at once.
  [[nodiscard]] Input input_of(std::string_view text, const EmbedOptions& options = {}) const;
  /// The same for a reranker.
  [[nodiscard]] Input input_of(std::string_view query, std::string_view document,
                               const EmbedOptions& options) const;
  /// Shortens one of `run`'s vectors to `EmbedOptions::dimensions`.
  void shorten(std::vector<float>& vector, const EmbedOptions& options) const;
  /// A vector for each input. A reranker's has just the score.
  [[nodiscard]] std::vector<std::vector<float>> run(std::span<const Input> inputs) const;

  /// Whether it is a cross-encoder, which has `rerank` and not `embed`.
  [[nodiscard]] bool is_reranker() const;
  /// The size of a vector.
  [[nodiscard]] std::int64_t dimensions() const;
  /// The most tokens of one input.
  [[nodiscard]] std::int64_t max_tokens() const;

 private:
  struct WEFT_PRIVATE Contents;
  explicit EmbeddingModel(std::shared_ptr<const Contents> contents);

  detail::Handle<const Contents> contents_;
};

}  // namespace weft
