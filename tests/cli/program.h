#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.h"
#include "support/files.h"

namespace weft::test {

using Arguments = std::vector<std::string>;

enum class Output : std::uint8_t { File, Terminal, ClosedPipe };

struct RunOptions {
  std::string input{};
  Output output = Output::File;  ///< Where stdout goes.
  Path terminal{};               ///< If given, stdin, stderr and `Output::Terminal` are this one.
  /// Called with the id of the process once it has started.
  std::function<void(int)> meanwhile{};
  Arguments launcher{};  ///< A command that starts the program, such as mpirun with its flags.
};

struct Outcome {
  int status = 0;  ///< 128 plus the signal's number, if one ended the program.
  std::string out;
  std::string err;
};

/// Runs the `weft` that lies beside this test program, and waits for it.
[[nodiscard]] Outcome run_weft(const Arguments& arguments, const RunOptions& options = {});
/// Adds --json, and throws unless the program succeeds and prints nothing but JSON.
[[nodiscard]] Json run_json(Arguments arguments);

/// Succeeds if the program ends with `status`, prints no result, and explains itself in one line
/// that has all of `words`.
[[nodiscard]] testing::AssertionResult refuses(const Arguments& arguments, int status,
                                               std::initializer_list<std::string_view> words);

[[nodiscard]] inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// A folder with a random GPT-2 of 1 layer, 2 heads and width 16. Its tokens are the
/// characters of `alphabet`, numbered in the order of their code points.
class TinyModel {
 public:
  explicit TinyModel(std::string_view alphabet = " abcdef", std::int64_t context = 16,
                     bool has_end_of_text = false);

  [[nodiscard]] std::string path() const { return folder_.path().string(); }
  [[nodiscard]] const TempFolder& folder() const { return folder_; }
  /// `command` for this model on the CPU, followed by `flags`.
  [[nodiscard]] Arguments on_cpu(const std::string& command, const Arguments& flags) const;

 private:
  TempFolder folder_;
};

}  // namespace weft::test
