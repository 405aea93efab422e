#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "formats/http.h"

namespace weft::test {

/// An HTTP server on a free loopback port that can misbehave: a reply is sent as it is, and then
/// the connection closes.
class LoopbackServer {
 public:
  struct Request {
    std::string method;
    std::string target;
    http::Headers headers;
  };

  /// The status of a reply that is only a reset of the connection.
  static constexpr int kReset = 0;

  struct Reply {
    int status = 200;
    http::Headers headers;  ///< Content-Length is the body's size, unless given or empty.
    std::string body;
  };

  explicit LoopbackServer(std::function<Reply(const Request&)> answer);
  ~LoopbackServer();

  [[nodiscard]] std::string url() const { return "http://127.0.0.1:" + std::to_string(port_); }

  /// Those since the last call.
  std::vector<Request> take_requests();

 private:
  void serve(std::intptr_t connection, const Request& request);

  std::function<Reply(const Request&)> answer_;
  std::intptr_t listener_;
  int port_ = 0;
  std::mutex mutex_;
  std::vector<Request> requests_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace weft::test
