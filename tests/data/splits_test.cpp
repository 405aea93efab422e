#include "data/splits.h"

#include "train/outline.h"
#include "train/workspace.h"

namespace weft::data {
namespace {

using Files = std::vector<std::string>;

Files chosen(const Files& files, Use use, const std::string& part = "") {
  return choose_split(files, {"set", part}, use, {});
}

TEST(Splits, AWordOfThePathNamesOne) {
  const Files files{"data/test-00000-of-00001.parquet", "data/train-00000-of-00002.parquet",
                    "data/train-00001-of-00002.parquet", "data/unsupervised-00000-of-00001.parquet",
                    "data/validation-00000-of-00001.parquet"};
  EXPECT_EQ(chosen(files, Use::Training), (Files{files[1], files[2]}));
  EXPECT_EQ(chosen(files, Use::HeldOut), Files{files[4]});
  EXPECT_EQ(chosen(files, Use::Testing), Files{files[0]});
  EXPECT_EQ(chosen(files, Use::Training, "unsupervised"), Files{files[3]});
  EXPECT_EQ(chosen(files, Use::HeldOut, "train"), Files{});

  const Files plain{"Test/a.csv", "contest.csv", "my_train.csv"};
  EXPECT_EQ(chosen(plain, Use::Training), (Files{plain[1], plain[2]}));
  EXPECT_EQ(chosen(plain, Use::HeldOut), Files{plain[0]});
  EXPECT_EQ(chosen({"test.csv"}, Use::Training), Files{"test.csv"});
  EXPECT_EQ(chosen({"test.csv"}, Use::HeldOut), Files{});
}

TEST(Splits, OneOfSeveralSubsetsMustBeNamed) {
  const Files files{"main/test-00000-of-00001.parquet", "main/train-00000-of-00001.parquet",
                    "socratic/test-00000-of-00001.parquet",
                    "socratic/train-00000-of-00001.parquet"};
  EXPECT_TRUE(test::fails([&] { chosen(files, Use::Training); }, ErrorKind::InvalidArgument,
                          {"main/train", "socratic/train", "set:"}));
  EXPECT_EQ(chosen(files, Use::Training, "socratic"), Files{files[3]});
  EXPECT_EQ(chosen(files, Use::Training, "main/test"), Files{files[0]});
  EXPECT_TRUE(test::fails([&] { chosen(files, Use::Training, "mai"); }, ErrorKind::InvalidArgument,
                          {"\"mai\""}));
}

TEST(Splits, ARunNeverTrainsOnWhatAFolderHoldsOut) {
  test::Workspace folder;
  folder.write("set/README.md", "About");
  folder.write("set/load.py", "pass");
  folder.write("set/train.csv", "input,output\na,b\nc,d\ne,f\n");
  folder.write("set/dev.csv", "input,output\ng,h\ni,j\n");
  folder.write("set/test.csv", "input,output\nk,l\n");
  TrainOptions options = folder.options();
  options.settings.data = {(folder / "set").string()};
  const train::Outline outline = train::dry_run(test::device(), options);
  EXPECT_EQ(outline.training.examples, 3);
  EXPECT_EQ(outline.validation.examples, 2);
  EXPECT_TRUE(folder.was_told("dev.csv") && folder.was_told("load.py"));

  folder.write("code/src/a.py", test::words(200));
  folder.write("code/test/a.py", test::words(200));
  EXPECT_EQ(list_data({(folder / "code").string()}, {}, {}).size(), 2) << "text has no splits";
}

}  // namespace
}  // namespace weft::data
