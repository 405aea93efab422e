#include "program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/language_model.h>
#include <weft/tokenizer.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/fail.h"
#include "support/devices.h"
#include "support/other_processes.h"

extern char** environ;

namespace weft::test {
namespace {

Path program;

/// What the program writes its results to, and what reads them back, if anything does.
struct Channel {
  int writer = -1;
  int reader = -1;
};

Channel open_channel(Output output, const Path& file, const Path& given_terminal) {
  if (output == Output::ClosedPipe) {
    std::array<int, 2> ends{};
    require(::pipe(ends.data()) == 0, "no pipe");
    ::close(ends[0]);
    return {.writer = ends[1]};
  }
  if (output == Output::File) return {.writer = ::open(file.c_str(), O_WRONLY)};
  if (!given_terminal.empty())
    return {.writer = ::open(given_terminal.c_str(), O_WRONLY | O_NOCTTY)};
  const int terminal = ::posix_openpt(O_RDWR | O_NOCTTY);
  require(terminal >= 0 && ::grantpt(terminal) == 0 && ::unlockpt(terminal) == 0, "no terminal");
  return {.writer = ::open(::ptsname(terminal), O_WRONLY | O_NOCTTY), .reader = terminal};
}

std::string read_to_end(int reader) {
  std::string text;
  std::array<char, 4096> buffer{};
  for (ssize_t size = 0; (size = ::read(reader, buffer.data(), buffer.size())) > 0;) {
    text.append(buffer.data(), static_cast<std::size_t>(size));
  }
  ::close(reader);
  return text;
}

pid_t start(Arguments arguments, const Path& input, int output, const Path& errors) {
  std::vector<char*> argv;
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_addopen(&files, STDIN_FILENO, input.c_str(), O_RDONLY | O_NOCTTY, 0);
  ::posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  ::posix_spawn_file_actions_addopen(&files, STDERR_FILENO, errors.c_str(), O_WRONLY | O_NOCTTY, 0);
  pid_t process = 0;
  const int error = ::posix_spawn(&process, argv[0], &files, nullptr, argv.data(), environ);
  ::posix_spawn_file_actions_destroy(&files);
  require(error == 0, "cannot start ", program);
  return process;
}

}  // namespace

Outcome run_weft(const Arguments& arguments, const RunOptions& options) {
  const TempFolder folder;
  const Path out = folder.write("out", "");
  const Path err = folder.write("err", "");
  const Channel channel = open_channel(options.output, out, options.terminal);
  Arguments command = options.launcher;
  command.push_back(program.string());
  command.insert(command.end(), arguments.begin(), arguments.end());
  order_through_other_process();
  const pid_t process = options.terminal.empty()
                            ? start(command, folder.write("in", options.input), channel.writer, err)
                            : start(command, options.terminal, channel.writer, options.terminal);
  ::close(channel.writer);
  if (options.meanwhile) options.meanwhile(process);
  const std::string shown = channel.reader >= 0 ? read_to_end(channel.reader) : "";
  int status = 0;
  ::waitpid(process, &status, 0);
  order_through_other_process();
  return {.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          .out = shown + read_file(out),
          .err = read_file(err)};
}

Json run_json(Arguments arguments) {
  arguments.emplace_back("--json");
  const Outcome outcome = run_weft(arguments);
  require(outcome.status == 0, "status ", outcome.status, ": ", outcome.err);
  return Json::parse(outcome.out, "the output");
}

testing::AssertionResult refuses(const Arguments& arguments, int status,
                                 std::initializer_list<std::string_view> words) {
  const Outcome outcome = run_weft(arguments);
  const bool is_one_line =
      outcome.err.starts_with("weft: ") && outcome.err.find('\n') == outcome.err.size() - 1;
  const bool has_words = std::all_of(words.begin(), words.end(), [&](std::string_view word) {
    return contains(outcome.err, word);
  });
  if (outcome.status == status && outcome.out.empty() && is_one_line && has_words) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "status " << outcome.status << ", stdout \"" << outcome.out
                                     << "\", stderr \"" << outcome.err << '"';
}

TinyModel::TinyModel(std::string_view alphabet, std::int64_t context, bool has_end_of_text) {
  const Tokenizer tokenizer = Tokenizer::characters(alphabet, has_end_of_text);
  const ModelConfig config{
      .layers = 1, .heads = 2, .width = 16, .context = context, .vocabulary = tokenizer.size()};
  LanguageModel::random(config, 1, device()).save(path());
  tokenizer.save(path());
}

Arguments TinyModel::on_cpu(const std::string& command, const Arguments& flags) const {
  Arguments arguments{command, "--model", path(), "--device", "cpu"};
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  return arguments;
}

}  // namespace weft::test

int main(int argc, char** argv) {
  weft::test::program = weft::Path(argv[0]).replace_filename("weft");
  testing::InitGoogleTest(&argc, argv);
  const weft::test::ScopedVariable offline("HF_HUB_OFFLINE", "1");
  const weft::test::ScopedVariable terminal("TERM", "xterm-256color");
  const weft::test::ScopedVariable colors("NO_COLOR", std::nullopt);
  return RUN_ALL_TESTS();
}
