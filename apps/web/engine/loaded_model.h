#pragma once

#include <weft/generate.h>
#include <weft/language_model.h>
#include <weft/tokenizer.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/json.h"

namespace weft::web {

/// Weights of this type, or as their file has them if it is empty.
[[nodiscard]] ModelOptions options_for(const std::string& type);
/// `options` with the settings that a call gives.
[[nodiscard]] GenerateOptions over(GenerateOptions options, const Json& given);
/// `text` is what `next` gave, and `given_ids` counts the ids of earlier pieces.
[[nodiscard]] Json piece_of(const std::optional<std::string>& text, const Generation& so_far,
                            std::size_t& given_ids);

/// A model with its tokenizer. Parameters and results are those of ../weft/protocol.ts.
class LoadedModel {
 public:
  LoadedModel(const Json& parameters, const Device& device);

  [[nodiscard]] Json info() const;
  [[nodiscard]] const LanguageModel& model() const { return model_; }
  [[nodiscard]] const Tokenizer& tokenizer() const { return tokenizer_; }
  [[nodiscard]] InferenceOptions inference_options() const {
    return {.context = context_, .kv_type = kv_type_};
  }
  /// For the options that a call leaves out.
  [[nodiscard]] GenerateOptions defaults() const;

  [[nodiscard]] Json score(const Json& parameters) const;
  void generate(const Json& parameters);
  [[nodiscard]] Json next(bool cancel);

 private:
  Tokenizer tokenizer_;  // First, so that a folder without one is refused before its weights load.
  LanguageModel model_;
  std::int64_t context_;
  std::optional<KvType> kv_type_;
  std::optional<Generator> generator_;  ///< Made when first needed, since its KV cache is large.
  std::size_t given_ids_ = 0;
};

}  // namespace weft::web
