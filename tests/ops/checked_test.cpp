#include <weft/checked.h>
#include <weft/ops.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "support/devices.h"
#include "support/expect_error.h"

namespace weft::test {
namespace {

using Values = std::vector<double>;
using Setting = std::tuple<std::string, DType>;

/// Shapes and options are the same throughout, so that few kernels are compiled.
class Checked : public testing::TestWithParam<Setting> {
 protected:
  static const Device& device() { return test::device(std::get<0>(GetParam())); }
  static bool is_wide() { return std::get<1>(GetParam()) == DType::F64; }
  static double tolerance() { return is_wide() ? 1e-10 : 1e-5; }
  static double largest() {
    return is_wide() ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  }

  static Tensor floats(const Values& values) {
    const Shape shape{std::ssize(values)};
    if (is_wide()) return tensor(values, shape, device());
    return tensor(std::vector<float>(values.begin(), values.end()), shape, device());
  }

  static Tensor terms(const Values& p, const Values& t, const Values& weights = {1, 1},
                      const Values& mask = {1, 1}) {
    return checked_cross_entropy_terms(
        floats(p), floats(t),
        {.multi_label = true, .weights = floats(weights), .mask = floats(mask)});
  }

  static AdamState step(const Values& parameters, const Values& gradient, const Values& first,
                        const Values& second, std::int64_t iteration = 2) {
    return checked_adam_step({floats(parameters), floats(first), floats(second)}, floats(gradient),
                             iteration, {.rate = 0.01});
  }
};

TEST_P(Checked, CrossEntropyTermsAreWeightedMaskedAndClamped) {
  const Tensor result = terms({0.8, 0.2}, {1, 0}, {2, 3}, {1, 0});
  EXPECT_TRUE(all_close(result, {-2 * std::log(0.8), 0}, tolerance()));
  EXPECT_EQ(result.device(), device());
  EXPECT_EQ(result.dtype(), std::get<1>(GetParam()));

  const double most = -std::log(is_wide() ? 1e-12 : 1e-7);
  EXPECT_TRUE(all_close(terms({0, 1}, {1, 0}), {most, most}, tolerance()));
  EXPECT_TRUE(all_close(terms({-3, 7}, {0.5, 0.25}), {most / 2, most * 0.75}, tolerance()));
}

TEST_P(Checked, CrossEntropyTermsNameTheFirstBrokenRule) {
  const Values p{0.8, 0.2};
  const Values t{1, 0};
  EXPECT_REFUSED(terms({}, {}, {}, {}), "empty");
  EXPECT_REFUSED(terms(p, {1}), "unequal shapes", "[2] and [1]");
  EXPECT_REFUSED(terms(p, t, {1, 1}, {1, 1, 1}), "unequal shapes");
  for (const double bad : {std::nan(""), HUGE_VAL, -HUGE_VAL}) {
    EXPECT_REFUSED(terms({0.5, bad}, {2, 0}), "a probability that is not finite");
    EXPECT_REFUSED(terms(p, {2, bad}), "a target that is not finite");
    EXPECT_REFUSED(terms(p, t, {-1, bad}), "a weight that is not finite");
    EXPECT_REFUSED(terms(p, t, {1, 1}, {1, bad}), "mask other than 0 or 1");
  }
  EXPECT_REFUSED(terms(p, {1, 1.001}, {-1, 1}), "target outside [0, 1]");
  EXPECT_REFUSED(terms(p, {-0.001, 0}), "target outside [0, 1]");
  EXPECT_REFUSED(terms(p, t, {1, -0.5}, {2, 0}), "negative weight");
  EXPECT_REFUSED(terms(p, t, {1, 1}, {0.5, 1}), "mask other than 0 or 1");
  EXPECT_TRUE(fails([] { static_cast<void>(terms({0, 0}, {1, 1}, {1, largest()})); },
                    ErrorKind::Numeric, {"result that is not finite"}));
}

TEST_P(Checked, AdamStepsFromNoMomentsAndOn) {
  const Values gradient{0.1, -0.2, 0.3};
  const AdamState first =
      checked_adam_step({floats({1, 2, 3})}, floats(gradient), 1, {.rate = 0.01});
  EXPECT_TRUE(all_close(first.parameters, {0.990000001, 2.0099999995, 2.9900000003}, tolerance()));
  EXPECT_TRUE(all_close(first.first_moment, {0.01, -0.02, 0.03}, tolerance() / 100));
  EXPECT_TRUE(all_close(first.second_moment, {1e-5, 4e-5, 9e-5}, tolerance() / 1e5));
  EXPECT_EQ(first.parameters.device(), device());

  // Under a steady gradient, every corrected step is the first one again.
  const AdamState second = checked_adam_step(first, floats(gradient), 2, {.rate = 0.01});
  EXPECT_TRUE(all_close(second.parameters, {0.980000002, 2.019999999, 2.98000000067}, tolerance()));
}

TEST_P(Checked, AdamNamesTheFirstBrokenRule) {
  const Values x{1, 2, 3};
  EXPECT_REFUSED(step(x, x, x, x, 0), "iteration 0");
  const auto with = [&](const AdamStepOptions& settings) {
    return checked_adam_step({floats(x)}, floats(x), 1, settings);
  };
  for (const double bad : {0.0, -1.0, std::nan(""), HUGE_VAL}) {
    EXPECT_REFUSED(with({.rate = bad}), "rate", "positive and finite");
    EXPECT_REFUSED(with({.epsilon = bad}), "epsilon", "positive and finite");
  }
  for (const double bad : {1.0, -0.1, std::nan("")}) {
    EXPECT_REFUSED(with({.beta1 = bad}), "decay", "[0, 1)");
    EXPECT_REFUSED(with({.beta2 = bad}), "decay", "[0, 1)");
  }
  EXPECT_REFUSED(step({}, {}, {}, {}), "empty");
  EXPECT_REFUSED(step(x, x, x, {1}), "unequal shapes");
  for (const Values& bad : {Values{1, 2, NAN}, Values{-HUGE_VAL, 2, 3}}) {
    EXPECT_REFUSED(step(bad, bad, x, x), "a parameter that is not finite");
    EXPECT_REFUSED(step(x, bad, bad, x), "a gradient that is not finite");
    EXPECT_REFUSED(step(x, x, bad, bad), "a first moment that is not finite");
    EXPECT_REFUSED(step(x, x, x, bad), "a second moment that is not finite");
  }
  EXPECT_REFUSED(step(x, x, x, {1, -1, 1}), "negative second moment");

  const AdamState state{floats(x), floats(x), floats(x)};
  EXPECT_TRUE(
      fails([&] { static_cast<void>(checked_adam_step(state, floats({1, largest(), 1}), 2)); },
            ErrorKind::Numeric, {"result that is not finite"}));
  for (const Tensor& kept : {state.parameters, state.first_moment, state.second_moment}) {
    EXPECT_TRUE(all_close(kept, x, 0));
  }
}

std::vector<Setting> settings() {
  std::vector<Setting> result;
  for (const std::string& name : full_size_devices()) {
    result.emplace_back(name, DType::F32);
    if (name != "baseline") result.emplace_back(name, DType::F64);
  }
  return result;
}

INSTANTIATE_TEST_SUITE_P(, Checked, testing::ValuesIn(settings()), [](const auto& info) {
  return std::get<0>(info.param) + "_" + std::string(to_string(std::get<1>(info.param)));
});

TEST(CheckedTypes, AreAllF32OrAllF64) {
  const auto of = [](DType dtype) { return full({2}, 1, dtype, device()); };
  EXPECT_REFUSED(checked_cross_entropy_terms(of(DType::F16), of(DType::F16)), "f16", "f32 or f64");
  EXPECT_REFUSED(checked_adam_step({of(DType::F32)}, of(DType::F64), 1), "unequal types");
  const Tensor half = of(DType::F32) / 2;
  EXPECT_TRUE(all_close(checked_cross_entropy_terms(half, half, {.mask = of(DType::Bool)}),
                        Values(2, std::log(2.0) / 2)));
}

// On this device, these elements take several buffers and more than a grid.
TEST(CheckedBeyondOneDispatch, ReachesTheLastElement) {
  const std::vector<std::string> names = all_devices();
  const Device& on = device(std::ranges::count(names, "tiny_limits") > 0 ? "tiny_limits" : "cpu");
  constexpr std::int64_t kCount = 6401;
  std::vector<float> values(kCount, 0.5F);
  const Tensor good = tensor(values, {kCount}, on);
  values.back() = NAN;
  const Tensor bad = tensor(values, {kCount}, on);

  EXPECT_TRUE(
      all_close(checked_cross_entropy_terms(good, tensor(std::vector(kCount, 1.0F), {kCount}, on)),
                Values(kCount, std::log(2.0)), 1e-5));
  EXPECT_REFUSED(checked_cross_entropy_terms(good, bad), "a target that is not finite");
  EXPECT_TRUE(all_close(
      checked_adam_step({good}, tensor(std::vector(kCount, 2.0F), {kCount}, on), 1).parameters,
      Values(kCount, 0.499), 1e-5));
  EXPECT_REFUSED(checked_adam_step({good}, bad, 1), "a gradient that is not finite");
}

}  // namespace
}  // namespace weft::test
