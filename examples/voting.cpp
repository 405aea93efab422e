// Three small language models each learn one sentence, and then vote on the next letter of all
// three. A chair reads their hidden states, and learns whose vote to trust at each place.

#include <weft/weft.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <string_view>

using namespace weft;

constexpr std::array<std::string_view, 3> kSentences{"the weaver throws a shuttle of wool",
                                                     "a comet returns every seventy years",
                                                     "knead the dough, then let it double"};

/// A model of this width, trained to predict each row of `text` [rows, length].
LanguageModel expert(const Tensor& text, std::int64_t width) {
  const ModelConfig config{
      .layers = 1, .heads = 2, .width = width, .context = text.size(1), .vocabulary = 128};
  LanguageModel model = LanguageModel::random(config, width, text.device(), {.for_training = true});
  const optim::TrainingStep step(model.parameters().trainable(), [&](const Tensors& batch) {
    return model.loss(batch[0], batch[1]) / batch[1].count();
  });
  for (int i = 0; i < 200; ++i) step({{slice(text, 1, 0, -1), slice(text, 1, 1, {})}}, 0.01);
  return model;
}

int main(int argc, char** argv) {
  const Device device = Device::open(argc > 1 ? argv[1] : "auto");
  std::vector<int> letters;
  for (const auto sentence : kSentences) {
    letters.insert(letters.end(), sentence.begin(), sentence.end());
  }
  const Tensor text = tensor(letters, {3, std::ssize(kSentences[0])}, device);
  const Tensor ids = slice(text, 1, 0, -1);
  const Tensor next = slice(text, 1, 1, {});
  const auto accuracy = [&](const Tensor& scores) {
    return mean(argmax(scores, -1) == next).item<float>();
  };

  // The models differ in width: they need only share their tokens.
  Tensors states;
  Tensors votes;
  float best_alone = 0;
  for (int i = 0; i < 3; ++i) {
    const LanguageModel model = expert(slice(text, 0, i, i + 1), 24 + 8 * i);
    const Activations inside = model.look_inside(ids);
    states.push_back(inside.normalized);
    votes.push_back(log_softmax(model.logits_from_hidden(inside.hidden.back())));
    std::cout << "model " << i << " alone: " << accuracy(votes[i]) << '\n';
    best_alone = std::max(best_alone, accuracy(votes[i]));
  }
  const Tensor all_states = concatenate(states, -1);  // [rows, length, the sum of the widths]
  const Tensor all_votes = stack(votes, 2);           // [rows, length, models, letters]

  // ln Σ trust · p(letter), over the models.
  const nn::Parameters parameters(nn::random_parameters(1, device));
  const nn::Linear chair(parameters, all_states.size(-1), 3);
  const auto verdict = [&] {
    return logsumexp(unsqueeze(log_softmax(chair(all_states)), -1) + all_votes, {2});
  };
  const optim::TrainingStep step(
      parameters.trainable(), [&](const Tensors& batch) { return nll_loss(verdict(), batch[0]); });
  for (int i = 0; i < 200; ++i) step({{next}}, 0.02);

  const float together = accuracy(verdict());
  std::cout << "with equal votes: " << accuracy(logsumexp(all_votes, {2})) << '\n'
            << "with the chair: " << together << '\n';
  return together > 0.9 && best_alone < 0.6 ? 0 : 1;
}
