#include "base/fail.h"
#include "test_server.h"

namespace weft::test {
namespace {

using server::Guard;

bool admits(const Guard& guard, server::Headers headers) {
  return !guard.check_source({.headers = std::move(headers)});
}

TEST(Guard, TakesOnlyNamesOfLoopbackThere) {
  for (const char* host : {"localhost", "LocalHost:80", "127.0.0.1:8080", "127.9.9.9", "[::1]:1"}) {
    EXPECT_TRUE(admits({}, {{"host", host}})) << host;
  }
  for (const char* host :
       {"", "example.com", "localhost.example.com", "127.0.0.1.example.com", "127.0.example.com",
        "localhost:80@example.com", "0.0.0.0:8080", "localhost, example.com"}) {
    EXPECT_FALSE(admits({}, {{"host", host}})) << host;
  }
  EXPECT_TRUE(admits({.host = "Desk"}, {{"host", "desk:8080"}}));
  EXPECT_TRUE(admits({.is_loopback = false}, {{"host", "example.com"}}));
}

TEST(Guard, TakesOnlyItsOwnOriginAndThoseListed) {
  const Guard guard{.origins = {"https://app.example", "vscode-webview://*", "http://dev:*"}};
  const auto admits_from = [&](const char* origin) {
    return admits(guard, {{"host", "localhost:8080"}, {"origin", origin}});
  };
  for (const char* origin :
       {"http://localhost:8080", "https://app.example", "vscode-webview://1a2b", "http://dev:3"}) {
    EXPECT_TRUE(admits_from(origin)) << origin;
  }
  for (const char* origin : {"", "null", "http://localhost:3000", "https://app.example.net",
                             "http://app.example", "http://dev.example"}) {
    EXPECT_FALSE(admits_from(origin)) << origin;
  }
  for (const std::string& pattern : guard.origins) EXPECT_TRUE(server::is_origin_pattern(pattern));
  for (const char* pattern : {"app.example", "https://app.example/", "https://app*", "://a", ""}) {
    EXPECT_FALSE(server::is_origin_pattern(pattern)) << pattern;
  }
}

TEST(Guard, KeepsWebPagesFromAServer) {
  const TestServer server({.guard = {.origins = {"https://app.example"}}});
  const std::string body = greedy("a", 1);
  EXPECT_TRUE(is_error(server.post(kCompletions, body, "Host: example.com\r\n"), 403, {"Host"}));
  const HttpReply refused = server.post(kCompletions, body, "Origin: https://example.com\r\n");
  EXPECT_TRUE(is_error(refused, 403, {"--allow-origin"}));
  EXPECT_EQ(refused.head.find("access-control"), std::string::npos);

  const HttpReply admitted = server.post(kCompletions, body, "Origin: https://app.example\r\n");
  EXPECT_EQ(admitted.status, 200);
  EXPECT_NE(admitted.head.find("access-control-allow-origin: https://app.example"),
            std::string::npos);
}

TEST(Guard, WantsTheKeyForAllButHealthAndPreflights) {
  const TestServer server({.guard = {.origins = {"*"}, .api_key = "sesame"}});
  for (const char* header : {"", "Authorization: Bearer sesam\r\n", "Authorization: sesame\r\n"}) {
    EXPECT_TRUE(is_error(server.get("/v1/models", header), 401, {"invalid_api_key"}));
    EXPECT_TRUE(is_error(server.post(kCompletions, greedy("a", 1), header), 401));
  }
  EXPECT_EQ(server.get("/v1/models", "Authorization: Bearer sesame\r\n").status, 200);
  EXPECT_EQ(server.get("/health").status, 200);

  const HttpReply preflight =
      Client(server.port())
          .ask(http_request("OPTIONS", kChat, "",
                            "Origin: app://a\r\nAccess-Control-Request-Headers: x-client\r\n"));
  EXPECT_EQ(preflight.status, 204);
  EXPECT_NE(preflight.head.find("access-control-allow-headers: x-client"), std::string::npos);
}

// A page chooses the body of its request, and could spell a second one there, without an Origin.
TEST(Guard, NeverReadsARefusedBodyAsARequest) {
  const TestServer server;
  Client client(server.port());
  const std::string inner = http_request("GET", "/v1/models");
  EXPECT_TRUE(is_error(client.ask(http_request("POST", kChat, inner, "Origin: null\r\n")), 403));
  EXPECT_EQ(client.receive().status, 0);
}

}  // namespace
}  // namespace weft::test
