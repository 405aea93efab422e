#include "formats/token_file.h"

#include <vector>

#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

using namespace std::string_literals;
using Ids = std::vector<std::int32_t>;

Ids all_of(const TokenFile& file) {
  Ids ids(file.size());
  file.read(0, ids);
  return ids;
}

std::string header(std::int32_t magic, std::int32_t version, std::int32_t count) {
  Ids words{magic, version, count};
  words.resize(256);
  return std::string(text_of(std::as_bytes(std::span(words))));
}

TEST(TokenFile, ReadsBareIds) {
  const TempFolder folder;
  const TokenFile file(folder.write("train.bin", "\x01\0\x50\xC4\xFF\xFF"s));
  EXPECT_EQ(all_of(file), (Ids{1, 50256, 65535}));
  Ids two(2);
  file.read(1, two);
  EXPECT_EQ(two, (Ids{50256, 65535}));
  EXPECT_TRUE(fails([&] { file.read(2, two); }, ErrorKind::InvalidArgument, {"has 3"}));
  EXPECT_EQ(TokenFile(folder.write("empty.bin", "")).size(), 0);
}

TEST(TokenFile, WritesTheNarrowestOfLlmCsLayouts) {
  const TempFolder folder;
  const Path path = folder / "tokens.bin";
  write_token_file(path, Ids{2, 65535});
  EXPECT_EQ(read_file(path), header(20240520, 1, 2) + "\x02\0\xFF\xFF"s);
  EXPECT_EQ(all_of(TokenFile(path)), (Ids{2, 65535}));
  write_token_file(path, Ids{65536});
  EXPECT_EQ(read_file(path), header(20240801, 7, 1) + "\0\0\x01\0"s);
  EXPECT_EQ(all_of(TokenFile(path)), Ids{65536});
}

TEST(TokenFile, FindsAnIdBeyondTheVocabulary) {
  const TempFolder folder;
  Ids ids(70000, 64);
  ids.back() = 65;
  write_token_file(folder / "t.bin", ids);
  const TokenFile file(folder / "t.bin");
  EXPECT_NO_THROW(file.check_ids(66));
  EXPECT_TRUE(fails([&] { file.check_ids(65); }, ErrorKind::InvalidFile, {"id 65", "69999"}));
  const TokenFile huge(folder.write("huge.bin", header(20240801, 7, 1) + "\xFF\xFF\xFF\xFF"));
  EXPECT_TRUE(fails([&] { huge.check_ids(65); }, ErrorKind::InvalidFile, {"4294967295"}));
}

TEST(TokenFile, RefusesWhatIsNotOne) {
  const TempFolder folder;
  const auto refuses = [&](const std::string& contents, std::string_view words,
                           ErrorKind kind = ErrorKind::InvalidFile) {
    return fails([&] { (void)TokenFile(folder.write("t.bin", contents)); }, kind, {"t.bin", words});
  };
  EXPECT_TRUE(refuses("abc", "odd number"));
  EXPECT_TRUE(refuses(header(20240520, 1, 2) + "ab", "cut off"));
  EXPECT_TRUE(refuses(header(20240520, 1, 2).substr(0, 6), "cut off"));
  EXPECT_TRUE(refuses(header(20240520, 1, 0) + "ab", "damaged"));
  EXPECT_TRUE(refuses(header(20240520, 2, 0), "version 2", ErrorKind::Unsupported));
  EXPECT_TRUE(refuses("version https://git-lfs.github.com/spec/v1", "LFS"));
  EXPECT_TRUE(refuses("\x93NUMPY\x01\0"s, ".npy"));
}

}  // namespace
}  // namespace weft::test
