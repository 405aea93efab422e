#include "formats/hub.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <deque>
#include <random>
#include <set>

#include "base/fail.h"
#include "base/sha256.h"
#include "formats/json.h"
#include "formats/loopback_server.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

using Request = LoopbackServer::Request;
using Reply = LoopbackServer::Reply;
using Names = std::set<std::string>;

constexpr const char* kCommit = "0123456789abcdef0123456789abcdef01234567";
constexpr const char* kWeights = "model.safetensors";

std::string counting_text(int numbers) {
  std::string text;
  for (int i = 0; i < numbers; ++i) text += concat(i, " ");
  return text;
}

Names names_in(const Path& folder) {
  Names names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    names.insert(entry.path().filename().string());
  }
  return names;
}

/// The status of a process that downloads the model until it is killed.
int killed_download(std::size_t reports, int microseconds) {
  const std::string count = concat(reports);
  const std::string delay = concat(microseconds);
  const pid_t child = fork();
  if (child == 0) {
    execl(WEFT_DOOMED_DOWNLOAD, "doomed_download", "owner/model", count.c_str(), delay.c_str(),
          nullptr);
    _exit(1);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

/// A hub that serves small files itself and redirects weights to a second server, as the real one
/// does.
class Hub : public testing::Test {
 protected:
  Hub() {
    for (const char* name :
         {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN", "HF_TOKEN_PATH",
          "HUGGING_FACE_HUB_TOKEN", "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY",
          "no_proxy", "NO_PROXY", "TRANSFORMERS_OFFLINE", "HF_HUB_DISABLE_IMPLICIT_TOKEN"}) {
      variables.emplace_back(name, std::nullopt);
    }
    variables.emplace_back("HF_HOME", home.path().string());
    variables.emplace_back("HF_ENDPOINT", hub.url());
  }

  Reply answer_as_hub(const Request& request) {
    const std::string name = Path(request.target).filename().string();
    if (request.target.find("/owner/model/resolve/") == std::string::npos) {
      return {401, {{"x-error-code", "RepoNotFound"}}};
    }
    Reply reply{200, {{"x-repo-commit", kCommit}}};
    if (!files.contains(name)) {
      reply.status = 404;
      reply.headers["x-error-code"] = "EntryNotFound";
    } else if (name.ends_with(".safetensors")) {
      reply.status = 302;
      reply.headers["location"] = concat(storage.url(), "/", name);
      reply.headers["x-linked-etag"] = concat('"', sha256(files[name]), '"');
      reply.headers["x-linked-size"] = concat(files[name].size());
    } else {
      reply.headers["etag"] = concat("W/\"", sha256(files[name]).substr(0, 40), '"');
      reply.body = files[name];
    }
    if (alter_hub) alter_hub(request, reply);
    return reply;
  }

  Reply answer_as_storage(const Request& request) {
    Reply reply{.body = files[Path(request.target).filename().string()]};
    if (request.headers.contains("range")) {
      const std::size_t first = std::stoul(request.headers.at("range").substr(6));
      reply.status = 206;
      reply.headers["content-range"] =
          concat("bytes ", first, "-", reply.body.size() - 1, "/", reply.body.size());
      reply.body.erase(0, first);
    }
    if (alter_storage) alter_storage(reply);
    return reply;
  }

  static Path resolve(const ResolveOptions& options = {}) {
    return resolve_model("owner/model", options);
  }
  static testing::AssertionResult refused(ErrorKind kind,
                                          std::initializer_list<std::string_view> words) {
    return fails([] { resolve(); }, kind, words);
  }
  void expect_weights(const ResolveOptions& options = {}) {
    EXPECT_TRUE(read_file(resolve(options) / kWeights) == weights);
  }

  const TempFolder home;
  const Path root = home / "hub/models--owner--model";
  const std::string weights = counting_text(30000);
  const std::string partial = "hub/models--owner--model/blobs/" + sha256(weights) + ".incomplete";
  std::map<std::string, std::string> files{
      {"config.json", "{}"}, {"tokenizer.json", "tokenizer"}, {"vocab.json", "vocabulary"},
      {"merges.txt", ""},    {"pytorch_model.bin", "pickle"}, {kWeights, weights}};
  std::function<void(const Request&, Reply&)> alter_hub;
  std::function<void(Reply&)> alter_storage;
  LoopbackServer storage{[this](const Request& request) { return answer_as_storage(request); }};
  LoopbackServer hub{[this](const Request& request) { return answer_as_hub(request); }};
  std::deque<ScopedVariable> variables;
};

TEST_F(Hub, FetchesAnAdapterAndKeepsItForOfflineUse) {
  files = {{"adapter_config.json", "{}"}, {"adapter_model.safetensors", weights}};
  EXPECT_EQ(names_in(resolve()), (Names{"adapter_config.json", "adapter_model.safetensors"}));
  const ScopedVariable offline("HF_HUB_OFFLINE", "1");
  EXPECT_TRUE(read_file(resolve() / "adapter_model.safetensors") == weights);
  EXPECT_EQ(lasting_name(resolve().string()), "owner/model");
}

TEST_F(Hub, AnAdapterWinsOverAModelBesideItIfItHasWeights) {
  files["adapter_config.json"] = "{}";
  EXPECT_EQ(names_in(resolve()), (Names{"config.json", kWeights, "tokenizer.json"}));
  std::filesystem::remove_all(root);
  files["adapter_model.safetensors"] = "adapter";
  EXPECT_EQ(names_in(resolve()),
            (Names{"adapter_config.json", "adapter_model.safetensors", "tokenizer.json"}));
}

TEST_F(Hub, ADownloadedAdapterCanNameOnlyABaseOnTheHub) {
  const auto base_of = [&](const std::string& name, const Json& revision = nullptr) {
    const Json config = Json::object({{"base_model_name_or_path", name}, {"revision", revision}});
    return resolve_base(
        home.write(concat("hub/models--owner--lora/snapshots/", kCommit, "/adapter_config.json"),
                   config.dump())
            .parent_path());
  };
  for (const std::string& name : {home.path().string(), std::string(".."), std::string(".")}) {
    EXPECT_TRUE(fails([&] { base_of(name); }, ErrorKind::InvalidFile, {"owner/name", "--adapter"}));
  }
  EXPECT_TRUE(fails([&] { base_of("owner/model", "v2"); }, ErrorKind::Unsupported, {"revision"}));
  EXPECT_TRUE(hub.take_requests().empty());
  EXPECT_EQ(base_of("owner/model", "main"), root / "snapshots" / kCommit);
}

TEST_F(Hub, DownloadsOnlyWhatIsNeededIntoHuggingFacesLayout) {
  std::vector<std::uint64_t> done;
  const Path folder = resolve({.progress = [&](const DownloadProgress& progress) {
    if (progress.file == kWeights && progress.total == weights.size())
      done.push_back(progress.done);
  }});
  EXPECT_EQ(folder, root / "snapshots" / kCommit);
  EXPECT_EQ(names_in(folder), (Names{"config.json", kWeights, "tokenizer.json"}));
  EXPECT_EQ(read_file(root / "refs/main"), kCommit);
  EXPECT_EQ(std::filesystem::read_symlink(folder / kWeights), "../../blobs/" + sha256(weights));
  EXPECT_TRUE(read_file(folder / kWeights) == weights);
  ASSERT_GT(done.size(), 2U);
  EXPECT_TRUE(std::is_sorted(done.begin(), done.end()));
  EXPECT_EQ(done.back(), weights.size());
}

TEST_F(Hub, ACachedModelCostsNoRequestEvenWithoutATokenizer) {
  files.erase("tokenizer.json");
  files.erase("vocab.json");
  const Path folder = resolve();
  hub.take_requests();
  EXPECT_EQ(resolve(), folder);
  EXPECT_TRUE(hub.take_requests().empty());
}

TEST_F(Hub, FetchesATokenizerAloneAndTheRestLater) {
  files.erase("tokenizer.json");
  EXPECT_EQ(names_in(resolve({.files = ModelFiles::Tokenizer})),
            (Names{"merges.txt", "vocab.json"}));
  hub.take_requests();
  expect_weights();
  for (const Request& request : hub.take_requests()) {
    EXPECT_NE(request.target.find(kCommit), std::string::npos) << request.target;
  }
}

TEST_F(Hub, FetchesOneGgufFileWithItsOtherParts) {
  files["m-00001-of-00002.gguf"] = "one";
  files["m-00002-of-00002.gguf"] = "two";
  const std::string name = "owner/model:q4/m-00001-of-00002.gguf";
  const Path path = resolve_model(name);
  EXPECT_EQ(path, root / "snapshots" / kCommit / "q4/m-00001-of-00002.gguf");
  EXPECT_EQ(names_in(root / "snapshots" / kCommit), Names{"q4"});
  EXPECT_EQ(read_file(path.parent_path() / "m-00002-of-00002.gguf"), "two");
  hub.take_requests();
  EXPECT_EQ(resolve_model(name, {.files = ModelFiles::Tokenizer}), path);
  EXPECT_TRUE(hub.take_requests().empty());
  EXPECT_TRUE(fails([] { (void)resolve_model("owner/model:x.gguf"); }, ErrorKind::Network,
                    {"no file x.gguf"}));
}

TEST_F(Hub, FetchesTheShardsThatTheIndexLists) {
  files.erase(kWeights);
  files["1.safetensors"] = "one";
  files["2.safetensors"] = "two";
  files["model.safetensors.index.json"] =
      R"({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})";
  const Path folder = resolve();
  EXPECT_EQ(read_file(folder / "1.safetensors") + read_file(folder / "2.safetensors"), "onetwo");
}

TEST_F(Hub, NeverFetchesAShardOutsideTheSnapshot) {
  files.erase(kWeights);
  files["1.safetensors"] = "one";
  for (const char* name :
       {"../1.safetensors", "/1.safetensors", "..\\1.safetensors", ".. ", "\n"}) {
    std::filesystem::remove_all(root);
    files["model.safetensors.index.json"] =
        Json::object({{"weight_map", Json::object({{"a", name}})}}).dump();
    EXPECT_TRUE(refused(ErrorKind::InvalidFile, {"same folder"})) << name;
  }
  EXPECT_TRUE(storage.take_requests().empty());
}

TEST_F(Hub, TakesALengthThatOnlyGetTells) {
  alter_hub = [](const Request& request, Reply& reply) {
    if (request.method == "HEAD") reply.headers["content-length"] = "";
  };
  EXPECT_EQ(read_file(resolve() / "tokenizer.json"), "tokenizer");
}

TEST_F(Hub, RestoresADeletedBlob) {
  resolve();
  std::filesystem::remove(root / "blobs" / sha256(weights));
  expect_weights();
}

TEST_F(Hub, SendsTheTokenToTheHubAlone) {
  const auto expect_token = [&](const std::string& token) {
    std::filesystem::remove_all(root);
    resolve();
    for (Request& request : hub.take_requests()) {
      EXPECT_EQ(request.headers["authorization"], "Bearer " + token);
    }
    const std::vector<Request> elsewhere = storage.take_requests();
    ASSERT_EQ(elsewhere.size(), 1U);
    EXPECT_FALSE(elsewhere[0].headers.contains("authorization"));
  };
  home.write("token", "from_file\n");
  expect_token("from_file");
  const ScopedVariable token("HF_TOKEN", "from_variable");
  expect_token("from_variable");
  const ScopedVariable anonymous("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
  std::filesystem::remove_all(root);
  resolve();
  EXPECT_FALSE(hub.take_requests().at(0).headers.contains("authorization"));
}

TEST_F(Hub, SendsASignedAddressAsItWasGiven) {
  const std::string query = "?name=a%3B+b%2A%27%20c&signature=x%2fy~_";
  alter_hub = [&](const Request&, Reply& reply) {
    if (reply.status == 302) reply.headers["location"] += query;
  };
  alter_storage = [&](Reply& reply) { reply.body = weights; };
  expect_weights();
  EXPECT_EQ(storage.take_requests().at(0).target, concat("/", kWeights, query));
}

TEST_F(Hub, FollowsARenamedModel) {
  const LoopbackServer old_home([&](const Request& request) {
    const std::string rest = request.target.substr(request.target.find("/resolve/"));
    return Reply{307, {{"location", hub.url() + "/owner/model" + rest}}};
  });
  const ScopedVariable endpoint("HF_ENDPOINT", old_home.url() + "/");
  EXPECT_TRUE(read_file(resolve_model("old/name") / kWeights) == weights);
}

TEST_F(Hub, ResumesWhenTheConnectionDrops) {
  alter_storage = [](Reply& reply) {
    reply.headers["content-length"] = concat(reply.body.size());
    reply.body = reply.body.substr(0, 30000);
  };
  expect_weights();
  EXPECT_EQ(storage.take_requests().at(1).headers["range"], "bytes=30000-");
}

TEST_F(Hub, ResumesAfterACancellation) {
  struct Cancelled {};
  const auto cancel = [](const DownloadProgress& progress) {
    if (progress.done > 1000) throw Cancelled();
  };
  EXPECT_THROW(resolve({.progress = cancel}), Cancelled);
  const std::size_t kept = read_file(home / partial).size();
  expect_weights();
  EXPECT_EQ(storage.take_requests().back().headers["range"], concat("bytes=", kept, "-"));
}

TEST_F(Hub, ResumesAfterEachOfAHundredKills) {
  std::size_t reports = 0;
  const Path folder = resolve({.progress = [&](const DownloadProgress&) { ++reports; }});
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  int resumed_within_weights = 0;
  for (int round = 0; round < 100; ++round) {
    SCOPED_TRACE(round);
    std::filesystem::remove_all(root);
    const std::size_t report = random() % (reports + 1);
    const int status = killed_download(report, 1 << (random() % 12));
    ASSERT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    const std::size_t kept = is_file(home / partial) ? read_file(home / partial).size() : 0;

    ASSERT_EQ(resolve(), folder);
    ASSERT_EQ(names_in(folder), (Names{"config.json", kWeights, "tokenizer.json"}));
    for (const std::string& name : names_in(folder)) {
      ASSERT_TRUE(read_file(folder / name) == files.at(name)) << name;
    }
    ASSERT_EQ(names_in(root / "blobs").size(), 3U);
    if (kept == 0 || kept == weights.size()) continue;
    ASSERT_EQ(storage.take_requests().back().headers["range"], concat("bytes=", kept, "-"));
    ++resumed_within_weights;
  }
  EXPECT_GT(resumed_within_weights, 0);
  RecordProperty("resumed_within_weights", resumed_within_weights);
}

TEST_F(Hub, TrustsNoKeptPartOfAFileWithoutAChecksum) {
  home.write("hub/models--owner--model/blobs/" + sha256("tokenizer").substr(0, 40) + ".incomplete",
             "wrong one");
  EXPECT_EQ(read_file(resolve() / "tokenizer.json"), "tokenizer");
}

TEST_F(Hub, NoticesAWriterThatIgnoresTheLock) {
  const auto intrude = [&](const DownloadProgress& progress) {
    if (progress.file == kWeights && progress.done > 0) Appender(home / partial).write("theirs");
  };
  EXPECT_TRUE(
      fails([&] { resolve({.progress = intrude}); }, ErrorKind::InvalidFile, {"another process"}));
  expect_weights();
}

TEST_F(Hub, StartsOverIfTheKeptPartIsWrong) {
  for (const std::string& kept : {std::string("wrong"), weights + "too long"}) {
    std::filesystem::remove_all(root);
    home.write(partial, kept);
    expect_weights();
  }
}

TEST_F(Hub, StartsOverIfTheServerIgnoresRanges) {
  home.write(partial, weights.substr(0, 100));
  alter_storage = [&](Reply& reply) { reply = {.body = weights}; };
  expect_weights();
}

TEST_F(Hub, NeverKeepsAWrongDownload) {
  alter_storage = [](Reply& reply) { reply.body[5] = '!'; };
  EXPECT_TRUE(refused(ErrorKind::InvalidFile, {kWeights, "checksum"}));
  alter_storage = [](Reply& reply) { reply.body += '!'; };
  EXPECT_TRUE(refused(ErrorKind::InvalidFile, {kWeights, "longer"}));
  alter_storage = [](Reply& reply) { reply = {503, {}, "<html>"}; };
  EXPECT_TRUE(refused(ErrorKind::Network, {kWeights, "503"}));
  alter_storage = nullptr;
  expect_weights();
}

TEST_F(Hub, AFullDiskIsReportedAsOne) {
  const auto resolve_on_full_disk = [] {
    const FullDisk disk(5000);
    resolve();
  };
  EXPECT_TRUE(fails(resolve_on_full_disk, ErrorKind::Io, {"no room"}));
  expect_weights();
}

TEST_F(Hub, WaitsForAnotherDownloader) {
  auto lock = FileLock::try_acquire(
      home.write("hub/.locks/models--owner--model/" + sha256(weights) + ".lock", ""));
  expect_weights({.progress = [&](const DownloadProgress& progress) {
    if (!progress.waiting) return;
    write_file(root / "blobs" / sha256(weights), weights);
    lock.reset();
  }});
  EXPECT_TRUE(storage.take_requests().empty());
}

TEST_F(Hub, OfflineUsesOnlyTheCache) {
  const auto resolve_offline = [] {
    const ScopedVariable offline("HF_HUB_OFFLINE", "True");
    return resolve();
  };
  EXPECT_TRUE(fails(resolve_offline, ErrorKind::Network, {"HF_HUB_OFFLINE"}));
  EXPECT_TRUE(hub.take_requests().empty());
  const Path folder = resolve();
  EXPECT_EQ(resolve_offline(), folder);
}

TEST_F(Hub, CachedWeightsOpenWhileTheHubIsDown) {
  const Path folder = resolve();
  std::filesystem::remove(folder / "tokenizer.json");
  alter_hub = [](const Request&, Reply& reply) { reply = {500}; };
  EXPECT_EQ(resolve(), folder);
}

TEST_F(Hub, HonoursTheCacheFolder) {
  const ScopedVariable user_home("HOME", home.path().string());
  const ScopedVariable cache("HF_HUB_CACHE", "~/other");
  EXPECT_EQ(resolve(), home / "other/models--owner--model/snapshots" / kCommit);
}

TEST_F(Hub, GoesThroughAProxy) {
  LoopbackServer proxy([&](const Request& request) { return answer_as_hub(request); });
  const ScopedVariable setting("http_proxy", "http://me:secret@" + proxy.url().substr(7));
  resolve({.files = ModelFiles::Tokenizer});
  Request first = proxy.take_requests().at(0);
  EXPECT_TRUE(first.target.starts_with(hub.url()));
  EXPECT_EQ(first.headers["proxy-authorization"], "Basic bWU6c2VjcmV0");
  EXPECT_TRUE(hub.take_requests().empty());
}

TEST_F(Hub, AsksAProxyForATunnelWithoutShowingItTheToken) {
  LoopbackServer proxy([](const Request&) { return Reply{407}; });
  const ScopedVariable setting("https_proxy", "http://me:secret@" + proxy.url().substr(7));
  const ScopedVariable endpoint("HF_ENDPOINT", "https" + hub.url().substr(4));
  const ScopedVariable token("HF_TOKEN", "token");
  EXPECT_TRUE(refused(ErrorKind::Network, {proxy.url()}));
  Request first = proxy.take_requests().at(0);
  EXPECT_EQ(first.method, "CONNECT");
  EXPECT_EQ(first.headers["proxy-authorization"], "Basic bWU6c2VjcmV0");
  EXPECT_FALSE(first.headers.contains("authorization"));
}

TEST_F(Hub, ExplainsARefusalAndLeavesNothingBehind) {
  EXPECT_TRUE(fails([] { (void)resolve_model("owner/typo"); }, ErrorKind::Network,
                    {"owner/typo", "check the name"}));
  const auto answer_with = [&](const Reply& fixed) {
    alter_hub = [fixed](const Request&, Reply& reply) { reply = fixed; };
  };
  answer_with({403, {{"x-error-code", "GatedRepo"}}});
  EXPECT_TRUE(refused(ErrorKind::Network, {"gated", "HF_TOKEN"}));
  answer_with({200, {}, "<html>Log in to the guest network</html>"});
  EXPECT_TRUE(refused(ErrorKind::Network, {"does not answer like"}));
  answer_with({200, {{"x-repo-commit", kCommit}, {"etag", "../../elsewhere"}}});
  EXPECT_TRUE(refused(ErrorKind::Network, {"does not answer like"}));
  answer_with({200, {{"x-repo-commit", kCommit}, {"etag", std::string(300, 'a')}}});
  EXPECT_TRUE(refused(ErrorKind::Network, {"does not answer like"}));
  answer_with({200, {{"x-repo-commit", "../.." + std::string(35, '/')}, {"etag", "a"}}});
  EXPECT_TRUE(refused(ErrorKind::Network, {"does not answer like"}));
  answer_with({429});
  EXPECT_TRUE(refused(ErrorKind::Network, {"too many requests", "HF_TOKEN"}));
  answer_with({403, {{"x-error-message", "Access to this resource is disabled."}}});
  EXPECT_TRUE(refused(ErrorKind::Network, {"disabled"}));
  answer_with({302, {{"location", "/owner/model/resolve/main/config.json"}}});
  EXPECT_TRUE(refused(ErrorKind::Network, {"without end"}));
  EXPECT_TRUE(names_in(home.path()).empty());
}

TEST_F(Hub, RefusesAPickleWithoutDownloadingIt) {
  files.erase(kWeights);
  EXPECT_TRUE(refused(ErrorKind::Unsupported, {"pytorch_model.bin", "safetensors"}));
  EXPECT_EQ(hub.take_requests().back().method, "HEAD");
}

TEST_F(Hub, PathsNeverReachTheNetwork) {
  EXPECT_EQ(resolve_model(home.path().string()), home.path());
  for (const char* path :
       {"", "gpt2", "./absent", "../absent", "a/b/c", "/gone", "a/b?c", "a-/b"}) {
    EXPECT_TRUE(fails([&] { (void)resolve_model(path); }, ErrorKind::Io, {"no folder or file"}))
        << path;
  }
  EXPECT_TRUE(fails([] { (void)resolve_model("a/b:../c.gguf"); }, ErrorKind::Io, {"c.gguf"}));
  EXPECT_TRUE(hub.take_requests().empty());
}

}  // namespace
}  // namespace weft::test
