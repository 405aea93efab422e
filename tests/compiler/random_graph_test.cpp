// Random functions give the same values compiled, with all fusion and in-place writing, as they do
// when each op is evaluated by itself.

#include <gtest/gtest.h>
#include <weft/ops.h>
#include <weft/transforms.h>

#include <random>

#include "support/devices.h"
#include "support/spy_device.h"

namespace weft::test {
namespace {

constexpr std::int64_t kSide = 4;
constexpr int kSteps = 40;

/// Applies random ops to a pool of square matrices, and assigns some results to Variables.
class RandomFunction {
 public:
  RandomFunction(std::uint32_t seed, std::vector<Variable> variables, bool is_stepwise)
      : random_(seed), variables_(std::move(variables)), is_stepwise_(is_stepwise) {}

  Tensors operator()(const Tensors& arguments) {
    pool_ = arguments;
    for (int step = 0; step < kSteps; ++step) {
      pool_.push_back(done(next()));
      if (below(6) == 0) variable().assign(pick());
    }
    return {pool_.back(), pick(), pick()};
  }

 private:
  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }
  const Variable& variable() { return variables_[below(variables_.size())]; }

  /// Mostly a recent one, so that chains form.
  Tensor pick() {
    const std::size_t reach = below(3) == 0 ? pool_.size() : std::min<std::size_t>(pool_.size(), 3);
    return pool_[pool_.size() - 1 - below(reach)];
  }

  Tensor done(const Tensor& x) const {
    if (is_stepwise_) evaluate({x});
    return x;
  }

  Tensor next() {
    const Tensor a = pick();
    const Tensor b = pick();
    const int axis = below(2);
    const std::int64_t cut = below(kSide + 1);
    const Shape square{kSide, kSide};
    switch (below(16)) {
      case 0: return done(a + b) * 0.5;
      case 1: return tanh(done(a * b));
      case 2: return transpose(a);
      case 3: return done(matmul(a, b)) * 0.25;
      case 4: return a - done(mean(b, {axis}, true));
      case 5: return a * done(sin(done(sum(b))));
      case 6:
        return concatenate({done(slice(a, axis, cut, kSide)), done(slice(b, axis, 0, cut))}, axis);
      case 7: return slice(done(concatenate({a, b}, axis)), axis, cut, cut + kSide);
      case 8: return reshape(done(permute(reshape(a, {2, 2, kSide}), {2, 0, 1})), square);
      case 9: return rms_norm(a, done(reshape(slice(b, axis, 1, 2), {kSide})), 1);
      case 10: return cos(done(a + reshape(arange(kSide * kSide, DType::F32, a.device()), square)));
      case 11: return full(square, static_cast<double>(cut) / 2, DType::F32, a.device());
      case 12: return broadcast_to(done(slice(a, axis, 2, 3)), square);
      case 13:
        return reshape(concatenate({done(reshape(slice(a, 1, 0, 2), {-1})),
                                    done(reshape(-slice(b, 0, 1, 3), {-1}))},
                                   0),
                       square);
      default: return variable().value();
    }
  }

  std::mt19937 random_;
  std::vector<Variable> variables_;
  bool is_stepwise_;
  Tensors pool_;
};

/// Two Variables of their own, and two that are packed.
std::vector<Variable> make_variables(const Device& device) {
  std::vector<Variable> variables(4);
  std::uint32_t seed = 0;
  for (Variable& variable : variables) {
    variable = Variable(random_tensor({kSide, kSide}, seed++, device));
  }
  static_cast<void>(Variable::pack({variables[2], variables[3]}));
  return variables;
}

Tensors make_arguments(const Device& device) {
  return {random_tensor({kSide, kSide}, 8, device), random_tensor({kSide, kSide}, 9, device)};
}

void expect_same_values(const Device& device, std::uint32_t seed) {
  const std::vector<Variable> ours = make_variables(device);
  const std::vector<Variable> theirs = make_variables(test::device());
  const Compiled compiled = compile(RandomFunction(seed, ours, false));
  for (int call = 0; call < 2; ++call) {
    const Tensors actual = compiled(make_arguments(device));
    const Tensors expected = RandomFunction(seed, theirs, true)(make_arguments(test::device()));
    for (std::size_t i = 0; i < actual.size(); ++i) {
      ASSERT_TRUE(all_close(actual[i], expected[i], 1e-3)) << "seed " << seed << ", result " << i;
    }
    for (std::size_t i = 0; i < ours.size(); ++i) {
      ASSERT_TRUE(all_close(ours[i].value(), theirs[i].value(), 1e-3))
          << "seed " << seed << ", Variable " << i;
    }
  }
}

TEST(RandomGraphs, CompileToTheSameValues) {
  const SpyDevice spy;
  for (std::uint32_t seed = 0; seed < 200 && !HasFailure(); ++seed)
    expect_same_values(spy.device(), seed);
}

TEST(RandomGraphs, CompileToTheSameValuesWithFewBindings) {
  const SpyDevice spy({.max_bindings = 4});
  for (std::uint32_t seed = 1000; seed < 1200 && !HasFailure(); ++seed)
    expect_same_values(spy.device(), seed);
}

using RandomGraphsOnGpus = DeviceTest;

TEST_P(RandomGraphsOnGpus, CompileToTheSameValues) {
  for (std::uint32_t seed = 0; seed < 2 && !HasFailure(); ++seed)
    expect_same_values(device(), seed);
}

INSTANTIATE_TEST_SUITE_P(, RandomGraphsOnGpus, testing::ValuesIn(gpu_devices()), device_name);

}  // namespace
}  // namespace weft::test
