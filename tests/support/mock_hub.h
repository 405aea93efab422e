#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <string>

#include "support/files.h"
#include "support/loopback_server.h"

namespace weft::test {

/// A hub with the one repository owner/model, which the environment points to. As the real one
/// does, it serves small files itself and redirects weights to a second server.
class MockHub : public testing::Test {
 protected:
  using Request = LoopbackServer::Request;
  using Reply = LoopbackServer::Reply;

  static constexpr const char* kCommit = "0123456789abcdef0123456789abcdef01234567";

  MockHub();

  /// What `git hash-object` prints for such a file.
  [[nodiscard]] static std::string git_hash(const std::string& contents);
  /// The name of the file that is asked for.
  [[nodiscard]] static std::string file_of(const Request& request);

  Reply answer_as_hub(const Request& request);
  Reply answer_as_storage(const Request& request);

  const TempFolder home;
  const Path root = home / "hub/models--owner--model";
  std::map<std::string, std::string> files;
  std::function<void(const Request&, Reply&)> alter_hub;
  std::function<void(Reply&)> alter_storage;
  std::atomic<std::size_t> bytes_from_storage = 0;
  LoopbackServer storage{[this](const Request& request) { return answer_as_storage(request); }};
  LoopbackServer hub{[this](const Request& request) { return answer_as_hub(request); }};

 private:
  std::deque<ScopedVariable> variables_;
};

}  // namespace weft::test
