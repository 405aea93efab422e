#pragma once

#include <weft/embedding.h>

#include "formats/json.h"

namespace weft::web {

/// A model that embeds or reranks. Parameters and results are those of ../weft/protocol.ts.
class Embedder {
 public:
  Embedder(const Json& parameters, const Device& device);

  [[nodiscard]] Json info() const;
  [[nodiscard]] Json embed(const Json& parameters) const;
  [[nodiscard]] Json rerank(const Json& parameters) const;

 private:
  EmbeddingModel model_;
};

}  // namespace weft::web
