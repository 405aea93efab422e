#include <weft/ops.h>

#include <cmath>
#include <numeric>

#include "support/devices.h"

namespace weft::test {
namespace {

struct Settings {
  float temperature = 1;
  float top_k = 0;
  float top_p = 1;
  float min_p = 0;
};

class Sampling : public DeviceTest {
 protected:
  /// Draws often from tokens with these masses, and expects shares in proportion to `kept`.
  static void expect_shares(const std::vector<float>& masses, const Settings& s,
                            const std::vector<double>& kept) {
    constexpr std::int64_t kDraws = 1024;
    const std::int64_t tokens = std::ssize(masses);
    std::vector<float> logits;
    std::vector<float> settings;
    for (std::int64_t i = 0; i < kDraws; ++i) {
      for (const float mass : masses) logits.push_back(std::log(mass));
      settings.insert(settings.end(), {s.temperature, s.top_k, s.top_p, s.min_p});
    }
    const Tensor keys = fold_key(random_key(1, device()), arange(kDraws, DType::U32, device()));
    const Tensor drawn = sample(tensor(logits, {kDraws, tokens}, device()),
                                tensor(settings, {kDraws, 4}, device()), keys);

    std::vector<double> counts(tokens);
    for (const std::int32_t token : drawn.to_vector<std::int32_t>()) ++counts.at(token);
    const double total = std::accumulate(kept.begin(), kept.end(), 0.0);
    for (std::int64_t token = 0; token < tokens; ++token) {
      // Four deviations of a binomial count, which are none for a share of 0 or 1.
      const double share = kept[token] / total;
      EXPECT_NEAR(counts[token], kDraws * share, 4 * std::sqrt(kDraws * share * (1 - share)))
          << "token " << token;
    }
  }
};

TEST_P(Sampling, FollowsTheSoftmax) {
  expect_shares({2, 8, 1, 4, 5}, {}, {2, 8, 1, 4, 5});
  expect_shares({2, 0, 1, 0, 5}, {}, {2, 0, 1, 0, 5});
}

TEST_P(Sampling, TemperatureRaisesMassesToAPower) {
  expect_shares({2, 8, 1, 4, 5}, {.temperature = 0.5F}, {4, 64, 1, 16, 25});
  expect_shares({4, 64, 1, 16, 25}, {.temperature = 2}, {2, 8, 1, 4, 5});
}

TEST_P(Sampling, NoTemperatureTakesTheFirstLargest) {
  expect_shares({2, 8, 1, 8, 5}, {.temperature = 0}, {0, 1, 0, 0, 0});
}

TEST_P(Sampling, TopKKeepsTheLargestAndTheirTies) {
  expect_shares({2, 8, 1, 4, 5}, {.top_k = 2}, {0, 8, 0, 0, 5});
  expect_shares({2, 8, 1, 5, 5}, {.top_k = 2}, {0, 8, 0, 5, 5});
  expect_shares({2, 8, 1, 4, 5}, {.top_k = 9}, {2, 8, 1, 4, 5});
}

TEST_P(Sampling, TopPKeepsTheTokenThatReachesTheShare) {
  // The running shares are 0.4, 0.65, 0.85, 0.95 and 1.
  expect_shares({2, 8, 1, 4, 5}, {.top_p = 0.7F}, {0, 8, 0, 4, 5});
  expect_shares({2, 8, 1, 4, 5}, {.top_p = 0.01F}, {0, 8, 0, 0, 0});
}

TEST_P(Sampling, MinPIsRelativeToTheLargest) {
  expect_shares({2, 8, 1, 4, 5}, {.min_p = 0.2F}, {2, 8, 0, 4, 5});
}

TEST_P(Sampling, FiltersApplyInOrder) {
  // Of the 17 that top-k leaves, 8 + 5 reach 0.7; of all 20 they would not.
  expect_shares({2, 8, 1, 4, 5}, {.top_k = 3, .top_p = 0.7F}, {0, 8, 0, 0, 5});
  // Squared, 16 of 64 falls below 0.3; unsquared, 4 of 8 would not.
  expect_shares({2, 8, 1, 4, 5}, {.temperature = 0.5F, .min_p = 0.3F}, {0, 64, 0, 0, 25});
}

INSTANTIATE_TEST_SUITE_P(, Sampling, testing::ValuesIn(full_size_devices()), device_name);

}  // namespace
}  // namespace weft::test
