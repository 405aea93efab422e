#include <gtest/gtest.h>
#include <weft/ops.h>
#include <weft/transforms.h>

#include <thread>

#include "support/devices.h"
#include "support/expect_error.h"
#include "support/spy_device.h"

namespace weft::test {
namespace {

class Compile : public DeviceTest {
 protected:
  static Tensor scalar(float value) { return tensor(std::vector{value}, {}, device()); }
  static Tensor ones(const Shape& shape) { return full(shape, 1, DType::F32, device()); }

  /// Adds its argument to `total`, and returns the new value.
  static Compiled adder(const Variable& total) {
    return compile([total](const Tensors& x) {
      total.assign(total.value() + x[0]);
      return Tensors{total.value()};
    });
  }
};

TEST_P(Compile, GivesAValueAndItsGradient) {
  const auto x = tensor({1.0F, 2.0F, 3.0F, 4.0F}, {2, 2}, device());
  const auto w = tensor({0.5F, -1.0F, 0.25F, 0.5F}, {2, 2}, device());
  const auto loss = [&](const Tensor& v) { return mean(silu(matmul(x, v))); };
  const auto [value, gradient] = value_and_grad(loss)(w);
  // x·w is 1, 0, 2.5, -1, where SiLU's slopes are 0.927671, 0.5, 1.099401, 0.072329.
  EXPECT_TRUE(all_close(value, {0.693118}));
  EXPECT_TRUE(all_close(gradient, {1.056468, 0.179247, 1.563236, 0.322329}));
}

TEST_P(Compile, KeepsResultsValidThroughLaterCalls) {
  for (const std::int64_t count : {1, 20000}) {
    const Compiled add = adder(Variable(ones({count})));
    Tensors results;
    for (int call = 0; call < 6; ++call) results.push_back(add({scalar(1)})[0]);
    for (int call = 6; call-- > 0;) EXPECT_EQ(results[call].to_vector<float>().back(), call + 2);
  }
}

TEST_P(Compile, ReplaysWithoutNewObjectsOrMemory) {
  const Compiled add = adder(Variable(ones({20000})));
  Tensor last;
  const auto run = [&] {
    for (int call = 0; call < 4; ++call) last = add({scalar(1)})[0];
    device().synchronize();
    return std::pair(device().stats().objects, device().stats().bytes);
  };
  run();
  const auto early = run();
  EXPECT_EQ(run(), early);
}

TEST_P(Compile, DoublesAVariableInPlace) {
  const Variable x(tensor({1.0F, 2.0F}, {2}, device()));
  const Compiled twice = compile([&](const Tensors&) {
    x.assign(x.value() + x.value());
    return Tensors{};
  });
  twice();
  const Tensor held = x.value();
  const Tensor pending = x.value() + 1;
  twice();
  EXPECT_TRUE(all_close(x.value(), {4, 8}, 0));
  EXPECT_TRUE(all_close(held, {2, 4}, 0));
  EXPECT_TRUE(all_close(pending, {3, 5}, 0));
}

TEST_P(Compile, SwapsVariablesAndTakesOneTensorTwice) {
  const Variable a(scalar(1));
  const Variable b(scalar(2));
  const Compiled swap = compile([&](const Tensors& x) {
    const Tensor old = a.value();
    a.assign(b.value());
    b.assign(old);
    return Tensors{x[0] + x[1], old, old};
  });
  swap({scalar(0), scalar(0)});
  const Tensors results = swap({a.value(), a.value()});
  EXPECT_EQ(results[0].item<float>(), 4);
  EXPECT_EQ(results[1].item<float>(), 2);
  EXPECT_EQ(results[2].item<float>(), 2);
  EXPECT_EQ(a.value().item<float>(), 1);
  EXPECT_EQ(b.value().item<float>(), 2);
}

TEST_P(Compile, ServesManyThreads) {
  const Variable total(scalar(0));
  const Compiled add = adder(total);
  const Tensor shared = scalar(3) - 2;
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int call = 0; call < 10; ++call) {
        EXPECT_GE(add({shared})[0].item<float>(), 1);
        const auto loss = [&] { return total.value() * shared; };
        EXPECT_EQ(value_and_grad(loss, {total}).second[0].item<float>(), 1);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(total.value().item<float>(), 40);
}

INSTANTIATE_TEST_SUITE_P(, Compile, testing::ValuesIn(full_size_devices()), device_name);

Tensor scalar(float value) { return tensor(std::vector{value}, {}, device()); }

TEST(Tracing, HappensOncePerShapeTypeAndPrecision) {
  int traces = 0;
  const Compiled negate = compile([&](const Tensors& x) {
    ++traces;
    return Tensors{-x[0]};
  });
  EXPECT_EQ(negate({scalar(1)})[0].item<float>(), -1);
  EXPECT_EQ(negate({scalar(2)})[0].item<float>(), -2);
  EXPECT_EQ(traces, 1);
  negate({zeros({0}, DType::F32, device())});
  negate({zeros({}, DType::I32, device())});
  const PrecisionScope mixed(Precision::Mixed);
  negate({scalar(1)});
  EXPECT_EQ(traces, 4);
}

TEST(Tracing, ReadsVariablesAtEachCallAndCapturedTensorsOnce) {
  const Variable variable(scalar(1));
  const Tensor captured = variable.value() * 10;
  const Compiled both =
      compile([&](const Tensors&) { return Tensors{captured + variable.value()}; });
  EXPECT_EQ(both()[0].item<float>(), 11);
  variable.assign(scalar(1) + 1);
  EXPECT_EQ(both()[0].item<float>(), 12);
}

TEST(Tracing, FollowsAVariableThatIsPackedLater) {
  const Variable member(scalar(1));
  const Compiled read = compile([&](const Tensors&) { return Tensors{member.value()}; });
  for (const float expected : {2.0F, 3.0F}) {
    read();
    const Variable flat = Variable::pack({Variable(scalar(0)), member});
    flat.assign(flat.value() + 1);
    EXPECT_EQ(read()[0].item<float>(), expected);
  }
}

TEST(Tracing, SeesThroughCompiledFunctions) {
  const Compiled cube = compile([](const Tensors& x) { return Tensors{x[0] * x[0] * x[0]}; });
  const Compiled slope = compile([&](const Tensors& x) {
    return value_and_grad([&](const Tensors& v) { return cube(v)[0]; }, x).second;
  });
  EXPECT_EQ(slope({scalar(2)})[0].item<float>(), 12);
}

TEST(Tracing, RefusesReadsAndLeavesNoEffect) {
  const Variable variable(scalar(1));
  Tensor leaked;
  const Compiled peek = compile([&](const Tensors& x) {
    variable.assign(x[0]);
    leaked = x[0] + 1;
    return Tensors{scalar(leaked.item<float>())};
  });
  EXPECT_TRUE(
      fails([&] { peek({scalar(5)}); }, ErrorKind::InvalidArgument, {"while compile traces"}));
  EXPECT_EQ(variable.value().item<float>(), 1);
  EXPECT_TRUE(fails([&] { evaluate({leaked}); }, ErrorKind::InvalidArgument, {"no value outside"}));
  const Compiled make = compile([](const Tensors& x) { return Tensors{Variable(x[0]).value()}; });
  EXPECT_TRUE(fails([&] { make({scalar(5)}); }, ErrorKind::InvalidArgument, {"make a Variable"}));
  EXPECT_TRUE(fails([] { Compiled()(); }, ErrorKind::InvalidArgument, {"no function"}));
}

TEST(Replay, IsOneSubmissionWithItsSmallResults) {
  const SpyDevice spy;
  const Compiled total = compile([](const Tensors& x) { return Tensors{sum(matmul(x[0], x[0]))}; });
  total({random_tensor({4, 4}, 1, spy.device())});
  const DeviceStats before = spy.device().stats();
  EXPECT_EQ(total({tensor(std::vector(16, 1.0F), {4, 4}, spy.device())})[0].item<float>(), 64);
  EXPECT_EQ(spy.device().stats().submissions, before.submissions + 1);
  EXPECT_EQ(spy.device().stats().objects, before.objects);
}

TEST(Replay, TakesItsOwnResultsAndAssignedValuesWithoutNewObjects) {
  const SpyDevice spy;
  const auto number = [&](float value) { return tensor(std::vector{value}, {}, spy.device()); };
  const Variable rate(number(1));
  const Compiled scale = compile([&](const Tensors& x) { return Tensors{x[0] * rate.value()}; });
  const Tensor first = scale({number(1)})[0];
  const std::uint64_t objects = spy.device().stats().objects;
  Tensor product = first;
  for (int factor = 2; factor <= 5; ++factor) {
    rate.assign(number(static_cast<float>(factor)));
    product = scale({product})[0];
  }
  EXPECT_EQ(product.item<float>(), 120);
  EXPECT_EQ(scale({first})[0].item<float>(), 5);
  EXPECT_EQ(spy.device().stats().objects, objects);

  const Tensor old_rate = rate.value();
  rate.assign(number(7));
  EXPECT_EQ(scale({first})[0].item<float>(), 7);
  EXPECT_EQ(old_rate.item<float>(), 5);
}

TEST(Replay, PlansWithoutAllocating) {
  const SpyDevice spy;
  const Compiled chain =
      compile([](const Tensors& x) { return Tensors{matmul(matmul(x[0], x[0]), x[0])}; });
  EXPECT_EQ(chain.planned_bytes({zeros({8, 8}, DType::F32, spy.device())}), 2U * 8 * 8 * 4);
  EXPECT_EQ(spy.device().stats().objects, 0U);
}

TEST(Open, RefusesBadOptions) {
  EXPECT_TRUE(fails([] { static_cast<void>(Device::open("cpu", {.threads = -1})); },
                    ErrorKind::InvalidArgument, {"threads"}));
}

}  // namespace
}  // namespace weft::test
