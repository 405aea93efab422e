#include "formats/hub.h"

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <csignal>
#include <random>
#include <set>

#include "base/fail.h"
#include "base/sha256.h"
#include "formats/json.h"
#include "formats/sha1.h"
#include "support/expect_error.h"
#include "support/mock_hub.h"

namespace weft::test {
namespace {

using Names = std::set<std::string>;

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

class Hub : public MockHub {
 protected:
  using Pauses = std::vector<std::int64_t>;

  Hub() {
    files = {{"config.json", "{}"}, {"tokenizer.json", "tokenizer"}, {"vocab.json", "vocabulary"},
             {"merges.txt", ""},    {"pytorch_model.bin", "pickle"}, {kWeights, weights}};
  }

  /// Adds each pause between attempts to `pauses`, and does not wait it out.
  Path resolve(ResolveOptions options = {}) {
    std::int64_t left = 0;
    options.progress = [&, report = options.progress](const DownloadProgress& progress) {
      if (left == 0 && !progress.setback.empty())
        pauses.push_back(left = progress.retry_in.count());
      if (report) report(progress);
    };
    options.sleep = [&](std::chrono::seconds time) { left -= time.count(); };
    const Path path = resolve_model("owner/model", options);
    EXPECT_EQ(left, 0);
    return path;
  }
  testing::AssertionResult refused(ErrorKind kind, std::initializer_list<std::string_view> words) {
    return fails([&] { resolve(); }, kind, words);
  }
  void expect_weights(const ResolveOptions& options = {}) {
    EXPECT_TRUE(read_file(resolve(options) / kWeights) == weights);
  }
  Pauses take_pauses() { return std::exchange(pauses, {}); }

  /// Empties the cache, and then gives it these files and no markers, as `hf download` would.
  void cache_only(const Names& names) {
    std::filesystem::remove_all(root);
    home.write("hub/models--owner--model/refs/main", kCommit);
    for (const std::string& name : names) {
      home.write(concat("hub/models--owner--model/snapshots/", kCommit, '/', name), files.at(name));
    }
  }
  /// The hub's next `count` answers to `method` are `failure`.
  void fail_next(int count, const std::string& method, const Reply& failure) {
    alter_hub = [=](const Request& request, Reply& reply) mutable {
      if (request.method == method && count-- > 0) reply = failure;
    };
  }

