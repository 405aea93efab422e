#include <filesystem>
#include <future>
#include <random>

#include "base/fail.h"
#include "base/task.h"
#include "support/devices.h"
#include "test_server.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace weft::test {
namespace {

/// Runs `work(i)` on that many threads at once, and passes on what any of them throws.
void on_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::future<void>> threads(count);
  for (int i = 0; i < count; ++i) threads[i] = start_task([&work, i] { work(i); });
  for (std::future<void>& thread : threads) thread.get();
}

/// 0 where the allocator does not tell.
std::int64_t heap_bytes() {
#if defined(__GLIBC__)
  // The environment's headers are older than mallinfo2, and 2 GiB are plenty here.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  const struct mallinfo heap = ::mallinfo();
#pragma GCC diagnostic pop
  return std::int64_t{heap.uordblks} + heap.hblkhd;
#else
  return 0;
#endif
}

/// 0 where the system does not tell.
std::int64_t open_files() {
#ifdef _WIN32
  return 0;
#else
  return std::distance(std::filesystem::directory_iterator("/dev/fd"), {});
#endif
}

TEST(Load, SixteenClientsGetWhatEachGetsAlone) {
  constexpr int kClients = 16;
  // Half of the prompts begin with the same 100 tokens.
  const auto prompt_of = [](int i) {
    return some_text(i % 2 * 100, 9) + some_text(3 + (7 * i), i);
  };
  Generator generator(letter_model(device()), letters());
  std::vector<std::string> expected(kClients);
  for (int i = 0; i < kClients; ++i) {
    const GenerateOptions options{.max_tokens = 60 + (5 * i), .temperature = 0};
    expected[i] = generator.generate(letters().encode(prompt_of(i)), options).text;
  }

  const TestServer server({.scheduler = {.parallel = kClients, .queue = 0}});
  on_threads(kClients, [&](int i) {
    for (const bool streams : {true, false, true}) {
      const HttpReply reply =
          server.post(kCompletions, greedy(prompt_of(i), 60 + (5 * i), streams));
      EXPECT_EQ(text_of(reply), expected[i]) << i;
    }
  });
}

/// One request of many kinds. It throws if a client that stays is left without a whole answer.
void make_request(const TestServer& server, std::mt19937& random) {
  const std::string text = some_text(1 + (random() % 90), static_cast<int>(random() % 40));
  const bool streams = random() % 2 == 0;
  const auto leave = [&](std::string_view request, int milliseconds) {
    const Client client(server.port());
    client.send(request);
    std::ignore = client.hears_within(milliseconds);
  };
  const std::string endless = http_request("POST", kCompletions, greedy(text, 400, streams));
  switch (random() % 8) {
    case 0: leave(endless, static_cast<int>(random() % 3)); break;
    case 1: leave(std::string_view(endless).substr(0, random() % endless.size()), 0); break;
    case 2: EXPECT_TRUE(is_error(server.post(kChat, greedy(text, 1)), 400)); break;
    case 3: EXPECT_EQ(server.get("/v1/models").status, 200); break;
    case 4: {
      const std::string body = concat(R"({"messages": [{"role": "user", "content": ")", text,
                                      R"("}], "max_tokens": 3, "frequency_penalty": 1,
          "logprobs": true, "top_logprobs": 2, "stream": )",
                                      streams ? "true}" : "false}");
      EXPECT_EQ(text_of(server.post(kChat, body)).size(), 3U);
      break;
    }
    default: EXPECT_EQ(text_of(server.post(kCompletions, greedy(text, 4, streams))).size(), 4U);
  }
}

TEST(Load, TwoThousandMixedRequestsAreAllAnsweredAndLeaveNothing) {
  // Posing as a GPU makes it compile all its programs first, and keep several steps in flight.
  const SpyDevice spy({.kind = DeviceKind::DiscreteGpu});
  const TestServer server(
      letter_model(spy.device()), letters(),
      {.scheduler = {.parallel = 4, .queue = 1000, .inference = {.chunk = 32}}});
  const std::int64_t files = open_files();
  const auto serve = [&](int requests) {
    constexpr int kClients = 8;
    on_threads(kClients, [&](int client) {
      std::mt19937 random(requests + client);
      for (int i = 0; i < requests / kClients; ++i) make_request(server, random);
    });
    EXPECT_TRUE(server.comes_to(0, 0));
    EXPECT_TRUE(eventually([&] { return open_files() == files; }));
    return std::pair(spy.device().stats().bytes, heap_bytes());
  };
  const auto [device_before, heap_before] = serve(400);
  const auto [device_after, heap_after] = serve(1600);
  EXPECT_EQ(device_after, device_before);
  // The least that a request could leave behind, its prompt's ids, averages 180 bytes.
  EXPECT_LT(heap_after - heap_before, 1600 * 100);
}

}  // namespace
}  // namespace weft::test
