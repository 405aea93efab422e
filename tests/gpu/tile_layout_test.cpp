#include "gpu/kernels/tile_layout.h"

#include <gtest/gtest.h>

namespace weft::gpu {
namespace {

/// What the probe finds where both tiles lie as PTX documents the left operand of mma.m16n8k16.
std::vector<float> ptx_layout() {
  std::vector<float> found;
  for (int i = 0; i < 2 * 32 * 8; ++i) {
    const int lane = i / 8 % 32;
    const int element = i % 8;
    const int row = (lane / 4) + (element / 2 % 2 * 8);
    const int column = (lane % 4 * 2) + (element % 2) + (element / 4 * 8);
    found.push_back(static_cast<float>((row * 16) + column));
  }
  return found;
}

TEST(TileLayout, IsReadFromAProbe) {
  const std::optional<TileLayout> layout = read_probe(ptx_layout(), 32, {16, 16, 16});
  ASSERT_TRUE(layout);
  EXPECT_EQ(layout->rows, (std::vector{0, 8}));
  EXPECT_EQ(layout->columns, (std::vector{0, 1, 8, 9}));
  EXPECT_EQ(layout->lane_bits[1].column, 4);
  EXPECT_EQ(layout->lane_bits[2].row, 1);
}

TEST(TileLayout, IsRefusedWhereTheTwoTilesDiffer) {
  std::vector<float> found = ptx_layout();
  std::swap(found[256], found[257]);
  EXPECT_FALSE(read_probe(found, 32, {16, 16, 16}));
}

TEST(TileLayout, IsRefusedWhereLanesFollowNoPattern) {
  std::vector<float> found = ptx_layout();
  for (const int tile : {0, 256}) std::swap(found[tile + (3 * 8)], found[tile + (5 * 8)]);
  EXPECT_FALSE(read_probe(found, 32, {16, 16, 16}));
  EXPECT_FALSE(read_probe(std::vector<float>(512), 32, {16, 16, 16}));
}

}  // namespace
}  // namespace weft::gpu
