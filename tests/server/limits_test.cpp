#include <algorithm>
#include <list>

#include "base/fail.h"
#include "support/expect_error.h"
#include "test_server.h"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

const std::string head_of_post = "POST /v1/completions HTTP/1.1\r\nHost: localhost\r\n";

TEST(Limits, RefuseALargeBodyBeforeItComes) {
  const TestServer server({.limits = {.body_bytes = 1024}});
  for (const char* expect : {"", "Expect: 100-continue\r\n"}) {
    const std::string head = concat(head_of_post, expect, "Content-Length: 1025\r\n\r\n");
    EXPECT_TRUE(is_error(Client(server.port()).ask(head), 413, {"KiB"}));
  }
  EXPECT_TRUE(is_error(server.post(kCompletions, std::string(1 << 20, ' ')), 413));
  std::string chunked = head_of_post + "Transfer-Encoding: chunked\r\n\r\n";
  for (int i = 0; i < 5; ++i) chunked += "100\r\n" + std::string(256, ' ') + "\r\n";
  EXPECT_TRUE(is_error(Client(server.port()).ask(chunked), 413));
}

TEST(Limits, RefuseDeepOrCrowdedJsonAndLongHeads) {
  const TestServer server;
  const auto nested = [](int depth) {
    return concat(R"({"prompt": "a", "user": "\"[[", "metadata": )", std::string(depth - 1, '['),
                  std::string(depth - 1, ']'), "}");
  };
  EXPECT_EQ(server.post(kCompletions, nested(32)).status, 200);
  EXPECT_TRUE(is_error(server.post(kCompletions, nested(33)), 400, {"32 levels"}));
  EXPECT_TRUE(is_error(server.post(kCompletions, nested(1'000'000)), 400, {"32 levels"}));
  std::string ids = R"({"prompt": [1)";
  for (int i = 0; i < 200'000; ++i) ids += ",1";
  EXPECT_TRUE(is_error(server.post(kCompletions, ids + "]}"), 413, {"200000"}));
  std::string biases = R"({"prompt": "a", "logit_bias": {"1": 1)";
  for (int i = 0; i < 16'384; ++i) biases += R"(,"1":1)";
  EXPECT_TRUE(is_error(server.post(kCompletions, biases + "}}"), 400, {"16384"}));

  std::string headers;
  for (int i = 0; i < 20; ++i) headers += concat("X-", i, ": ", std::string(4000, 'a'), "\r\n");
  EXPECT_TRUE(is_error(server.get("/health", headers), 431));
  EXPECT_TRUE(is_error(Client(server.port()).ask("nonsense\r\n\r\n"), 400));
}

TEST(Limits, EndARequestThatTrickles) {
  const TestServer server({.limits = {.patience = 300ms}});
  for (const char* start : {"X-Slow: ", "Content-Length: 1000\r\n\r\n"}) {
    Client client(server.port());
    client.send(head_of_post + start);
    for (int i = 0; i < 900 && !client.hears_within(50); ++i) client.send("a");
    EXPECT_TRUE(is_error(client.receive(), 408)) << start;
  }
  EXPECT_EQ(Client(server.port()).receive().status, 0);  // A silent one is just closed.
}

TEST(Limits, IdleConnectionsGiveWayToNewOnes) {
  const TestServer server({.limits = {.connections = 3, .patience = 60s}});
  std::list<Client> idle;
  for (int i = 0; i < 3; ++i) idle.emplace_back(server.port());
  EXPECT_EQ(server.get("/health").status, 200);
  const auto is_dismissed = [](Client& client) {
    return client.hears_within(0) && is_error(client.receive(), 503, {"connections"});
  };
  EXPECT_TRUE(eventually([&] { return std::ranges::any_of(idle, is_dismissed); }));
}

TEST(Http, TakesRequestsAsCommonClientsSendThem) {
  const TestServer server;
  const std::string body = greedy("a", 4) + std::string(9000, ' ');
  Client client(server.port());
  const std::string text = text_of(client.ask(http_request("POST", kCompletions, body)));
  // curl calls its data a form, and others send chunks. All of these share one connection.
  EXPECT_EQ(
      text_of(client.ask(http_request("POST", "/v1/completions?api-version=1", body,
                                      "Content-Type: application/x-www-form-urlencoded\r\n"))),
      text);
  client.send(http_request("POST", kCompletions, greedy("a", 4, true)) + head_of_post +
              "Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\nd\r\n\"prompt\":\"a\"}\r\n0\r\n\r\n");
  EXPECT_EQ(text_of(client.receive()), text);
  EXPECT_EQ(text_of(client.receive()).size(), 16U);
}

TEST(Http, SaysThatAPortIsTaken) {
  const server::HttpServer first("127.0.0.1", 0);
  EXPECT_TRUE(first.is_loopback());
  EXPECT_TRUE(fails([&] { const server::HttpServer second("127.0.0.1", first.port()); },
                    ErrorKind::Network, {"--port"}));
}

}  // namespace
}  // namespace weft::test
