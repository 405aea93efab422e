#include "base/utf8.h"

#include <gtest/gtest.h>

#include "base/encoding.h"
#include "support/expect_error.h"

namespace weft::test {
namespace {

using namespace std::string_literals;

TEST(Utf8, EveryCodePointButTheSurrogatesRoundTrips) {
  for (char32_t code = 0; code <= 0x10FFFF; ++code) {
    std::string text;
    utf8::append(text, code);
    const utf8::Character character = utf8::first_character(text);
    const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    ASSERT_TRUE(surrogate ? !character.valid()
                          : character.code == code && character.size == text.size())
        << static_cast<unsigned>(code);
  }
}

TEST(Utf8, RefusesOverlongAndOversizedForms) {
  for (const char* text :
       {"\xC0\x80", "\xE0\x9F\xBF", "\xF0\x8F\xBF\xBF", "\xF4\x90\x80\x80", "\x80"}) {
    EXPECT_FALSE(utf8::is_valid(text));
  }
  EXPECT_EQ(utf8::valid_prefix("aé\xFF"), 3U);
}

// The example of maximal subparts in chapter 3 of the Unicode Standard.
TEST(Utf8, ReplacesEachMaximalInvalidPartOnce) {
  EXPECT_EQ(utf8::replace_invalid("\x61\xF1\x80\x80\xE1\x80\xC2\x62\x80\x63\x80\xBF\x64"),
            "a\uFFFD\uFFFD\uFFFDb\uFFFDc\uFFFD\uFFFDd");
}

TEST(Utf8, HoldsBackOnlyWhatCanStillBeCompleted) {
  EXPECT_EQ(utf8::complete_prefix(""), 0U);
  EXPECT_EQ(utf8::complete_prefix("a\xF0"), 1U);
  EXPECT_EQ(utf8::complete_prefix("a\xF0\x9F\x98"), 1U);
  EXPECT_EQ(utf8::complete_prefix("a\xF0\x9F\x98\x80"), 5U);
  EXPECT_EQ(utf8::complete_prefix("a\xED\xA0"), 3U);
  EXPECT_EQ(utf8::complete_prefix("a\x80"), 2U);
}

TEST(Utf8, SpellsOutWhatATerminalWouldActOn) {
  EXPECT_EQ(utf8::for_terminal("a\x1B[2J\r\n\té\r\u009B\x7F\x9B"),
            "a\\x1b[2J\n\té\\x0d\\x9b\\x7f\uFFFD");
}

TEST(Utf8, ConvertsTextAsEditorsSaveIt) {
  const auto saved = [](const std::string& bytes) { return to_utf8(bytes, "a.txt"); };
  EXPECT_EQ(saved("\xFF\xFEH\0\x3D\xD8\x00\xDE"s), "H\U0001F600");
  EXPECT_EQ(saved("\xFE\xFF\0H\xD8\x3D\xDE\x00"s), "H\U0001F600");
  EXPECT_EQ(saved("\xFF\xFE\0\0\x00\xF6\x01\0"s), "\U0001F600");
  EXPECT_TRUE(test::fails([&] { saved("\xFF\xFE\x3D\xD8H\0i"s); }, ErrorKind::InvalidFile,
                          {"a.txt", "UTF-16LE"}));
  EXPECT_EQ(saved("caf\xE9"), "caf\xE9");
}

}  // namespace
}  // namespace weft::test
