#include "gpu/drivers/visibility.h"

#include <gtest/gtest.h>

namespace weft::gpu {
namespace {

/// The names of the adapters that `list` leaves. Two drivers offer the GPU at 0a.
std::string visible(std::string_view list) {
  std::vector<Adapter> adapters{
      {.name = "c", .vendor = kNvidia, .pci_address = "0000:b1:00.0", .uuid = "cc00"},
      {.name = "a", .vendor = kNvidia, .pci_address = "0000:0a:00.0", .uuid = "aa00"},
      {.name = "x", .vendor = kAmd},
      {.name = "A", .vendor = kNvidia, .pci_address = "0000:0a:00.0"},
      {.name = "b", .vendor = kNvidia, .pci_address = "0000:65:00.0", .uuid = "bb12ff"}};
  keep_listed(adapters, kNvidia, list);
  std::string names;
  for (const Adapter& adapter : adapters) names += adapter.name;
  return names;
}

TEST(Visibility, CountsAVendorsGpusOnceEachInTheOrderOfTheBus) {
  EXPECT_EQ(visible("0"), "axA");
  EXPECT_EQ(visible("2, 1"), "cxb");
  EXPECT_EQ(visible("GPU-BB12-ff"), "xb");
}

TEST(Visibility, EndsAtAnEntryThatNamesNoGpu) {
  EXPECT_EQ(visible("1,-1,0"), "xb");
  for (const char* list : {"", "3", "NoDevFiles", "GPU-dd"}) EXPECT_EQ(visible(list), "x") << list;
}

}  // namespace
}  // namespace weft::gpu
