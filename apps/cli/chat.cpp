#include <weft/chat.h>

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "base/ascii.h"
#include "base/environment.h"
#include "command.h"
#include "format.h"
#include "generation.h"
#include "message_reader.h"
#include "model_flags.h"
#include "saved_chat.h"
#include "stop_signal.h"
#include "terminal.h"

namespace weft::cli {
namespace {

/// A path as a shell would have taken it: without quotes, and with the home folder for "~".
std::string typed_path(std::string_view text) {
  text = ascii::trim(text, "\"'");
  require(!text.empty(), "name a file, as in /save chats.jsonl");
  return text.starts_with("~/") ? concat(first_variable({"HOME", "USERPROFILE"}), text.substr(1))
                                : std::string(text);
}

/// A conversation in the terminal, with its slash commands.
class Talk {
 public:
  Talk(const Session& session, Conversation conversation, GenerateOptions options,
       ReplyOptions reply)
      : session_(session),
        conversation_(std::move(conversation)),
        options_(std::move(options)),
        reply_(std::move(reply)),
        history_(conversation_.messages()) {}

  [[nodiscard]] const std::vector<Json>& turns() const { return turns_; }

  void converse(const std::string& encoding) {
    MessageReader reader(encoding);
    const CtrlC ctrl_c(!reader.is_interactive());
    if (reader.is_interactive())
      note("Ctrl-C stops a reply, Ctrl-D ends the chat, and /help tells more.\n");
    while (!has_ended_) {
      const std::optional<MessageReader::Entry> entry = reader.read();
      if (!entry) break;
      try {
        if (entry->is_quoted || !obey(entry->text, reader.is_interactive())) answer(entry->text);
      } catch (const Error& error) {
        // A person can try a shorter message, or another file. A script would go on without
        // noticing.
        const bool is_fatal = error.kind() == ErrorKind::Device ||
                              error.kind() == ErrorKind::OutOfMemory ||
                              error.kind() == ErrorKind::Numeric;
        if (!reader.is_interactive() || is_fatal) throw;
        complain(error.what());
      }
      CtrlC::heed();
      if (reader.is_interactive() && !has_ended_) note("");
    }
  }

  void answer(const std::string& message) {
    const double started = session_.seconds_since_start();
    const Turn turn = conversation_.send(message, options_, reply_);
    ++options_.seed;  // Or every reply would make the same draws.
    if (turn.dropped_turns > 0) {
      note(concat("(To make room, the model forgets the oldest ",
                  turn.dropped_turns == 1 ? "turn" : concat(turn.dropped_turns, " turns"), ".)"));
    }
    bool is_reasoning = false;
    const Timeline timeline = stream(session_, started, [&]() -> std::optional<std::string> {
      if (CtrlC::heed()) conversation_.cancel();
      const std::optional<Message> part = conversation_.next_part();
      if (!part) return std::nullopt;
      if (!session_.wants_json() && !part->reasoning.empty()) {
        write_aside(part->reasoning, /*is_dim=*/true);
        is_reasoning = true;
      }
      if (!part->content.empty() && std::exchange(is_reasoning, false)) write_aside("\n\n");
      return part->content;
    });

    Generation result = conversation_.reply();
    if (result.finish_reason == FinishReason::Length) {
      note(std::ssize(result.ids) == options_.max_tokens
               ? "(The reply ends here because of --max-tokens.)"
               : "(The reply ends here because the context is full.)");
    }
    const Message& reply = conversation_.messages().back();
    history_.insert(history_.end(), {{"user", message}, reply});
    result.text = reply.content;
    turns_.push_back(describe(result, turn.prompt_tokens, timeline)
                         .set("message", message)
                         .set("reasoning", reply.reasoning)
                         .set("reused_tokens", turn.reused_tokens)
                         .set("dropped_turns", turn.dropped_turns));
  }

 private:
  struct SlashCommand {
    std::string_view name, argument, help;
    void (Talk::*run)(std::string_view argument);
  };

  static std::span<const SlashCommand> commands() {
    static constexpr auto kAll = std::to_array<SlashCommand>({
        {"/clear", "", "Forget the conversation, but not the system message", &Talk::clear},
        {"/system", " TEXT", "Set the system message; without a text, show it", &Talk::set_system},
        {"/retry", "", "Answer the last message again", &Talk::retry},
        {"/save", " FILE", "Add the conversation to a file that `weft train` reads", &Talk::save},
        {"/load", " FILE", "Go on with the last conversation in a file", &Talk::load},
        {"/bye", "", "End the chat", &Talk::end},
        {"/help", "", "Show this", &Talk::help},
    });
    return kAll;
  }

  /// False if `line` is no command. A path such as /etc/hosts is none, nor is a model's own
  /// /no_think.
  bool obey(std::string_view line, bool is_typed) {
    line = ascii::trim(line);
    const std::string name = ascii::lower(line.substr(0, line.find_first_of(" \t\n")));
    const std::string_view known = name == "/exit" || name == "/quit" ? "/bye"
                                   : name == "/?"                     ? "/help"
                                                                      : std::string_view(name);
    const auto command = std::ranges::find(commands(), known, &SlashCommand::name);
    if (command != commands().end()) {
      const std::string_view argument = ascii::trim(line.substr(name.size()));
      require(argument.empty() || !command->argument.empty(), name,
              " takes no text; to send this to the model, put it between \"\"\" and \"\"\"");
      (this->*command->run)(argument);
      return true;
    }
    const bool is_word =
        name.size() > 1 && std::all_of(name.begin() + 1, name.end(), ascii::is_letter_or_digit);
    require(!is_typed || !name.starts_with('/') || !is_word || name == "/think",
            "there is no command ", name, "; /help lists them");
    return false;
  }

