// What the commands take from the hub before they need a model's weights, or instead of them.

#include <weft/language_model.h>

#include <algorithm>

#include "base/fail.h"
#include "formats/gguf.h"
#include "formats/model_folder.h"
#include "oracle/families.h"
#include "program.h"
#include "support/devices.h"
#include "support/expect_error.h"
#include "support/mock_hub.h"

namespace weft::test {
namespace {

constexpr const char* kWeights = "model.safetensors";

class FromTheHub : public MockHub {
 protected:
  FromTheHub() {
    for (const auto& entry : std::filesystem::directory_iterator(model.path())) {
      files[entry.path().filename().string()] = read_file(entry.path());
    }
  }

  /// The model as a GGUF file on the hub, and the path of a local copy.
  std::string publish_gguf() {
    const std::string path = (home / "m.gguf").string();
    EXPECT_EQ(run_weft({"convert", "--model", model.path(), "--out", path}).status, 0);
    files["m.gguf"] = read_file(path);
    return path;
  }

  static Json inspect(const std::string& name) { return run_json({"inspect", "--model", name}); }

  /// The long context makes the weights half a megabyte.
  const TinyModel model{" abcdef", 8192};
};

TEST_F(FromTheHub, PullsByTypeListsAndRemoves) {
  const std::string local = publish_gguf();
  files["m-Q4_K_M.gguf"] = files["m-Q8_0.gguf"] = files["mmproj-Q8_0.gguf"] = files["m.gguf"];
  EXPECT_TRUE(refuses({"pull", "owner/model:Q2_K"}, 1, {"Q2_K"}));
  const Json pulled = run_json({"pull", "hf.co/owner/model:q8_0"});
  EXPECT_EQ(Path(pulled.get<std::string>("path")).filename(), "m-Q8_0.gguf");
  EXPECT_EQ(pulled.get<std::size_t>("bytes"), read_file(local).size());
  EXPECT_EQ(run_json({"list"}).at("models").items().size(), 1U);

  std::ignore = hub.take_requests();
  EXPECT_EQ(run_weft({"generate", "owner/model:Q8_0", "--prompt", "a", "--max-tokens", "1",
                      "--device", "cpu"})
                .status,
            0);
  EXPECT_TRUE(hub.take_requests().empty());

  EXPECT_EQ(run_weft({"rm", "owner/model:Q8_0"}, {.input = "n\n"}).status, 0);
  EXPECT_EQ(run_json({"list"}).at("bytes"), pulled.at("bytes"));
  EXPECT_TRUE(run_json({"rm", "owner/model:Q8_0", "--yes"}).get<bool>("removed"));
  EXPECT_EQ(run_json({"list"}).at("models"), Json::array());
  EXPECT_TRUE(refuses({"rm", model.path(), "--yes"}, 1, {}));
}

TEST_F(FromTheHub, AnEmbedderComesWithTheFilesThatSayHowItPools) {
  const Path folder = bert_path("embedder");
  files.clear();
  for (const std::string& name : files_in(folder)) files[name] = read_file(folder / name);
  const auto embed = [](const std::string& name, const std::string& lines) {
    return run_weft({"embed", name, "--file", "-", "--device", "cpu"}, {.input = lines}).out;
  };
  const std::string expected = embed(folder.string(), "a loom\n\nb\n");
  EXPECT_EQ(std::ranges::count(expected, '\n'), 3);
  EXPECT_EQ(embed("owner/model",
                  "\xEF\xBB\xBF"
                  "a loom\r\n\r\nb"),
            expected);

  std::filesystem::remove_all(root);
  const std::string converted = (home / "converted").string();
  EXPECT_EQ(run_weft({"convert", "owner/model", "--out", converted}).status, 0);
  EXPECT_EQ(embed(converted, "a loom\n\nb\n"), expected);

  // As transformers leaves the cache, with a hub that then fails.
  std::filesystem::remove(root / "snapshots" / kCommit / "modules.json");
  alter_hub = [](const Request&, Reply& reply) { reply.status = 401; };
  EXPECT_TRUE(
      refuses({"convert", "owner/model", "--out", converted, "--overwrite"}, 1, {"only part"}));
}

TEST_F(FromTheHub, InspectReadsOnlyHeaders) {
  const Json expected = inspect(model.path());
  EXPECT_EQ(inspect("owner/model"), expected);
  EXPECT_LT(bytes_from_storage, 4096U);

  std::filesystem::remove_all(root);
  Json shards = Json::object();
  for (const Json& tensor : expected.at("tensors").items()) {
    shards.add(tensor.get<std::string>("name"), "1.safetensors");
  }
  files["model.safetensors.index.json"] = Json::object({{"weight_map", shards}}).dump();
  files["1.safetensors"] = files.extract(kWeights).mapped();
  EXPECT_EQ(inspect("owner/model"), expected);
  EXPECT_LT(bytes_from_storage, 8192U);

  const std::string gguf = publish_gguf();
  EXPECT_EQ(inspect("owner/model:m.gguf"), inspect(gguf));
  EXPECT_LT(bytes_from_storage, files["m.gguf"].size() / 4);
}

TEST_F(FromTheHub, InspectLeavesAnAdaptersBaseAlone) {
  const std::string folder = (home / "lora").string();
  LanguageModel::load(model.path(), device())
      .with_lora({.rank = 2, .base = "owner/absent"})
      .save(folder);
  files.clear();
  for (const char* name : {"adapter_config.json", "adapter_model.safetensors"}) {
    files[name] = read_file(Path(folder) / name);
  }
  EXPECT_EQ(inspect("owner/model"), inspect(folder));
  EXPECT_LT(bytes_from_storage, files["adapter_model.safetensors"].size());
}

TEST_F(FromTheHub, AnUnsupportedConfigIsRefusedBeforeTheWeightsArrive) {
  files["config.json"] = R"({"model_type": "mamba"})";
  const std::string text = home.write("text.txt", std::string(1000, 'a')).string();
  const std::string out = (home / "out").string();
  for (Arguments arguments :
       std::vector<Arguments>{{"generate", "--prompt", "a", "--device", "cpu"},
                              {"convert", "--out", out},
                              {"train", "--data", text, "--out", out, "--device", "cpu"}}) {
    arguments.insert(arguments.end(), {"--model", "owner/model"});
    EXPECT_TRUE(refuses(arguments, 1, {"mamba"})) << arguments[0];
  }
  EXPECT_TRUE(fails([] { (void)LanguageModel::load("owner/model", device()); },
                    ErrorKind::Unsupported, {"mamba"}));
  EXPECT_TRUE(storage.take_requests().empty());
  EXPECT_EQ(inspect("owner/model").at("architecture"), "mamba");
}

TEST_F(FromTheHub, AGgufFileIsJudgedByItsHeader) {
  const Gguf sound = Gguf::open(publish_gguf());
  // Integers take as many bytes as floats, and no model computes with them.
  std::vector<GgufWriter::Entry> entries;
  for (const StoredTensor& tensor : sound.tensors())
    entries.push_back({tensor.name, "I32", tensor.shape});
  GgufWriter writer(home / "odd.gguf", sound.metadata(), entries);
  for (const StoredTensor& tensor : sound.tensors()) writer.write(tensor.bytes);
  writer.commit();
  files["odd.gguf"] = read_file(home / "odd.gguf");

  const auto score = [](const std::string& name) {
    return Arguments{"score",     "--model", name,       "--ids", "1,2,3",
                     "--context", "4",       "--device", "cpu"};
  };
  EXPECT_TRUE(refuses(score("owner/model:odd.gguf"), 1, {"I32"}));
  EXPECT_LT(bytes_from_storage, files["odd.gguf"].size() / 4);
  EXPECT_EQ(run_json(score("owner/model:m.gguf")).at("loss"),
            run_json(score(sound.source())).at("loss"));
}

}  // namespace
}  // namespace weft::test
