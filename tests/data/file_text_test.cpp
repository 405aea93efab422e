#include "data/file_text.h"

#include <zlib.h>

#include "data/documents.h"
#include "data/read.h"
#include "train/workspace.h"

namespace weft::data {
namespace {

Path gzipped(const Path& path, std::string_view text) {
  gzFile file = ::gzopen(path.string().c_str(), "wb1");
  ::gzfwrite(text.data(), 1, text.size(), file);
  ::gzclose(file);
  return path;
}

// The lines have an odd length, so the blocks of a large file end at every place within them.
TEST(FileText, RecordsAreWholeWhereverABlockEnds) {
  const test::TempFolder folder;
  std::string lines;
  std::string items;
  std::string expected;
  for (int i = 0; i < 4000; ++i) {
    const std::string text = concat(std::string(400 + (i % 7), 'a'), "é€", i);
    lines += concat(R"({"text": ")", text, "\"}\r\n");
    items += concat(i == 0 ? "[" : ",", R"({"text": ")", text, "\"}");
    expected += text + '\n';
  }
  EXPECT_TRUE(records_in(folder.write("a.jsonl", lines)) == expected);
  EXPECT_TRUE(records_in(gzipped(folder / "a.jsonl.gz", lines)) == expected);
  EXPECT_TRUE(records_in(gzipped(folder / "a.json.GZ", items + ']')) == expected);
  EXPECT_TRUE(records_in(gzipped(folder / "a.csv.gz", "text\n" + expected)) == expected);
  for (const char* bad : {"{\"text\": \"\xE9\"}", "{"}) {
    EXPECT_TRUE(test::fails([&] { records_in(gzipped(folder / "b.jsonl.gz", lines + bad)); },
                            ErrorKind::InvalidFile, {"line 4001", "b.jsonl.gz"}));
  }
}

TEST(FileText, APackedTextHasThePiecesOfAPlainOne) {
  const test::TempFolder folder;
  const std::string text = test::words(700'000);
  const auto pieces_of = [](const Path& path) {
    std::vector<std::string> pieces;
    read_documents(list_data({path.string()}, {}, {}), {}, "",
                   [&](const Piece& piece) { pieces.push_back(piece.text); });
    return pieces;
  };
  const std::vector<std::string> pieces = pieces_of(folder.write("a.txt", text));
  ASSERT_EQ(pieces.size(), 3);
  EXPECT_TRUE(pieces[0] + pieces[1] + pieces[2] == text);
  EXPECT_TRUE(pieces_of(gzipped(folder / "a.txt.gz", text)) == pieces);

  const Path cut = folder.write("cut.txt.gz", read_file(folder / "a.txt.gz").substr(0, 50'000));
  EXPECT_TRUE(
      test::fails([&] { pieces_of(cut); }, ErrorKind::InvalidFile, {"cut.txt.gz", "cut off"}));
}

}  // namespace
}  // namespace weft::data
