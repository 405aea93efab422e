#include "cpu/backend.h"

#include <weft/ops.h>

#include <array>

#include "support/devices.h"

namespace weft::cpu {
namespace {

using compiler::Term;
using compiler::View;
using Floats = std::array<float, 32>;

Floats filled(float value) {
  Floats values;
  values.fill(value);
  return values;
}

Floats finish(runtime::Download& download) {
  Floats values{};
  download.finish(std::as_writable_bytes(std::span(values)));
  return values;
}

void write(runtime::Backend& backend, runtime::Buffer& buffer, const Floats& values) {
  backend.write(buffer, std::as_bytes(std::span(values)));
}

TEST(CpuBackend, AFormulaLoadsBeforeItStores) {
  const auto backend = make_backend(1);
  compiler::Slots slots;
  const View a = slots.add(DType::F32, {32});
  const View b = slots.add(DType::F32, {32});
  const compiler::Formula swap{
      32,
      {{.kind = Term::Kind::Load, .view = a}, {.kind = Term::Kind::Load, .view = b}},
      {{0, b}, {1, a}}};
  const auto first = backend->allocate(sizeof(Floats));
  const auto second = backend->allocate(sizeof(Floats));
  write(*backend, *first, filled(1));
  write(*backend, *second, filled(2));

  const runtime::Kernels kernels = backend->lower({.epilogue = swap}, slots);
  backend->run(*backend->bind(kernels, std::array{first.get(), second.get()}));
  EXPECT_EQ(finish(*backend->download(*first, sizeof(Floats))), filled(2));
  EXPECT_EQ(finish(*backend->download(*second, sizeof(Floats))), filled(1));
}

TEST(CpuBackend, ATermComputedInPlaceSparesLaterReaders) {
  const auto backend = make_backend(1);
  compiler::Slots slots;
  const View a = slots.add(DType::F32, {32});
  const View b = slots.add(DType::F32, {32});
  const auto apply = [](ops::Scalar function, int left, int right) {
    return Term{.kind = Term::Kind::Apply, .function = function, .arguments = {left, right}};
  };
  // a, b = a · a, a · a + a
  const compiler::Formula formula{32,
                                  {{.kind = Term::Kind::Load, .view = a},
                                   apply(ops::Scalar::Multiply, 0, 0),
                                   apply(ops::Scalar::Add, 1, 0)},
                                  {{1, a}, {2, b}}};
  const auto first = backend->allocate(sizeof(Floats));
  const auto second = backend->allocate(sizeof(Floats));
  write(*backend, *first, filled(3));

  const runtime::Kernels kernels = backend->lower({.epilogue = formula}, slots);
  backend->run(*backend->bind(kernels, std::array{first.get(), second.get()}));
  EXPECT_EQ(finish(*backend->download(*first, sizeof(Floats))), filled(9));
  EXPECT_EQ(finish(*backend->download(*second, sizeof(Floats))), filled(12));
}

TEST(CpuBackend, ADownloadMissesLaterWork) {
  const auto backend = make_backend(1);
  const auto buffer = backend->allocate(sizeof(Floats));
  write(*backend, *buffer, filled(1));
  const auto download = backend->download(*buffer, sizeof(Floats));
  write(*backend, *buffer, filled(2));
  EXPECT_EQ(finish(*download), filled(1));
}

TEST(CpuBackend, ReportsItsThreads) { EXPECT_EQ(make_backend(3)->info().limits.at("threads"), 3); }

TEST(CpuBackend, AWrongLayoutStaysInsideTheCache) {
  const Device& cpu = test::device();
  const Tensor before = test::random_tensor({2, 2, 2, 1, 4}, 0, cpu);
  const Variable cache(before);
  const Tensor x = test::random_tensor({3, 2, 1, 4}, 1, cpu);
  const CacheLayout layout{
      .spans = tensor(std::vector<std::int32_t>{0, 99, -5, 2, INT32_MAX, 2}, {3, 2}, cpu),
      .blocks = tensor(std::vector<std::int32_t>{2, -1, 0, 1, 0, 1}, {3, 2}, cpu)};
  EXPECT_TRUE(
      test::all_close(cached_attention(x, x, x, cache, layout), std::vector<double>(24), 0));
  EXPECT_TRUE(test::all_close(cache.value(), before, 0));
}

}  // namespace
}  // namespace weft::cpu
