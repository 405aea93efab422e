#pragma once

#include <functional>

#include "formats/json.h"
#include "server/embedder.h"
#include "server/reply.h"

// OpenAI's /v1/embeddings, and /v1/rerank as Cohere and Jina have it. `heed` throws if the client
// has left.

namespace weft::server {

/// As a JSON array. Millions of numbers are too many to pass through `Json`.
[[nodiscard]] std::string as_array(const std::vector<float>& vector);

struct Retrieved {
  std::size_t texts = 0;
  std::size_t tokens = 0;
  std::function<void(const Write&)> write;  ///< The body, which may take many megabytes.
};

[[nodiscard]] Retrieved answer_embeddings(const Json& body, Embedder& embedder,
                                          const std::function<void()>& heed);
[[nodiscard]] Retrieved answer_rerank(const Json& body, Embedder& embedder,
                                      const std::function<void()>& heed);

}  // namespace weft::server
