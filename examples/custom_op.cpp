// A custom op solves Kepler's equation, and gradient descent through it finds the shape of an
// orbit.

#include <weft/weft.h>

#include <cmath>
#include <iostream>

using namespace weft;

/// From times M and an eccentricity e, the angles E for which E - e · sin E = M, by Newton's
/// method.
Tensors solve(const Tensors& arguments) {
  const Tensor& time = arguments[0];
  const Tensor& e = arguments[1];
  Tensor angle = time;
  for (int i = 0; i < 8; ++i) angle -= (angle - e * sin(angle) - time) / (1 - e * cos(angle));
  return {angle};
}

/// The equation itself gives (1 - e · cos E) dE = dM + sin E de, so no iteration need be kept.
Tensors solve_gradient(const Tensors& arguments, const Tensors& results,
                       const Tensors& cotangents) {
  const Tensor& angle = results[0];
  const Tensor for_time = cotangents[0] / (1 - arguments[1] * cos(angle));
  return {for_time, sum(for_time * sin(angle))};
}

int main(int argc, char** argv) {
  const Device device = Device::open(argc > 1 ? argv[1] : "auto");
  const TensorFunction kepler = custom_op(solve, solve_gradient);
  const Tensor times = linspace(0, 6, 16, DType::F32, device);
  const Tensor true_eccentricity = scalar(0.6, DType::F32, device);

  const GradientCheck check = check_gradients(kepler, {times, true_eccentricity});
  std::cout << check << '\n';

  // Where the planet is along the orbit's long axis, with its sun at 0.
  const auto places = [&](const Tensor& e) { return cos(kepler({times, e})[0]) - e; };
  const Tensor seen = places(true_eccentricity) + 0.01 * normal({16}, random_key(1, device));

  const Variable eccentricity(scalar(0.1, DType::F32, device));
  const optim::TrainingStep step(
      {eccentricity},
      [&](const Tensors& batch) { return mse_loss(places(eccentricity.value()), batch[0]); },
      {.optimizer = optim::Sgd{.momentum = 0.5}});
  for (int i = 0; i < 50; ++i) step({{seen}}, 0.05);

  const auto found = eccentricity.value().item<float>();
  std::cout << "eccentricity: " << found << ", and in truth 0.6\n";
  return check.passed && std::abs(found - 0.6) < 0.01 ? 0 : 1;
}
