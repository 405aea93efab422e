#include "data/hub_data.h"
#include "data/read.h"
#include "formats/hub_inventory.h"
#include "support/expect_error.h"
#include "support/mock_hub.h"

namespace weft::data {
namespace {

class HubData : public test::MockHub {
 protected:
  HubData() {
    files = {{"README.md", "About"},
             {"../outside.csv", "text\nno\n"},
             {"data/train-00000-of-00001.csv", "question,answer\na,b\n"},
             {"data/test-00000-of-00001.csv", "question,answer\nc,d\n"}};
    alter_hub = [this](const Request& request, Reply& reply) {
      ++requests;
      if (!request.target.starts_with("/datasets/")) reply = {500};
    };
  }

  std::atomic<int> requests = 0;
  const Path snapshot = home / "hub/datasets--owner--model/snapshots" / kCommit;
};

TEST_F(HubData, OnlyTheSplitInUseIsDownloadedAndOnlyOnce) {
  EXPECT_EQ(records_in("owner/model"), "a=>b\n");
  EXPECT_TRUE(is_file(snapshot / "data/train-00000-of-00001.csv"));
  EXPECT_FALSE(is_file(snapshot / "data/test-00000-of-00001.csv"));
  requests = 0;
  EXPECT_EQ(records_in("https://huggingface.co/datasets/owner/model"), "a=>b\n");
  EXPECT_EQ(requests, 0);
  {
    const test::ScopedVariable offline("HF_HUB_OFFLINE", "1");
    EXPECT_TRUE(test::fails([] { records_in("owner/model:test"); }, ErrorKind::Network,
                            {"test-0", "HF_HUB_OFFLINE"}));
  }
  EXPECT_EQ(records_in("owner/model:test"), "c=>d\n");
  EXPECT_EQ(hub::cache_entry("datasets/owner/model").paths.at(0),
            snapshot.parent_path().parent_path());
}

TEST_F(HubData, AMistypedPathIsNoName) {
  EXPECT_TRUE(test::fails([] { records_in("owner/other"); }, ErrorKind::Network,
                          {"no file or folder owner/other"}));
  for (const char* path : {"data/trian.csv", "data/a.jsonl.gz", "./absent", "a/b/c", "gpt2"})
    EXPECT_FALSE(is_hub_data(path)) << path;
}

}  // namespace
}  // namespace weft::data
