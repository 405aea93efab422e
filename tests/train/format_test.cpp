// Runs that earlier versions of Weft have saved. tests/fixtures/README.md says how they were made.

#include <weft/generate.h>
#include <weft/tokenizer.h>

#include <filesystem>

#include "train/run_folder.h"
#include "workspace.h"

namespace weft::test {
namespace {

// Another processor sums in another order.
constexpr double kRounding = 1e-4;

class FormatOne : public testing::Test {
 protected:
  FormatOne() {
    for (const char* fixture : {"version-1", "version-1-files"}) {
      std::filesystem::copy(Path(WEFT_FIXTURES) / fixture, folder.path(),
                            std::filesystem::copy_options::recursive);
    }
  }

  void expect_resumes_as_recorded(const std::string& run) {
    ASSERT_EQ(folder.checkpoint_step(run), 4);
    TrainOptions options = folder.resuming(run);
    options.settings.time_limit = 0;
    // It decides the dropout, and on another processor it would be chosen anew.
    options.settings.micro_batch = 2;
    EXPECT_EQ(train_to_end(options).step, 12);
    EXPECT_FALSE(folder.was_told("other tokens or batches"));

    for (const char* key : {"loss", "lr", "grad_norm", "val_loss"}) {
      const std::vector<Json> lines = folder.metrics(key, run);
      const std::vector<Json> expected = folder.metrics(key, "uninterrupted/" + run);
      ASSERT_EQ(lines.size(), expected.size());
      for (std::size_t i = 0; i < lines.size(); ++i) {
        EXPECT_NEAR(lines[i].get<double>(key), expected[i].get<double>(key), kRounding)
            << lines[i].dump();
      }
    }
  }

  Workspace folder;
};

TEST_F(FormatOne, AModelResumes) { expect_resumes_as_recorded("model"); }
TEST_F(FormatOne, AnAdapterResumes) { expect_resumes_as_recorded("adapter"); }
TEST_F(FormatOne, ARunResumesOnFilesThatANewOneRefuses) { expect_resumes_as_recorded("mixed"); }

TEST_F(FormatOne, AnAdapterLoads) {
  const std::string adapter = (folder / "adapter").string();
  const LanguageModel model =
      LanguageModel::load((folder / "base").string(), device(), {.adapter = adapter});
  const Tokenizer tokenizer = Tokenizer::load(adapter);
  std::vector<std::int32_t> ids = tokenizer.encode(read_text(folder / "held-out.txt"));
  ids.push_back(*tokenizer.end_of_text());
  EXPECT_NEAR(score(model, ids).loss, train::open_checkpoint(adapter).progress().best->loss,
              kRounding);
}

}  // namespace
}  // namespace weft::test
