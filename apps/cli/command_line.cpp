// The only file that sees CLI11, whose header takes longer to compile than all commands together.

#include <weft/version.h>

#include <CLI/CLI.hpp>

#include "command.h"
#include "suggestions.h"
#include "terminal.h"
#include "wording.h"

namespace weft::cli {
namespace {

/// CLI11 reads meanings into values such as "[INST]", "{}" and the nothing after "--text=". A NUL
/// in front, which no real argument can contain, makes it leave them alone.
std::string shield(std::string argument) {
  const std::size_t equals = argument.find('=');
  if (argument.starts_with("--") && equals != std::string::npos) {
    argument.insert(equals + 1, 1, '\0');
  } else if (argument.find_first_of("[{%+") == 0) {
    argument.insert(0, 1, '\0');
  }
  return argument;
}

std::string unshield(std::string text) {
  std::erase(text, '\0');
  return text;
}

CLI::Option* add_option(CLI::App& app, const Flag& flag) {
  if (flag.takes == Flag::Takes::Nothing) {
    return app.add_flag(flag.name, flag.help)->each([flag](const std::string& value) {
      if (value.starts_with('\0')) throw UsageError(flag.name, " takes no value; leave that out");
      flag.accept("");
    });
  }
  CLI::callback_t accept_all = [flag](const CLI::results_t& values) {
    for (const std::string& shielded : values) {
      const std::string value = unshield(shielded);
      if (value.empty() && !flag.may_be_empty) {
        throw UsageError(flag.name, " is empty; give it a value");
      }
      flag.accept(value);
    }
    return true;
  };
  // The model may also come as a bare argument.
  const std::string names = flag.name == "--model" ? "model,-m,--model" : flag.name;
  CLI::Option* option = app.add_option(names, std::move(accept_all), flag.help);
  option->type_name(flag.value_name);
  // Of a flag that takes one value and is repeated, each is checked and the last counts.
  return option->allow_extra_args(flag.takes == Flag::Takes::ManyValues)->take_all();
}

void add_command(CLI::App& program, const Usage& usage, Session& session) {
  CLI::App* app = program.add_subcommand(usage.name, usage.summary)->group("COMMANDS");
  app->footer("EXAMPLE:\n  " + usage.example);
  for (const Flag& flag : usage.flags) add_option(*app, flag)->required(flag.required);
  add_option(*app, session.json_flag());
}

std::string complaint(const CLI::App& program, const CLI::ParseError& error) {
  const std::vector<std::string> unknown = program.remaining(true);
  const std::vector<CLI::App*> named = program.get_subcommands();
  if (named.empty()) {
    const bool has_name = !unknown.empty() && !unknown.front().starts_with('-');
    if (!has_name) return "name a command; `weft --help` lists them";
    std::vector<std::string> names;
    for (const CLI::App* command : program.get_subcommands({}))
      names.push_back(command->get_name());
    return concat("there is no command ", unknown.front(), "; ",
                  suggestion_for(unknown.front(), names));
  }
  const std::string& name = named.front()->get_name();
  std::string cause = error.what();
  if (!unknown.empty()) {
    cause = concat(name, " does not take ", unknown.front());
  } else if (dynamic_cast<const CLI::ArgumentMismatch*>(&error)) {
    cause = cause.substr(0, cause.find(':')) + " needs a value";
  }
  return concat(cause, "; see `weft ", name, " --help`");
}

}  // namespace

Command* parse_command_line(int argc, const char* const* argv, const Commands& commands,
                            Session& session) {
  CLI::App program("Train and run language models on any GPU, or on the CPU.", "weft");
  program.get_formatter()->column_width(30);
  program.get_formatter()->right_column_width(70);
  program.get_formatter()->enable_footer_formatting(false);
  program.get_formatter()->label("SUBCOMMAND", "COMMAND");
  program.set_version_flag("--version", "weft " WEFT_VERSION, "Print the version");
  program.footer("EXAMPLE:\n  weft generate --model openai-community/gpt2 --prompt \"The loom\"");
  program.require_subcommand(1);

  std::map<std::string, Command*> by_name;
  for (const auto& command : commands) {
    const Usage usage = command->usage(session);
    know_flags(usage.flags);
    add_command(program, usage, session);
    by_name[usage.name] = command.get();
  }

  try {
    std::vector<std::string> last_first;
    for (int i = argc - 1; i > 0; --i) last_first.push_back(shield(argv[i]));
    program.parse(last_first);
    return by_name.at(program.get_subcommands().front()->get_name());
  } catch (const CLI::CallForVersion&) {
    write_result(program.version() + "\n");
  } catch (const CLI::Success&) {
    write_result(program.help());
  } catch (const CLI::ParseError& error) {
    throw UsageError(unshield(complaint(program, error)));
  }
  return nullptr;
}

}  // namespace weft::cli
