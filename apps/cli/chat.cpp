#include <weft/chat.h>

#include <limits>

#include "command.h"
#include "generation.h"
#include "message_reader.h"
#include "model_flags.h"
#include "stop_signal.h"
#include "terminal.h"

namespace weft::cli {
namespace {

class Chat final : public Command {
 public:
  Usage usage(Session& session) override {
    const Flags own = {
        required(model_flag(model_)),
        adapter_flag(weights_),
        type_flag(weights_),
        context_flag(context_),
        kv_type_flag(kv_type_),
        prose_flag("--system", system_, "The system message (default: the template's own)"),
        prose_flag("--prompt", prompt_, "Answer this one message, and read no input"),
        template_flag(template_file_),
        encoding_flag(encoding_),
    };
    return {
        "chat", "Talk with a model",
        "weft chat --model HuggingFaceTB/SmolLM2-135M-Instruct --system \"Answer briefly.\"",
        session.with_device_flags(generation_.after(own, GenerationFlags::Defaults::OfTheModel))};
  }

  Json run(Session& session) override {
    const std::string path = fetch_model(model_);
    const ChatTemplate chat_template = template_for(load_tokenizer(path, weights_));
    const LanguageModel model = LanguageModel::load(path, session.device(), weights_);
    GenerateOptions defaults = GenerateOptions::for_chat(model.config());
    defaults.max_tokens = std::numeric_limits<std::int32_t>::max();
    options_ = generation_.over(defaults);
    const std::uint64_t first_seed = options_.seed;
    Conversation conversation = with_cache_sized_by("--context", [&] {
      return Conversation(
          model, chat_template,
          {.system = system_,
           .inference = {
               .context = context_, .precision = session.asked_precision(), .kv_type = kv_type_}});
    });
    session.start_profile();

    if (prompt_) {
      answer(session, conversation, *prompt_);
    } else {
      converse(session, conversation);
    }
    Json result = turns_.empty() ? Json::object() : turns_.back();
    result.set("turns", Json::array(turns_)).set("seed", first_seed);
    return result;
  }

 private:
  [[nodiscard]] ChatTemplate template_for(const Tokenizer& tokenizer) const {
    if (template_file_) return {tokenizer, read_input_text(*template_file_, encoding_)};
    require(!tokenizer.chat_template().empty(), model_,
            " has no chat template, so it may not be tuned for chat; continue a text with "
            "`weft generate`, or give a --template");
    return ChatTemplate(tokenizer);
  }

  void converse(const Session& session, Conversation& conversation) {
    MessageReader reader(encoding_.value_or(""));
    const CtrlC ctrl_c(!reader.is_interactive());
    if (reader.is_interactive()) note("Ctrl-C stops a reply, and Ctrl-D ends the chat.\n");
    while (const std::optional<std::string> message = reader.read()) {
      try {
        answer(session, conversation, *message);
      } catch (const Error& error) {
        // A person can try a shorter message. A script would go on without noticing.
        if (!reader.is_interactive() || error.kind() != ErrorKind::InvalidArgument) throw;
        complain(error.what());
      }
      CtrlC::heed();
      if (reader.is_interactive()) note("");
    }
  }

  void answer(const Session& session, Conversation& conversation, const std::string& message) {
    const double started = session.seconds_since_start();
    const Turn turn = conversation.send(message, options_);
    ++options_.seed;  // Or every reply would make the same draws.
    if (turn.dropped_turns > 0) {
      note(concat("(To make room, the model forgets the oldest ",
                  turn.dropped_turns == 1 ? "turn" : concat(turn.dropped_turns, " turns"), ".)"));
    }
    const Timeline timeline = stream(session, started, [&] {
      if (CtrlC::heed()) conversation.cancel();
      return conversation.next();
    });

    const Generation reply = conversation.reply();
    if (reply.finish_reason == FinishReason::Length) {
      note(std::ssize(reply.ids) == options_.max_tokens
               ? "(The reply ends here because of --max-tokens.)"
               : "(The reply ends here because the context is full.)");
    }
    turns_.push_back(describe(reply, turn.prompt_tokens, timeline)
                         .set("message", message)
                         .set("reused_tokens", turn.reused_tokens)
                         .set("dropped_turns", turn.dropped_turns));
  }

  std::string model_;
  std::optional<std::string> system_;
  std::optional<std::string> prompt_;
  std::optional<std::string> template_file_;
  std::optional<std::string> encoding_;
  GenerationFlags generation_;
  ModelOptions weights_;
  std::int64_t context_ = 0;
  std::optional<KvType> kv_type_;

  GenerateOptions options_;
  std::vector<Json> turns_;
};

}  // namespace

std::unique_ptr<Command> chat_command() { return std::make_unique<Chat>(); }

}  // namespace weft::cli
