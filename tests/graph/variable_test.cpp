#include <gtest/gtest.h>
#include <weft/ops.h>
#include <weft/transforms.h>

#include "support/devices.h"
#include "support/expect_error.h"
#include "support/spy_device.h"

namespace weft::test {
namespace {

Variable filled(const Shape& shape, double value, const Device& on = device()) {
  return Variable(full(shape, value, DType::F32, on));
}

TEST(Variable, LeavesOldValuesAsTheyWere) {
  const Variable variable = filled({2}, 1);
  const Tensor before = variable.value();
  variable.assign(before + 1);
  EXPECT_TRUE(all_close(variable.value(), {2, 2}));
  EXPECT_TRUE(all_close(before, {1, 1}));
}

TEST(Variable, KeepsItsShapeAndType) {
  EXPECT_TRUE(fails([] { filled({2}, 1).assign(filled({3}, 1).value()); },
                    ErrorKind::InvalidArgument, {"f32[2]", "f32[3]"}));
}

TEST(Variable, MakesAnEagerLoopNeitherRecomputeNorGrow) {
  SpyDevice spy;
  const Variable weight = filled({1}, 0, spy.device());
  const Variable momentum = filled({1}, 0, spy.device());
  const auto train = [&](int steps) {
    const std::uint64_t before = spy.device().stats().dispatches;
    for (int step = 0; step < steps; ++step) {
      const auto [loss, gradients] =
          value_and_grad([&] { return sum(square(weight.value() - 3)); }, {weight});
      momentum.assign(momentum.value() * 0.5 + gradients[0]);
      weight.assign(weight.value() - momentum.value() * 0.1);
      evaluate({loss});
    }
    return std::pair(spy.device().stats().dispatches - before, spy.device().stats().bytes);
  };
  train(5);
  spy.take_tasks();
  const auto early = train(20);
  EXPECT_EQ(train(20), early);
  EXPECT_TRUE(spy.take_tasks().empty());
  EXPECT_NEAR(weight.value().item<float>(), 3, 1e-4);
}

TEST(Pack, PutsAlignedMembersFirstWithoutPadding) {
  const Variable odd = filled({3}, 1);
  const Variable aligned = filled({2, 64}, 2);
  const Variable flat = Variable::pack({odd, aligned});
  EXPECT_EQ(flat.value().shape(), Shape{131});
  EXPECT_TRUE(all_close(slice(flat.value(), 0, 127, 129), {2, 1}));
  EXPECT_EQ(aligned.value().shape(), (Shape{2, 64}));
  EXPECT_EQ(Variable::pack({odd, aligned}), flat);
}

TEST(Pack, LetsAssignmentsGoBothWays) {
  const Variable a = filled({2}, 1);
  const Variable b = filled({1}, 2);
  const Variable flat = Variable::pack({a, b});
  flat.assign(flat.value() * 10);
  EXPECT_TRUE(all_close(b.value(), {20}));
  a.assign(a.value() + 1);
  EXPECT_TRUE(all_close(flat.value(), {11, 11, 20}));
}

TEST(Pack, GivesGradientsForTheWholeAndForMembers) {
  const Variable a = filled({2}, 3);
  const Variable b = filled({1}, 5);
  const Variable unused = filled({1}, 7);
  const Variable flat = Variable::pack({a, unused, b});
  const Tensors gradients =
      value_and_grad([&] { return sum(a.value() * b.value()); }, {flat, b}).second;
  EXPECT_TRUE(all_close(gradients[0], {5, 5, 0, 6}));
  EXPECT_TRUE(all_close(gradients[1], {6}));
}

TEST(Pack, NeedsTwiceTheMemoryAndOnlyBriefly) {
  const SpyDevice spy({.computes = false});
  std::vector<Variable> members;
  for (int i = 0; i < 30; ++i) {
    members.push_back(filled({1000}, i, spy.device()));
    evaluate({members.back().value()});
  }
  evaluate({Variable::pack(members).value()});
  EXPECT_EQ(spy.device().stats().bytes, 120000U);
  EXPECT_EQ(spy.device().stats().peak_bytes, 240000U);
}

TEST(Pack, RefusesRepeatsAndMixedTypes) {
  const Variable a = filled({1}, 0);
  const Variable counter(zeros({1}, DType::I32, device()));
  EXPECT_TRUE(fails([&] { static_cast<void>(Variable::pack({a, a})); }, ErrorKind::InvalidArgument,
                    {"twice"}));
  EXPECT_TRUE(fails([&] { static_cast<void>(Variable::pack({a, counter})); },
                    ErrorKind::InvalidArgument, {"i32"}));
}

}  // namespace
}  // namespace weft::test
