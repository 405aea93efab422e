#include <weft/embedding.h>

#include <cmath>

#include "oracle/answers.h"
#include "oracle/families.h"
#include "support/devices.h"
#include "support/expect_error.h"

namespace weft::test {
namespace {

using Texts = std::vector<std::string>;

template <class T>
T stored(std::string_view key) {
  return answers("tiny_bert").get<T>(key);
}

using Embeddings = DeviceTest;

TEST_P(Embeddings, AreThoseOfTransformersHoweverTheTextsArePacked) {
  const auto model = EmbeddingModel::load(bert_path("embedder"), device());
  const auto texts = stored<Texts>("texts");
  const auto expected = stored<std::vector<float>>("vectors");
  Texts many;
  for (std::size_t i = 0; i < 41; ++i) many.push_back(texts[i % texts.size()]);
  const std::vector<std::vector<float>> vectors = model.embed(many);
  ASSERT_EQ(vectors.size(), many.size());
  for (std::size_t i = 0; i < many.size() * 16; ++i) {
    ASSERT_NEAR(vectors[i / 16].at(i % 16), expected[i % expected.size()], 1e-4) << i;
  }
}

TEST_P(Embeddings, RerankAsTransformersDoes) {
  const auto model = EmbeddingModel::load(bert_path("reranker"), device());
  const std::vector<float> scores =
      model.rerank(stored<std::string>("query"), stored<Texts>("texts"));
  EXPECT_TRUE(
      all_close(tensor(scores, {4}, test::device()), stored<std::vector<double>>("scores")));
}

INSTANTIATE_TEST_SUITE_P(, Embeddings, testing::ValuesIn(full_size_devices()), device_name);

TEST(Embedding, CutsATextOrAVectorOnlyIfAsked) {
  const auto model = EmbeddingModel::load(bert_path("embedder"), device());
  const Texts long_text{std::string(100, '.')};
  EXPECT_REFUSED(model.embed(long_text), "64");
  EXPECT_EQ(model.embed(long_text, {.truncate = true}), model.embed(Texts{std::string(62, '.')}));
  const std::vector<float> two = model.embed(Texts{"loom"}, {.dimensions = 2})[0];
  ASSERT_EQ(two.size(), 2U);
  EXPECT_NEAR(std::hypot(two[0], two[1]), 1, 1e-6);
  EXPECT_TRUE(model.embed({}).empty());
  EXPECT_THROW((void)model.rerank("a", long_text), Error);
}

}  // namespace
}  // namespace weft::test
