#include "generate/stop_filter.h"

#include "support/expect_error.h"

namespace weft::inference {
namespace {

TEST(StopFilter, EndsAtTheSamePlaceHoweverTheTextIsCut) {
  const std::string text = "a girl, a little girl named Lily";
  for (std::size_t size = 1; size <= text.size(); ++size) {
    StopFilter filter({"Lily", "girl named"});
    std::string passed;
    for (std::size_t at = 0; at < text.size(); at += size)
      passed += filter.push(text.substr(at, size));
    EXPECT_TRUE(filter.stopped());
    EXPECT_EQ(passed + filter.finish(), "a girl, a little ") << "pieces of " << size;
  }
}

TEST(StopFilter, HoldsBackOnlyWhatMayBeginAStopString) {
  StopFilter filter({"aab"});
  EXPECT_EQ(filter.push("xa"), "x");
  EXPECT_EQ(filter.push("aa"), "a");
  EXPECT_EQ(filter.push("ca"), "aac");
  EXPECT_EQ(filter.finish(), "a");
  EXPECT_FALSE(filter.stopped());
}

TEST(StopFilter, RefusesAnEmptyOrBrokenStopString) {
  for (const char* stop : {"", "\xE6\xAD"}) {
    EXPECT_TRUE(test::fails([&] { const StopFilter filter({stop}); }, ErrorKind::InvalidArgument));
  }
}

}  // namespace
}  // namespace weft::inference
