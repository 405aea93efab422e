#include <new>

#include "base/platform/signals.h"
#include "command.h"
#include "job.h"
#include "terminal.h"

namespace weft::cli {
namespace {

enum ExitStatus : int { Success = 0, Failure = 1, WrongUsage = 2 };

Commands all_commands() {
  Commands commands;
  commands.push_back(devices_command());
  commands.push_back(tokenize_command());
  commands.push_back(generate_command());
  commands.push_back(chat_command());
  commands.push_back(serve_command());
  commands.push_back(embed_command());
  commands.push_back(web_command());
  commands.push_back(score_command());
  commands.push_back(train_command());
  commands.push_back(eval_command());
  commands.push_back(bench_command());
  commands.push_back(inspect_command());
  commands.push_back(convert_command());
  commands.push_back(pull_command());
  commands.push_back(list_command());
  commands.push_back(remove_command());
  return commands;
}

ExitStatus run(int argc, const char* const* argv) {
  try {
    Session session;
    const Commands commands = all_commands();
    Command* command = parse_command_line(argc, argv, commands, session);
    if (command != nullptr) session.finish(command->run(session));
    return Success;
  } catch (const OutputClosed&) {
    return Success;
  } catch (const UsageError& error) {
    complain(error.what());
    return WrongUsage;
  } catch (const std::bad_alloc&) {
    complain("this machine ran out of memory; try a smaller model, batch or context");
  } catch (const std::exception& error) {
    complain(error.what());
  }
  return Failure;
}

}  // namespace
}  // namespace weft::cli

int main(int argc, char** argv) {
  weft::platform::survive_failed_writes();
  weft::platform::explain_lost_mappings();
  const int status = weft::cli::run(argc, argv);
  weft::cli::Job::leave(status);
  return status;
}
