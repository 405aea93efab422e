// Ranks as threads. tests/cli has them as MPI's processes.

#include <algorithm>

#include "train/workspace.h"

namespace weft::test {
namespace {

void expect_same(const Workspace& space, std::string_view key, std::string_view out) {
  const std::vector<Json> alone = space.metrics(key, "alone");
  const std::vector<Json> shared = space.metrics(key, out);
  ASSERT_EQ(shared.size(), alone.size());
  ASSERT_FALSE(alone.empty());
  for (std::size_t i = 0; i < alone.size(); ++i) {
    EXPECT_NEAR(shared[i].get<double>(key), alone[i].get<double>(key), 1e-4) << key << ' ' << i;
  }
}

// The batch has 4 rows, so 3 ranks share it unevenly, and one of 5 gets nothing.
TEST(Ranks, GiveTheLossesOfOneWhateverTheirNumber) {
  Workspace space;
  const auto options = [&](const std::string& out) {
    TrainOptions own = space.options(out);
    own.settings.dropout = 0;
    own.settings.micro_batch = 1;
    return own;
  };
  train_to_end(options("alone"));
  for (const int count : {3, 5}) {
    const std::string out = std::to_string(count);
    run_ranks(count, options(out), [](TrainOptions& own) {
      const TrainStatus status = train_to_end(own);
      EXPECT_EQ(status.step, 20);
      EXPECT_EQ(status.end, TrainEnd::Completed);
    });
    for (const char* key : {"loss", "grad_norm", "val_loss"}) expect_same(space, key, out);
  }
}

TEST(Ranks, AllEndWhenAnyIsCancelled) {
  Workspace space;
  run_ranks(2, space.options(), [](TrainOptions& own) {
    Trainer trainer(device(), own);
    while (trainer.step()) {
      if (own.ranks.index == 1 && trainer.status().step == 3) trainer.cancel();
    }
    EXPECT_EQ(trainer.status().end, TrainEnd::Cancelled);
    EXPECT_EQ(trainer.status().step, 4);
  });
  EXPECT_EQ(space.checkpoint_step(), 4);
}

TEST(Ranks, AllRefuseIfOneHasOtherSettings) {
  Workspace space;
  run_ranks(2, space.options(), [](TrainOptions& own) {
    own.settings.seed = own.ranks.index;
    EXPECT_TRUE(is_refused(own, {"ranks differ"}));
  });
}

}  // namespace
}  // namespace weft::test