  void help(std::string_view /*argument*/) {
    std::vector<Row> rows;
    for (const SlashCommand& command : commands()) {
      rows.push_back({concat(command.name, command.argument), std::string(command.help)});
    }
    note(table("ll", rows) +
         "For several lines, put them between \"\"\" and \"\"\", end each with \\, or paste them.");
  }

  [[nodiscard]] bool has_system() const {
    return !history_.empty() && history_[0].role == "system";
  }

  void clear(std::string_view /*argument*/) {
    history_.resize(has_system() ? 1 : 0);
    saved_.clear();
    conversation_.set_messages(history_);
    note("(The conversation starts afresh.)");
  }

  void set_system(std::string_view text) {
    if (text.empty())
      return note(has_system() ? history_[0].content
                               : "(The template chooses the system message.)");
    if (!has_system()) history_.insert(history_.begin(), {"system"});
    history_[0].content = ascii::trim(text.starts_with("\"\"\"") ? ascii::trim(text, "\"") : text);
    conversation_.set_messages(history_);
    note("(The system message is set.)");
  }

  void retry(std::string_view /*argument*/) {
    const auto last = std::ranges::find(history_.rbegin(), history_.rend(), "user", &Message::role);
    require(last != history_.rend(), "there is no message to answer again; write one");
    const std::string message = last->content;
    history_.erase(last.base() - 1, history_.end());
    conversation_.set_messages(history_);
    answer(message);
  }

  void save(std::string_view argument) {
    const std::string file = typed_path(argument);
    require(history_.size() > (has_system() ? 1 : 0),
            "there is nothing to save yet; write a message");
    const std::size_t count = save_chat(file, history_, saved_);
    saved_ = history_;
    note(one_line(concat("(Saved in ", file, count > 1 ? concat(", as chat ", count) : "", ".)")));
  }

  void load(std::string_view argument) {
    saved_ = history_ = load_chat(typed_path(argument));
    conversation_.set_messages(history_);
    note(concat("(Loaded ", history_.size(), history_.size() == 1 ? " message.)" : " messages.)"));
  }

  void end(std::string_view /*argument*/) { has_ended_ = true; }

  const Session& session_;
  Conversation conversation_;
  GenerateOptions options_;
  ReplyOptions reply_;
  std::vector<Message> history_;  ///< With the turns that the model has had to forget.
  std::vector<Message> saved_;    ///< The history when it was last saved or loaded.
  std::vector<Json> turns_;
  bool has_ended_ = false;
};

class Chat final : public Command {
 public:
  Usage usage(Session& session) override {
    const Flags own = {
        required(model_flag(model_)),
        adapter_flag(weights_),
        type_flag(weights_),
        context_flag(inference_.context),
        kv_type_flag(inference_.kv_type),
        draft_flag(draft_),
        prose_flag("--system", system_, "The system message (default: the template's own)"),
        prose_flag("--prompt", input_.prompt,
                   "Answer just this message, with any piped text after it"),
        input_.file_flag(),
        input_.schema_flag(),
        think_flag(think_),
        template_flag(template_file_),
        encoding_flag(input_.encoding),
    };
    return {
        "chat", "Talk with a model",
        "weft chat HuggingFaceTB/SmolLM2-135M-Instruct --system \"Answer briefly.\"",
        session.with_device_flags(generation_.after(own, GenerationFlags::Defaults::OfTheModel))};
  }

  Json run(Session& session) override {
    const ReplyOptions reply{.json_schema = input_.schema()};
    const std::optional<std::string> prompt = input_.read();
    const std::string path = fetch_model(model_);
    const ChatTemplate chat_template = template_for(load_tokenizer(path, weights_));
    const LanguageModel model = LanguageModel::load(path, session.device(), weights_);
    GenerateOptions defaults = GenerateOptions::for_chat(model.config());
    defaults.max_tokens = std::numeric_limits<std::int32_t>::max();
    const GenerateOptions options = generation_.over(defaults);
    inference_.precision = session.asked_precision();
    set_draft(draft_, chat_template.tokenizer(), session.device(), inference_);
    const auto start = [&] {
      return Conversation(model, chat_template,
                          {.system = system_, .inference = inference_, .think = think_});
    };
    Talk talk(session, with_cache_sized_by("--context", start), options, reply);

    session.start_profile();
    if (prompt) {
      talk.answer(*prompt);
    } else {
      talk.converse(input_.encoding.value_or(""));
    }
    Json result = talk.turns().empty() ? Json::object() : talk.turns().back();
    result.set("turns", Json::array(talk.turns())).set("seed", options.seed);
    return result;
  }

 private:
  [[nodiscard]] ChatTemplate template_for(const Tokenizer& tokenizer) const {
    if (template_file_) return {tokenizer, read_input_text(*template_file_, input_.encoding)};
    require(!tokenizer.chat_template().empty(), model_,
            " has no chat template, so it may not be tuned for chat; continue a text with "
            "`weft generate`, or give a --template");
    return ChatTemplate(tokenizer);
  }

  std::string model_;
  std::string draft_;
  std::optional<std::string> system_;
  std::optional<std::string> template_file_;
  std::optional<bool> think_;
  PromptFlags input_;
  GenerationFlags generation_;
  ModelOptions weights_;
  InferenceOptions inference_;
};

}  // namespace

std::unique_ptr<Command> chat_command() { return std::make_unique<Chat>(); }

}  // namespace weft::cli
