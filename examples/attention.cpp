// Causal attention, written in basic ops, learns to name the largest digit so far.

#include <weft/weft.h>

#include <cmath>
#include <iostream>
#include <limits>

using namespace weft;

constexpr int kDigits = 10;
constexpr int kLength = 8;
constexpr int kWidth = 16;

/// Whether the place of each row may look at the place of each column.
Tensor causal_mask(const Device& device) {
  return tril(ones({kLength, kLength}, DType::Bool, device));
}

/// softmax(q kᵀ / √width) v, for q, k and v [batch, length, width].
Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v) {
  const Tensor scores = matmul(q, transpose(k)) / std::sqrt(kWidth);
  const double never = -std::numeric_limits<double>::infinity();
  return matmul(softmax(where(causal_mask(q.device()), scores, never)), v);
}

/// Digits [count, length], and at each place the largest up to there.
Tensors examples(std::int64_t count, const Tensor& key) {
  const Tensor digits = cast(uniform({count, kLength}, key) * kDigits, DType::I32);
  return {digits, max(where(causal_mask(key.device()), unsqueeze(digits, 1), 0), {2})};
}

int main(int argc, char** argv) {
  const Device device = Device::open(argc > 1 ? argv[1] : "auto");
  const nn::Parameters parameters(nn::random_parameters(1, device));
  const nn::Embedding embed(parameters.scope("embedding"), kDigits, kWidth, 1);
  const nn::Linear project(parameters.scope("qkv"), kWidth, 3 * kWidth);
  const nn::Linear head(parameters.scope("head"), kWidth, kDigits);
  const auto logits = [&](const Tensor& digits) {
    const Tensors qkv = split(project(embed(digits)), -1, {kWidth, kWidth, kWidth});
    return head(attend(qkv[0], qkv[1], qkv[2]));
  };

  const optim::TrainingStep step(parameters.trainable(), [&](const Tensors& batch) {
    return cross_entropy_loss(logits(batch[0]), batch[1]);
  });
  for (int i = 1; i <= 200; ++i) {
    const auto pending = step({examples(32, random_key(i, device))}, 0.01);
    if (i % 50 == 0) std::cout << "step " << i << ": loss " << pending.report().loss << '\n';
  }

  const Tensors unseen = examples(200, random_key(0, device));
  const auto accuracy = mean(argmax(logits(unseen[0]), -1) == unseen[1]).item<float>();
  std::cout << "accuracy on new sequences: " << accuracy << '\n';

  // Weft's own `attention` has an axis for heads, and gives the same without storing the scores.
  const Tensor x = embed(unseen[0]);
  const Tensor one_head = unsqueeze(x, 2);
  const Tensor fused = squeeze(attention(one_head, one_head, one_head), 2);
  const auto gap = max(abs(attend(x, x, x) - fused)).item<float>();
  std::cout << "largest difference from weft::attention: " << gap << '\n';
  return accuracy > 0.99 && gap < 1e-4 ? 0 : 1;
}
