// Deep Q-learning (Mnih et al., 2015) finds the shortest way through a maze. The world is ordinary
// C++; the network learns from a memory of past moves, towards an older copy of itself.

#include <weft/weft.h>

#include <array>
#include <iostream>
#include <random>
#include <string>
#include <string_view>

using namespace weft;

constexpr std::string_view kMaze =
    "#######"
    "#S..#G#"
    "#.#.#.#"
    "#.#...#"
    "#..O#.#"
    "#.....#"
    "#######";
constexpr int kSide = 7;
constexpr int kShortestWay = 8;
constexpr std::array kSteps{-kSide, kSide, -1, 1};
constexpr double kDiscount = 0.9;

struct Move {
  int from;
  int action;
  int to;
  int reward;  ///< 1 at the goal G, and -1 in the pit O. Either ends the episode.
};

Move walk(int from, int action) {
  const int to = kMaze[from + kSteps[action]] == '#' ? from : from + kSteps[action];
  return {from, action, to,
          static_cast<int>(kMaze[to] == 'G') - static_cast<int>(kMaze[to] == 'O')};
}

struct QNetwork {
  explicit QNetwork(const Device& device) : parameters(nn::random_parameters(1, device)) {}

  /// The worth [..., 4] of each action in each of `cells` [...].
  Tensor operator()(const Tensor& cells) const { return output(relu(embed(cells))); }

  nn::Parameters parameters;
  nn::Embedding embed{parameters.scope("embedding"), kSide * kSide, 32, 0.3F};
  nn::Linear output{parameters.scope("output"), 32, 4};
};

int main(int argc, char** argv) {
  const Device device = Device::open(argc > 1 ? argv[1] : "auto");
  const QNetwork online(device);
  const QNetwork older(device);

  // A batch is [moves, 4], with the fields of a Move.
  const optim::TrainingStep learn(online.parameters.trainable(), [&](const Tensors& batch) {
    const Tensors field = split(batch[0], 1, {1, 1, 1, 1});
    const Tensor& reward = field[3];
    const Tensor target = where(reward == 0, kDiscount * max(older(field[2]), {-1}), reward);
    return mse_loss(gather(online(squeeze(field[0], 1)), 1, field[1]), target);
  });
  const Compiled choose =
      compile([&](const Tensors& x) { return Tensors{argmax(online(x[0]), 0)}; });
  const auto best_action = [&](int cell) {
    return choose({scalar(cell, DType::I32, device)})[0].item<int>();
  };

  constexpr int kStart = kMaze.find('S');
  constexpr int kMoves = 2000;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): every run is the same.
  std::vector<Move> memory;
  for (int i = 0; i < kMoves; ++i) {
    const int cell = memory.empty() || memory.back().reward != 0 ? kStart : memory.back().to;
    const bool explores = static_cast<int>(random() % kMoves) >= i;
    memory.push_back(walk(cell, explores ? static_cast<int>(random() % 4) : best_action(cell)));

    std::vector<int> batch;
    for (int j = 0; j < 32; ++j) {
      const Move& move = memory[random() % memory.size()];
      batch.insert(batch.end(), {move.from, move.action, move.to, move.reward});
    }
    learn({{tensor(batch, {32, 4}, device)}}, 0.005);
    if (i % 50 != 0) continue;
    for (const nn::Parameter& parameter : online.parameters.list()) {
      older.parameters.at(parameter.spec.name).variable.assign(parameter.variable.value());
    }
  }

  std::string map(kMaze);
  Move move{.from = kStart, .action = 0, .to = kStart, .reward = 0};
  for (int i = 0; i < kShortestWay && move.reward == 0; ++i) {
    move = walk(move.to, best_action(move.to));
    map[move.from] = "^v<>"[move.action];
  }
  for (int row = 0; row < kSide; ++row) std::cout << map.substr(row * kSide, kSide) << '\n';
  return move.reward == 1 ? 0 : 1;
}
