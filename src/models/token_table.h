#pragma once

#include <weft/nn.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "ops/classifier.h"

namespace weft::models {

struct Pass;

/// What follows a table's name in that of the rows which an adapter replaces, as in PEFT.
inline constexpr std::string_view kTokenRows = "token_adapter.trainable_tokens_delta";
inline constexpr std::string_view kHeadScope = "lm_head";

/// What a model does to its logits: it multiplies them, and then applies `ops::soft_capped`.
struct LogitShaping {
  double scale = 1;
  float cap = 0;
};

/// A matrix [V, C] with a row for each token: an embedding, a head, or both if they are tied.
///
/// An adapter may replace a few of its rows, or add B A to it. The table may be quantised and is
/// too large to copy at each step, so it stays as it is, and what they change is added to each
/// result. As in PEFT, the rows serve both uses of a tied table, while each use has an A and a B of
/// its own.
class TokenTable {
 public:
  enum class Use : std::uint8_t { Embedding, Head, Both };

  /// Declares "weight", and what the list's adapter has for it.
  TokenTable(const nn::Parameters& root, std::string_view scope, Use use, std::int64_t tokens,
             std::int64_t width, LogitShaping shaping = {});

  /// That of a model's first table.
  [[nodiscard]] static Use first_use(bool is_tied) { return is_tied ? Use::Both : Use::Embedding; }

  /// The rows at the i32 `ids` [...], as [..., C], and at least as wide as f32.
  [[nodiscard]] Tensor embed(const Tensor& ids, const Pass& pass) const;
  /// The logits [..., classes] of the first `classes` tokens, from x [..., C].
  [[nodiscard]] Tensor logits(const Tensor& x, std::int64_t classes) const;
  /// As `classifier_loss`.
  [[nodiscard]] Tensor loss(const Tensor& x, const Tensor& targets) const;
  /// The same for each target on its own.
  [[nodiscard]] Tensor losses(const Tensor& x, const Tensor& targets) const;

 private:
  /// One use of the table.
  struct Side {
    nn::Parameter table;
    Variable a{};  ///< For the embedding it is held as [V, rank], so that its rows are looked up.
    Variable b{};
  };

  void declare_rows(const nn::Parameters& root, std::string_view scope);
  [[nodiscard]] Tensor scaled(const Tensor& x) const;
  [[nodiscard]] ops::Classifier classifier_for(const Tensor& x) const;
  /// From A x to what B takes.
  [[nodiscard]] Tensor narrowed(const Tensor& product) const;
  [[nodiscard]] ops::LowRankLogits low_rank(const Tensor& x) const;
  [[nodiscard]] Tensor replaced_ids(const Device& device) const;
  /// What those rows add to the logits of their tokens.
  [[nodiscard]] ops::ColumnOffsets offsets(const Tensor& x) const;
  /// The adapter's rows less the table's own, [n, C].
  [[nodiscard]] Tensor differences(const Side& side) const;

  Side input_;
  Side output_;
  LogitShaping shaping_;
  double scale_ = 1;  ///< On B A.
  std::vector<std::int32_t> replaced_;
  Variable rows_;  ///< One for each of `replaced_`, and that for each of `stacked_` adapters.
  std::int64_t stacked_ = 0;
};

/// Whether `lora` has an A and a B for the table in this scope.
[[nodiscard]] bool adapts_table(const nn::LoraConfig& lora, std::string_view scope);

/// The first value of the parameter `name`, which ends in `kTokenRows`: the rows that `base` has.
[[nodiscard]] Tensor original_rows(const nn::Parameters& base, const nn::LoraConfig& lora,
                                   std::string_view name, const Device& device);

/// The tokens whose rows `lora` replaces in the table that `name` begins with.
[[nodiscard]] const std::vector<std::int32_t>& replaced_tokens(const nn::LoraConfig& lora,
                                                               std::string_view name);

}  // namespace weft::models
