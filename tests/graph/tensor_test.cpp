#include <gtest/gtest.h>
#include <weft/ops.h>

#include <cmath>
#include <sstream>

#include "support/devices.h"
#include "support/expect_error.h"
#include "support/spy_device.h"

namespace weft::test {
namespace {

Tensor floats(const Shape& shape) { return zeros(shape, DType::F32, device()); }
Tensor ints(const Shape& shape) { return zeros(shape, DType::I32, device()); }

std::string printed(const Tensor& x) {
  std::ostringstream stream;
  stream << x;
  return stream.str();
}

TEST(Tensor, IsLazyAndIsComputedOnce) {
  const SpyDevice spy;
  const Tensor y = tensor({1.0F, 2.0F}, {2}, spy.device()) * 3;
  EXPECT_EQ(spy.device().stats().dispatches, 0U);
  EXPECT_EQ(y.to_vector<float>(), (std::vector{3.0F, 6.0F}));
  EXPECT_EQ(y.to_vector<std::int32_t>(), (std::vector{3, 6}));
  EXPECT_EQ(spy.device().stats().dispatches, 1U);
}

TEST(Tensor, ConvertsToTheNearestInteger) {
  EXPECT_EQ(tensor({-1.5F, 1e20F, NAN}, {3}, device()).to_vector<std::int32_t>(),
            (std::vector{-1, INT32_MAX, 0}));
}

TEST(Tensor, Prints) {
  EXPECT_EQ(printed(tensor({1.0F, 2.5F, -3.0F, 4.0F}, {2, 2}, device())),
            "f32[2, 2] [[1, 2.5], [-3, 4]]");
  EXPECT_EQ(printed(arange(20, DType::I32, device())), "i32[20] [0, 1, 2, ..., 17, 18, 19]");
  EXPECT_EQ(printed(ints({}) < 1), "bool[] true");
  EXPECT_EQ(printed(floats({2, 0})), "f32[2, 0] [[], []]");
}

TEST(Tensor, PromotesTypes) {
  const Tensor half = zeros({}, DType::F16, device());
  EXPECT_EQ((half * 2).dtype(), DType::F16);
  EXPECT_EQ((half + ints({})).dtype(), DType::F16);
  EXPECT_EQ((half + floats({})).dtype(), DType::F32);
  EXPECT_EQ(sum(half).dtype(), DType::F32);
  EXPECT_EQ(((half > 0) + (half > 0)).dtype(), DType::I32);
}

TEST(Tensor, MayBeEmpty) {
  EXPECT_TRUE(all_close(sum(floats({0, 2}), {0}) + 1, {1, 1}));
  EXPECT_TRUE(all_close(matmul(floats({1, 0}), floats({0, 2})) + 1, {1, 1}));
  EXPECT_TRUE(all_close(concatenate({floats({0}), floats({1}) + 2}, 0), {2}));
  EXPECT_TRUE(all_close(classifier_loss(floats({0, 2}), floats({3, 2}), ints({0})), {0}));
  EXPECT_TRUE(exp(tensor(std::vector<float>{}, {0, 3}, device())).to_vector<float>().empty());
}

TEST(Tensor, SurvivesAVeryDeepGraph) {
  Tensor total = tensor({0.0F}, {}, device());
  for (int i = 0; i < 30000; ++i) total = total + 1;
  EXPECT_EQ(total.item<float>(), 30000);
  for (int i = 0; i < 300000; ++i) total = -total;  // Dropped unevaluated.
}

TEST(Tensor, MovesBetweenDevicesOnlyWhenAsked) {
  const SpyDevice other;
  const Tensor there = tensor({2.0F}, {1}, other.device());
  EXPECT_REFUSED(floats({1}) + there, "opened twice", "to_device");
  EXPECT_TRUE(all_close(floats({1}) + to_device(there, device()), {2}));
}

TEST(Errors, ComeAtOnceForATypeThatTheDeviceLacks) {
  const SpyDevice gpu;
  EXPECT_TRUE(fails([&] { static_cast<void>(zeros({1}, DType::F64, gpu.device())); },
                    ErrorKind::Unsupported, {"f64"}));
}

TEST(Errors, NameBadShapes) {
  EXPECT_REFUSED(floats({2, 3}) + floats({4}), "add", "[2, 3]", "[4]");
  EXPECT_REFUSED(matmul(floats({2, 3}), floats({4, 5})), "matmul", "[2, 3]", "[4, 5]");
  EXPECT_REFUSED(linear(floats({3}), floats({3, 5}), floats({3})), "linear", "bias");
  EXPECT_REFUSED(reshape(floats({6}), {4}), "reshape", "[6]", "[4]");
  EXPECT_REFUSED(reshape(floats({6}), {-1, -1}), "reshape");
  EXPECT_REFUSED(reshape(floats({0}), {-1, 0}), "reshape");
  EXPECT_REFUSED(permute(floats({2, 3}), {0, 0}), "permute");
  EXPECT_REFUSED(broadcast_to(floats({2, 3}), {3}), "broadcast_to");
  EXPECT_REFUSED(split(floats({4}), 0, {5, -1}), "split");
  EXPECT_REFUSED(concatenate({floats({2, 3}), floats({2})}, 1), "concatenate");
  EXPECT_REFUSED(sum(floats({2}), {1}), "axis 1");
  EXPECT_REFUSED(sum(floats({2}), {0, -1}), "twice");
  EXPECT_REFUSED(max(floats({0})), "without elements");
  EXPECT_REFUSED(floats({-2}), "negative");
  EXPECT_REFUSED(floats({1LL << 31, 1LL << 31}), "too large");
  EXPECT_REFUSED(layer_norm(floats({2, 3}), floats({2}), {}), "layer_norm", "[2]");
  EXPECT_REFUSED(cross_entropy(floats({2, 3}), ints({3})), "cross_entropy");
  EXPECT_REFUSED(attention(floats({1, 2, 3, 4}), floats({1, 2, 2, 4}), floats({1, 2, 2, 4})),
                 "divides");
  EXPECT_REFUSED(attention(floats({1, 3, 1, 4}), floats({1, 2, 1, 4}), floats({1, 2, 1, 4})),
                 "see none");
}

TEST(Errors, NameBadTypesAndValues) {
  EXPECT_REFUSED(exp(ints({1})), "exp", "i32");
  EXPECT_REFUSED(ints({1}) * 0.5, "0.5", "i32");
  EXPECT_REFUSED(ints({1}) + zeros({1}, DType::U32, device()), "i32", "u32");
  EXPECT_REFUSED(where(floats({1}), 1, 0), "bool");
  EXPECT_REFUSED(take_rows(floats({2, 2}), floats({1})), "take_rows");
  EXPECT_REFUSED(dropout(floats({1}), 1, random_key(0, device())), "below 1");
  EXPECT_REFUSED(uniform({2}, ints({})), "random_key");
  EXPECT_REFUSED(tensor({1.0F}, {2}, device()), "needs 2 values");
  EXPECT_REFUSED(floats({2}).item<float>(), "one element");
  EXPECT_REFUSED(floats({2}).read({}), "8 bytes");
  EXPECT_REFUSED(floats({1}) + Tensor(), "missing");
  EXPECT_REFUSED(Variable().value(), "missing");
}

}  // namespace
}  // namespace weft::test
