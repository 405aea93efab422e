#include "program.h"

namespace weft::test {
namespace {

TEST(RoundTrip, ATrainedFolderGeneratesAndScoresItsText) {
  const TempFolder folder;
  std::string text;
  for (int line = 0; line < 100; ++line) text += "warp and weft\n";
  const std::string out = folder / "model";
  const Arguments train{"train",    "--data",   folder.write("text.txt", text),
                        "--out",    out,        "--layers",
                        "1",        "--heads",  "2",
                        "--width",  "32",       "--context",
                        "32",       "--steps",  "150",
                        "--warmup", "10",       "--lr",
                        "0.01",     "--device", "cpu"};
  const Json result = run_json(train);
  EXPECT_EQ(result.at("steps"), 150);
  EXPECT_LT(result.get<double>("loss"), 0.3);
  EXPECT_LT(result.get<double>("val_loss"), 0.3);
  EXPECT_GE(result.get<int>("best_step"), 1);

  const std::string weights = read_file(Path(out) / "model.safetensors");
  EXPECT_TRUE(refuses(train, 1, {"--resume", "--overwrite"}));
  EXPECT_EQ(read_file(Path(out) / "model.safetensors"), weights);

  EXPECT_EQ(run_weft({"generate", "--model", out, "--device", "cpu", "--prompt", "warp",
                      "--temperature", "0", "--max-tokens", "14"})
                .out,
            "warp and weft\nwarp\n");
  EXPECT_LT(run_json({"score", "--model", out, "--device", "cpu", "--text", "warp and weft"})
                .get<double>("loss"),
            0.3);
}

}  // namespace
}  // namespace weft::test
