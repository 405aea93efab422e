#include <algorithm>
#include <list>

#include "support/devices.h"
#include "test_server.h"

namespace weft::test {
namespace {

std::string alone(const std::string& prompt, int tokens) {
  return Generator(letter_model(device()), letters())
      .generate(letters().encode(prompt), {.max_tokens = tokens, .temperature = 0})
      .text;
}

/// A server for two replies and two more that wait, whose device the test drives.
class Scheduling : public testing::Test {
 protected:
  ~Scheduling() override { faulty.allow_all(); }

  /// Sends a request and leaves its reply unread.
  Client& begin(const std::string& prompt, int tokens, bool streams) {
    Client& client = clients.emplace_back(server.port());
    client.send(http_request("POST", kCompletions, greedy(prompt, tokens, streams)));
    return client;
  }

  /// Lets the device work, a program at a time, until the server has that many replies.
  [[nodiscard]] bool step_to(int running, int waiting) {
    return eventually([&] {
      const Json health = server.get("/health").json();
      if (health.get<int>("running") == running && health.get<int>("waiting") == waiting) {
        return true;
      }
      faulty.allow(1);
      return false;
    });
  }

  /// Two replies of 400 tokens run, the first streamed, and two wait, the first streamed.
  void fill() {
    faulty.allow(0);
    for (int i = 0; i < 4; ++i) {
      begin(some_text(5, i), 400, i % 2 == 0);
      ASSERT_TRUE(step_to(std::min(i + 1, 2), std::max(i - 1, 0)));
    }
  }

  FaultyDevice faulty;
  TestServer server{letter_model(faulty.device()), letters(), {.scheduler = {2, 2}}};
  std::list<Client> clients;
};

TEST_F(Scheduling, AnswersAFullQueueWith429AndServesThoseInIt) {
  fill();
  const HttpReply refused = server.post(kCompletions, greedy("a", 1, true));
  EXPECT_TRUE(is_error(refused, 429, {"rate_limit"}));
  EXPECT_NE(refused.head.find("retry-after"), std::string::npos);

  faulty.allow_all();
  int i = 0;
  for (Client& client : clients)
    EXPECT_EQ(text_of(client.receive()), alone(some_text(5, i++), 400));
  EXPECT_EQ(server.post(kCompletions, greedy("a", 1)).status, 200);
}

TEST_F(Scheduling, StopsTheWorkOfClientsThatLeave) {
  for (const bool stays_streaming : {true, false}) {
    fill();
    // Those that wait go without the device moving at all.
    clients.pop_back();
    clients.pop_back();
    ASSERT_TRUE(server.comes_to(2, 0));
    const std::int64_t before = faulty.programs_run();
    stays_streaming ? clients.pop_back() : clients.pop_front();
    ASSERT_TRUE(step_to(1, 0));
    EXPECT_LT(faulty.programs_run() - before, 300) << "It ran to its end.";

    faulty.allow_all();
    EXPECT_EQ(text_of(clients.front().receive()),
              alone(some_text(5, stays_streaming ? 0 : 1), 400));
    clients.clear();
  }
}

TEST_F(Scheduling, FinishesAllThatItHasAcceptedWhenItStops) {
  fill();
  Client idle(server.port());
  ASSERT_EQ(idle.ask(http_request("GET", "/health")).status, 200);
  server.stop();
  EXPECT_EQ(idle.receive().status, 0);
  EXPECT_FALSE(server.has_stopped());

  faulty.allow_all();
  for (Client& client : clients) EXPECT_EQ(text_of(client.receive()).size(), 400U);
  EXPECT_TRUE(eventually([&] { return server.has_stopped(); }));
}

TEST_F(Scheduling, FailsEveryReplyAndItsHealthWhenTheDeviceIsLost) {
  fill();
  faulty.fail_with(ErrorKind::Device);
  faulty.allow_all();
  int i = 0;
  for (Client& client : clients) {
    HttpReply reply = client.receive();
    if (i++ % 2 == 0) reply = {.status = 503, .body = reply.events().back()};
    EXPECT_TRUE(is_error(reply, 503, {"server_error", "on purpose"}));
  }
  EXPECT_TRUE(is_error(server.get("/health"), 503, {"restart"}));
  EXPECT_TRUE(is_error(server.post(kCompletions, greedy("a", 1)), 503));
}

TEST_F(Scheduling, NoticesALostDeviceWhileIdle) {
  EXPECT_EQ(server.get("/health").status, 200);
  faulty.fail_with(ErrorKind::Device);
  EXPECT_TRUE(eventually([&] { return server.get("/health").status == 503; }));
}

TEST_F(Scheduling, GoesOnWithTheQueueAfterRunningOutOfMemory) {
  fill();
  faulty.fail_with(ErrorKind::OutOfMemory);
  faulty.allow_all();
  clients.pop_front();
  EXPECT_TRUE(is_error(clients.front().receive(), 500, {"on purpose"}));
  EXPECT_EQ(text_of(clients.back().receive()), alone(some_text(5, 3), 400));
  EXPECT_EQ(server.get("/health").status, 200);
}

}  // namespace
}  // namespace weft::test
