#include "text/bpe_trainer.h"

#include <weft/tokenizer.h>

#include "base/fail.h"
#include "oracle/answers.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

using Ids = std::vector<std::int32_t>;

TEST(BpeTrainer, LearnsTheMergesOfTokenizers) {
  const Json& expected = answers("training_data");
  const auto text = expected.get<std::string>("text");
  const Tokenizer tokenizer = Tokenizer::train_bpe(text, 341);
  const text::Definition& definition = tokenizer.definition();
  std::vector<std::string> merges;
  merges.reserve(definition.merges.size());
  for (const text::Merge& merge : definition.merges) {
    merges.push_back(concat(definition.text_of(merge.left), ' ', definition.text_of(merge.right)));
  }
  EXPECT_EQ(merges, expected.get<std::vector<std::string>>("merges"));
  EXPECT_EQ(tokenizer.encode(text), expected.get<Ids>("ids"));
  EXPECT_EQ(tokenizer.size(), 341);
  EXPECT_EQ(tokenizer.end_of_text(), 340);
}

TEST(BpeTrainer, EncodesAnyBytesAndSurvivesSaving) {
  const Tokenizer tokenizer = Tokenizer::train_bpe("warp weft warp\xFF\xFE weft", 300);
  const std::string unseen = "Ω\x80 \t9";
  EXPECT_EQ(tokenizer.decode(tokenizer.encode(unseen)), unseen);
  const TempFolder folder;
  tokenizer.save((folder / "saved").string());
  EXPECT_EQ(Tokenizer::load((folder / "saved").string()).fingerprint(), tokenizer.fingerprint());
}

TEST(BpeTrainer, StopsWhenEachWordIsATokenAndLearnsNothingFromTheEndOfText) {
  const Tokenizer tokenizer = Tokenizer::train_bpe("ab<|endoftext|>ab<|endoftext|>c", 1000);
  EXPECT_EQ(tokenizer.size(), 258);
  EXPECT_EQ(tokenizer.encode("ab<|endoftext|>", SpecialTokens::Parse), (Ids{256, 257}));
}

TEST(BpeTrainer, HalvesOneLongWordAtEachMerge) {
  const std::string word(1 << 14, 'a');
  const Tokenizer tokenizer = Tokenizer::train_bpe(word, 1000);
  EXPECT_EQ(tokenizer.size(), 257 + 14);
  EXPECT_EQ(tokenizer.token(256 + 13), word);
}

TEST(BpeTrainer, RefusesASizeWithoutRoomForTheBytes) {
  EXPECT_TRUE(fails([] { static_cast<void>(Tokenizer::train_bpe("a", 256)); },
                    ErrorKind::InvalidArgument, {"257", "256"}));
}

}  // namespace
}  // namespace weft::test
