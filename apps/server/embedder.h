#pragma once

#include <weft/embedding.h>

#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace weft::server {

struct NamedEmbeddingModel {
  std::string name;
  EmbeddingModel model;
};

/// Runs an embedding model for all clients. Whichever finds the model free runs all the work that
/// has gathered meanwhile, as one batch.
class Embedder {
 public:
  using Inputs = std::span<const EmbeddingModel::Input>;
  using Vectors = std::vector<std::vector<float>>;

  explicit Embedder(NamedEmbeddingModel served);

  [[nodiscard]] const std::string& name() const { return served_.name; }
  [[nodiscard]] const EmbeddingModel& model() const { return served_.model; }

  /// A long list goes in slices, between which others get their turn and `heed` may throw.
  [[nodiscard]] Vectors run(Inputs inputs, const std::function<void()>& heed);

 private:
  struct Slice {
    Inputs inputs;
    Vectors vectors{};
    std::optional<std::string> fault{};
  };

  void run_waiting();

  NamedEmbeddingModel served_;
  std::mutex running_;
  std::mutex mutex_;  ///< Guards `waiting_`.
  std::vector<Slice*> waiting_;
};

}  // namespace weft::server