  const std::string weights = counting_text(30000);
  const std::string partial = "hub/models--owner--model/blobs/" + sha256(weights) + ".incomplete";
  Pauses pauses;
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
    EXPECT_TRUE(fails([&] { base_of(name); }, ErrorKind::InvalidFile, {"owner/name", "`adapter`"}));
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
#ifndef _WIN32  // There it depends on the user's rights whether this is a link.
  EXPECT_EQ(std::filesystem::read_symlink(folder / kWeights), "../../blobs/" + sha256(weights));
#endif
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
            (Names{"config.json", "merges.txt", "vocab.json"}));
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

#ifndef _WIN32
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
#endif

TEST_F(Hub, TrustsNoKeptPartOfAFileWithoutAChecksum) {
  alter_hub = [](const Request& request, Reply& reply) {
    if (file_of(request) == "tokenizer.json") reply.headers["etag"] = "opaque";
  };
  home.write("hub/models--owner--model/blobs/opaque.incomplete", "wrong one");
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
  WEFT_NEEDS_POSIX("limit on a file's size");
  const auto resolve_on_full_disk = [&] {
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
  const auto resolve_offline = [&] {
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

TEST_F(Hub, CompletesACacheThatHoldsAnyPartOfTheModel) {
  files = {{"config.json", "{}"},           {"generation_config.json", "sampling"},
           {"tokenizer.json", "tokenizer"}, {"tokenizer_config.json", "settings"},
           {"chat_template.jinja", "chat"}, {kWeights, "weights"}};
  Names all;
  for (const auto& [name, contents] : files) all.insert(name);
  for (unsigned subset = 0; subset < 1U << all.size(); ++subset) {
    Names cached;
    for (unsigned bit = 1; const std::string& name : all) {
      if ((subset & bit) != 0) cached.insert(name);
      bit *= 2;
    }
    cache_only(cached);
    ASSERT_EQ(names_in(resolve()), all) << subset;
    for (const Request& request : hub.take_requests()) {
      ASSERT_FALSE(cached.contains(file_of(request))) << subset;
    }
    resolve();
    ASSERT_TRUE(hub.take_requests().empty()) << subset;
  }
  cache_only({"tokenizer.json"});
  EXPECT_EQ(names_in(resolve({.files = ModelFiles::Tokenizer})),
            (Names{"chat_template.jinja", "tokenizer.json", "tokenizer_config.json"}));
}

TEST_F(Hub, CompletesACachedAdapterWithItsTokenizer) {
  files = {{"adapter_config.json", "{}"},
           {"adapter_model.safetensors", "adapter"},
           {"tokenizer.model", "pieces"}};
  cache_only({"adapter_config.json", "adapter_model.safetensors"});
  EXPECT_TRUE(is_file(resolve() / "tokenizer.model"));
  EXPECT_EQ(resolve({.files = ModelFiles::Tokenizer}), resolve());
}

TEST_F(Hub, BelievesAMarkerOfAbsenceAndOfflineMode) {
  files["chat_template.jinja"] = "chat";
  cache_only({"config.json", "tokenizer.json", kWeights});
  {
    const ScopedVariable offline("HF_HUB_OFFLINE", "1");
    resolve();
    EXPECT_TRUE(hub.take_requests().empty());
  }
  home.write(concat("hub/models--owner--model/.no_exist/", kCommit, "/chat_template.jinja"), "");
  EXPECT_FALSE(is_file(resolve() / "chat_template.jinja"));
}

TEST_F(Hub, ForgetsA404ThatTheHubDoesNotVouchFor) {
  files["chat_template.jinja"] = "chat";
  files["generation_config.json"] = "{}";
  for (const std::string name :
       {"chat_template.jinja", "generation_config.json", "tokenizer.json"}) {
    for (const Reply& failure : {Reply{404}, Reply{404, {{"x-repo-commit", kCommit}}}}) {
      cache_only({});
      alter_hub = [&](const Request& request, Reply& reply) {
        if (file_of(request) == name) reply = failure;
      };
      EXPECT_FALSE(is_file(resolve() / name));
      alter_hub = nullptr;
      EXPECT_TRUE(is_file(resolve() / name)) << name;
    }
  }
}

TEST_F(Hub, ACacheThatCannotBeMarkedStillOpens) {
  cache_only({"config.json", "tokenizer.json", kWeights});
  home.write("hub/models--owner--model/.no_exist", "a file where the folder should be");
  expect_weights();
}

TEST_F(Hub, APartStandsInForTheHubOnlyIfItCannotMislead) {
  files["tokenizer_config.json"] = "{}";
  files["chat_template.jinja"] = "chat";
  const Names without_template{"config.json", "tokenizer.json", "tokenizer_config.json", kWeights};
  cache_only(without_template);
  fail_next(100, "HEAD", {503});
  expect_weights();
  EXPECT_EQ(take_pauses(), (Pauses{1, 2}));

  // Here the hub has said that there is a template.
  fail_next(100, "GET", {503});
  EXPECT_TRUE(refused(ErrorKind::Network, {"only part", "chat_template.jinja", "HF_HUB_OFFLINE"}));

  cache_only({"config.json", "tokenizer.json", kWeights});
  fail_next(100, "HEAD", {503});
  EXPECT_TRUE(refused(ErrorKind::Network, {"only part", "503", "HF_HUB_OFFLINE"}));
}

TEST_F(Hub, RetriesABusyServerAndABrokenConnection) {
  for (const char* method : {"HEAD", "GET"}) {
    for (const int status : {408, 429, 500, 502, 503, 504, LoopbackServer::kReset}) {
      SCOPED_TRACE(concat(method, ' ', status));
      std::filesystem::remove_all(root);
      fail_next(5, method, {status});
      expect_weights();
      EXPECT_EQ(take_pauses(), (Pauses{1, 2, 4, 8, 8}));
    }
  }
  std::filesystem::remove_all(root);
  fail_next(6, "HEAD", {502});
  EXPECT_TRUE(refused(ErrorKind::Network, {"502"}));
}

TEST_F(Hub, WaitsAsLongAsTheServerAsks) {
  const auto pauses_after = [&](const std::string& header, const std::string& value) {
    std::filesystem::remove_all(root);
    fail_next(1, "HEAD", {429, {{header, value}}});
    expect_weights();
    return take_pauses();
  };
  EXPECT_EQ(pauses_after("retry-after", "30"), Pauses{31});
  EXPECT_EQ(pauses_after("retry-after", "soon"), Pauses{1});
  EXPECT_EQ(pauses_after("ratelimit", R"("resolvers";r=0;t=55)"), Pauses{56});
  EXPECT_EQ(pauses_after("ratelimit", R"("resolvers";r=7;t=55)"), Pauses{1});

  std::filesystem::remove_all(root);
  fail_next(1, "HEAD", {429, {{"retry-after", "86400"}}});
  EXPECT_TRUE(refused(ErrorKind::Network, {"too many requests", "in 86400 seconds"}));
  EXPECT_TRUE(pauses.empty());
}

TEST_F(Hub, DoesNotRepeatAQuestionThatTheHubHasAnswered) {
  for (const char* code : {"GatedRepo", "RepoNotFound", "RevisionNotFound"}) {
    fail_next(1, "HEAD", {403, {{"x-error-code", code}}});
    EXPECT_TRUE(refused(ErrorKind::Network, {"owner/model"})) << code;
  }
  EXPECT_TRUE(pauses.empty());
}

TEST_F(Hub, NamesTheHostThatRefuses) {
  for (const int status : {403, 404}) {
    alter_storage = [=](Reply& reply) { reply = {status}; };
    EXPECT_TRUE(
        refused(ErrorKind::Network, {storage.url(), "redirects", kWeights, concat(status)}));
  }
  // A mirror may leave it to the storage to describe a file.
  alter_hub = [](const Request&, Reply& reply) { reply.headers.erase("x-linked-size"); };
  EXPECT_TRUE(refused(ErrorKind::Network, {storage.url(), "404"}));
  fail_next(100, "HEAD", {403});
  EXPECT_TRUE(refused(ErrorKind::Network, {hub.url(), "403", "proxy"}));
  fail_next(1, "HEAD", {403, {{"x-error-message", "This token cannot read gated models"}}});
  EXPECT_TRUE(refused(ErrorKind::Network, {"cannot read gated models", "HF_TOKEN"}));
  alter_storage = nullptr;
  expect_weights();
}

TEST_F(Hub, ChecksASmallFileAgainstItsGitHash) {
  // From FIPS 180-4's examples, and from `printf tokenizer | git hash-object --stdin`.
  ASSERT_EQ(sha1({bytes_of("a"), bytes_of("bc")}), "a9993e364706816aba3e25717850c26c9cd0d89d");
  ASSERT_EQ(git_hash("tokenizer"), "703b7a069546be142c86fe0fef8a4e9c1c84b110");
  const auto damage = [&](int count) {
    alter_hub = [=](const Request& request, Reply& reply) mutable {
      if (request.method == "GET" && reply.body == "tokenizer" && count-- > 0) reply.body[0] = 'T';
    };
  };
  damage(2);
  EXPECT_TRUE(refused(ErrorKind::InvalidFile, {"tokenizer.json", "checksum"}));
  damage(1);
  EXPECT_EQ(read_file(resolve() / "tokenizer.json"), "tokenizer");
}

TEST_F(Hub, TakesAMirrorsPlainSha1) {
  alter_hub = [](const Request&, Reply& reply) {
    reply.headers["etag"] = sha1({bytes_of(reply.body)});
  };
  EXPECT_EQ(read_file(resolve() / "tokenizer.json"), "tokenizer");
}

TEST_F(Hub, AModelIsNotDownloadedInPlaceOfAnAdapter) {
  EXPECT_TRUE(fails([&] { resolve({.files = ModelFiles::Adapter}); }, ErrorKind::Network,
                    {"adapter_config.json"}));
  EXPECT_TRUE(storage.take_requests().empty());
}

TEST_F(Hub, APreviewReadsAnyPartOfAFileAndKeepsNone) {
  const ModelPreview preview = preview_model("owner/model");
  const InputFile file = preview.opener(preview.path / kWeights).value();
  const auto expect_parts = [&] {
    for (const std::size_t offset : {std::size_t{0}, std::size_t{70000}, weights.size() - 40}) {
      EXPECT_EQ(text_of(file.part(offset, 100).bytes()), weights.substr(offset, 100));
    }
  };
  expect_parts();
  EXPECT_EQ(bytes_from_storage, 240U);
  alter_storage = [&](Reply& reply) { reply = {.body = weights}; };
  expect_parts();
  EXPECT_EQ(names_in(preview.path), Names{"config.json"});
}

TEST_F(Hub, HonoursTheCacheFolder) {
  const ScopedVariable user_home("HOME", home.path().string());
  const ScopedVariable profile("USERPROFILE", home.path().string());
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
       {"", "my-model", "./absent", "../absent", "a/b/c", "/gone", "a/b?c", "a-/b"}) {
    EXPECT_TRUE(fails([&] { (void)resolve_model(path); }, ErrorKind::Io, {"no folder or file"}))
        << path;
  }
  EXPECT_TRUE(fails([] { (void)resolve_model("a/b:../c.gguf"); }, ErrorKind::Io, {"c.gguf"}));
  EXPECT_TRUE(hub.take_requests().empty());
}

}  // namespace
}  // namespace weft::test
