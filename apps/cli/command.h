#pragma once

#include <memory>
#include <string>
#include <vector>

#include "flags.h"
#include "formats/json.h"
#include "session.h"

namespace weft::cli {

struct Usage {
  std::string name;
  std::string summary;
  std::string example;
  Flags flags;  ///< Without --help and --json, which every command has.
};

/// One of the program's commands. Its members hold the values of its flags.
class Command {
 public:
  virtual ~Command() = default;

  [[nodiscard]] virtual Usage usage(Session& session) = 0;
  /// Does the work, and returns what --json prints. Text for people goes through `Session::print`.
  [[nodiscard]] virtual Json run(Session& session) = 0;
};

using Commands = std::vector<std::unique_ptr<Command>>;

/// Reads the command line into the flags' variables, and returns the command that it names. Returns
/// null if it asked for the help or the version, which is then printed.
[[nodiscard]] Command* parse_command_line(int argc, const char* const* argv,
                                          const Commands& commands, Session& session);

[[nodiscard]] std::unique_ptr<Command> devices_command();
[[nodiscard]] std::unique_ptr<Command> tokenize_command();
[[nodiscard]] std::unique_ptr<Command> generate_command();
[[nodiscard]] std::unique_ptr<Command> chat_command();
[[nodiscard]] std::unique_ptr<Command> serve_command();
[[nodiscard]] std::unique_ptr<Command> embed_command();
[[nodiscard]] std::unique_ptr<Command> pull_command();
[[nodiscard]] std::unique_ptr<Command> list_command();
[[nodiscard]] std::unique_ptr<Command> remove_command();
[[nodiscard]] std::unique_ptr<Command> web_command();
[[nodiscard]] std::unique_ptr<Command> score_command();
[[nodiscard]] std::unique_ptr<Command> train_command();
[[nodiscard]] std::unique_ptr<Command> eval_command();
[[nodiscard]] std::unique_ptr<Command> bench_command();
[[nodiscard]] std::unique_ptr<Command> inspect_command();
[[nodiscard]] std::unique_ptr<Command> convert_command();

}  // namespace weft::cli
