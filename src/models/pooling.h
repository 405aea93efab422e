#pragma once

#include <weft/language_model.h>

#include <map>
#include <optional>
#include <string>

#include "base/file.h"
#include "formats/gguf_metadata.h"

namespace weft::models {

/// How a model makes one vector, or one score, of a text's tokens. A folder says so in the files of
/// sentence-transformers, and a GGUF file in its keys.
struct Pooling {
  enum class Mode : std::uint8_t { Mean, First, Last, Max, SumOverRoot, RisingMean };

  Mode mode = Mode::Mean;
  bool normalizes = false;
  bool is_reranker = false;  ///< The first token goes through `Architecture::classify`.
  bool has_sigmoid = false;  ///< On that score.
  bool lowercases = false;
  std::int64_t max_tokens = 0;  ///< 0 takes the context.
  std::map<std::string, std::string> prompts{};
  std::string default_prompt{};  ///< One of their names.
};

/// Nothing for a decoder whose files say nothing of it. Refuses by name what Weft would not honour.
[[nodiscard]] std::optional<Pooling> read_pooling(const Path& model, const ModelConfig& config);

/// These add to what the rest of a model has written.
void write_pooling(const Pooling& pooling, const ModelConfig& config, GgufMetadata& metadata);
void write_pooling(const Pooling& pooling, const ModelConfig& config, const Path& folder);

}  // namespace weft::models
