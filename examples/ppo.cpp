// Proximal policy optimisation (Schulman et al., 2017) balances a pole on a cart. Many carts run at
// once, and the physics is tensor code too, so nothing leaves the device.

#include <weft/weft.h>

#include <iostream>
#include <utility>
#include <vector>

using namespace weft;

constexpr int kCarts = 32;
constexpr int kHorizon = 64;
constexpr double kDiscount = 0.99;
constexpr double kLambda = 0.95;
constexpr double kClip = 0.2;

/// A state [carts, 4] is the cart's place and speed, and the pole's angle and spin.
Tensor fresh_state(const Tensor& key) { return 0.1 * uniform({kCarts, 4}, key) - 0.05; }

/// The state 0.02 s after a push to the left (0) or to the right (1), and whether the pole is still
/// up and the cart on its track.
std::pair<Tensor, Tensor> advance(const Tensor& state, const Tensor& action) {
  constexpr double kGravity = 9.8;
  constexpr double kPoleMass = 0.1;
  constexpr double kMass = 1.1;
  constexpr double kHalfPole = 0.5;
  const Tensor speed = select(state, 1, 1);
  const Tensor angle = select(state, 1, 2);
  const Tensor spin = select(state, 1, 3);

  const Tensor force = where(action == 1, 10, -10);
  const Tensor push = (force + kPoleMass * kHalfPole * square(spin) * sin(angle)) / kMass;
  const Tensor spin_rate = (kGravity * sin(angle) - cos(angle) * push) /
                           (kHalfPole * (4.0 / 3 - kPoleMass * square(cos(angle)) / kMass));
  const Tensor speed_rate = push - kPoleMass * kHalfPole * spin_rate * cos(angle) / kMass;
  const Tensor next = state + 0.02 * stack({speed, speed_rate, spin, spin_rate}, 1);
  return {next, (abs(select(next, 1, 0)) < 2.4) & (abs(select(next, 1, 2)) < 0.21)};
}

class Network {
 public:
  Network(const nn::Parameters& parameters, std::int64_t out)
      : hidden_(parameters.scope("hidden"), 4, 32),
        output_(parameters.scope("output"), 32, out, {.deviation = 0.01F}) {}

  Tensor operator()(const Tensor& state) const {
    const Tensor usual_sizes = tensor({1.0F, 1.0F, 0.1F, 1.0F}, {4}, state.device());
    return output_(tanh(hidden_(state / usual_sizes)));
  }

 private:
  nn::Linear hidden_;
  nn::Linear output_;
};

int main(int argc, char** argv) {
  const Device device = Device::open(argc > 1 ? argv[1] : "auto");
  const nn::Parameters parameters(nn::random_parameters(1, device));
  const Network policy(parameters.scope("policy"), 2);
  const Network critic(parameters.scope("critic"), 1);
  const auto value = [&](const Tensor& state) { return squeeze(critic(state), -1); };

  // One move of every cart, which starts afresh if it fails.
  const Variable carts(fresh_state(random_key(0, device)));
  const Compiled move = compile([&](const Tensors& key) {
    const Tensor state = carts.value();
    const Tensor action = categorical(policy(state), fold_key(key[0], 0));
    const auto [next, is_up] = advance(state, action);
    carts.assign(where(unsqueeze(is_up, 1), next, fresh_state(fold_key(key[0], 1))));
    return Tensors{state, action, cast(is_up, DType::F32)};
  });

  // Makes a batch of the moves [time, carts]. A failure costs 1. The advantage of a move sums the
  // critic's surprises from then on, A[t] = surprise[t] + γλ · A[t + 1]: a scan against time.
  const Compiled assess = compile([&](const Tensors& moves) {
    const Tensor& states = moves[0];
    const Tensor& is_up = moves[2];
    const Tensor values = value(concatenate({states, unsqueeze(carts.value(), 0)}, 0));
    const Tensor before = slice(values, 0, 0, -1);
    const Tensor surprise = is_up - 1 + kDiscount * is_up * slice(values, 0, 1, {}) - before;
    const Tensor advantage =
        flip(linear_scan(flip(kDiscount * kLambda * is_up, 0), flip(surprise, 0), 0), 0);
    return Tensors{states, moves[1], categorical_log_probability(policy(states), moves[1]),
                   (advantage - mean(advantage)) / (standard_deviation(advantage) + 1e-8),
                   before + advantage};
  });

  const optim::TrainingStep improve(parameters.trainable(), [&](const Tensors& batch) {
    const Tensor logits = policy(batch[0]);
    const Tensor ratio = exp(categorical_log_probability(logits, batch[1]) - batch[2]);
    const Tensor gain = minimum(ratio * batch[3], clamp(ratio, 1 - kClip, 1 + kClip) * batch[3]);
    return mse_loss(value(batch[0]), batch[4]) - mean(gain + 0.01 * categorical_entropy(logits));
  });

  std::uint64_t seed = 1;
  const auto play = [&](int steps) {
    std::vector<Tensors> moves(3);
    for (int t = 0; t < steps; ++t) {
      const Tensors parts = move({random_key(seed++, device)});
      for (int i = 0; i < 3; ++i) moves[i].push_back(parts[i]);
    }
    return Tensors{stack(moves[0]), stack(moves[1]), stack(moves[2])};
  };
  const optim::Schedule schedule{.rate = 0.003, .steps = 60};
  for (int round = 1; round <= schedule.steps; ++round) {
    const Tensors moves = play(kHorizon);
    const Tensors batch = assess(moves);
    for (int epoch = 0; epoch < 8; ++epoch) improve({batch}, schedule.at(round));
    if (round % 10 == 0) {
      std::cout << "round " << round << ": " << sum(1 - moves[2]).item<float>() << " failures\n";
    }
  }

  // Pushed at random, a pole falls within about 20 moves.
  carts.assign(fresh_state(random_key(seed++, device)));
  const Tensor has_not_failed = cumulative_sum(1 - play(500)[2], 0) == 0;
  const auto lasts = mean(sum(has_not_failed, {0})).item<float>();
  std::cout << "a pole stays up for " << lasts << " of 500 moves\n";
  return lasts > 120 ? 0 : 1;
}
