#include <weft/generate.h>
#include <weft/tokenizer.h>

#include <algorithm>
#include <array>

#include "command.h"
#include "data/data_files.h"
#include "format.h"
#include "model_flags.h"
#include "terminal.h"

namespace weft::cli {
namespace {

using Ids = std::vector<std::int32_t>;

constexpr std::size_t kMostTintedTokens = 2000;
constexpr float kNatsPerTint = 2;
/// From pale yellow to red, in the 256-colour palette.
constexpr std::array kTints{230, 222, 215, 209, 203};

/// Tokens below `kNatsPerTint` stay plain. The rest are black on a tint, which reads on a dark
/// terminal and on a light one.
void print_tinted(std::string_view text, float surprisal) {
  if (!(surprisal >= kNatsPerTint)) return write_result(text);
  const auto level = std::min(surprisal / kNatsPerTint, static_cast<float>(kTints.size()));
  write_tinted(text, kTints.at(static_cast<std::size_t>(level) - 1));
}

void print_legend() {
  write_result("Surprisal in nats:");
  for (std::size_t level = 1; level <= kTints.size(); ++level) {
    const float nats = static_cast<float>(level) * kNatsPerTint;
    write_result(" ");
    print_tinted(concat(' ', nats, "+ "), nats);
  }
  write_result("\n");
}

void print_surprisals(const Tokenizer& tokenizer, const Ids& ids, const Scores& scores) {
  TextStream stream(tokenizer);
  float surprisal = 0;  // Of all the tokens that make up the next piece of text.
  for (std::size_t i = 0; i < std::min(ids.size(), kMostTintedTokens); ++i) {
    if (i > 0) surprisal -= scores.logprobs[i - 1];
    const std::string piece = stream.push(ids[i]);
    if (piece.empty()) continue;
    print_tinted(piece, surprisal);
    surprisal = 0;
  }
  write_result(concat(ids.size() > kMostTintedTokens ? "…" : stream.finish(), "\n\n"));
  print_legend();
}

class Score final : public Command {
 public:
  Usage usage(Session& session) override {
    return {"score", "Measure how well a model predicts a text",
            "weft score --model openai-community/gpt2 --text \"The cat sat on the spreadsheet.\"",
            session.with_device_flags({
                required(model_flag(model_)),
                input_.text_flag(),
                input_.file_flag(),
                encoding_flag(input_.encoding),
                {.name = "--ids",
                 .value_name = "1,2,3",
                 .help = "Token ids instead of text; they need no tokenizer",
                 .accept = [this](const std::string& text) { ids_ = parse_ids("--ids", text); }},
                number_flag("--stride", stride_, {1},
                            "Tokens from one window to the next (default: the context)"),
                adapter_flag(weights_),
                type_flag(weights_),
                context_flag(context_),
            })};
  }

  Json run(Session& session) override {
    if (input_.given() + int{ids_.has_value()} != 1) {
      throw UsageError("score needs exactly one of --text, --file and --ids");
    }
    if (input_.file && is_file(*input_.file) &&
        data::holds_records(*input_.file, input_.encoding.value_or(""))) {
      note(concat(*input_.file,
                  " holds records, and this scores their markup too; to judge the replies alone, "
                  "run weft eval --data ",
                  *input_.file));
    }
    const std::string text = ids_ ? "" : input_.read();
    const std::string folder = fetch_model(model_);
    const LanguageModel model = LanguageModel::load(folder, session.device(), weights_);
    std::optional<Tokenizer> tokenizer;
    if (!ids_) tokenizer = load_tokenizer(folder, weights_);
    const Ids ids = ids_ ? *ids_ : tokenizer->encode_prompt(text, SpecialTokens::Parse);
    session.start_profile();

    const Scores scores = score_with_progress(session, model, ids);
    if (tokenizer && !session.wants_json() && has_color(Stream::Results)) {
      print_surprisals(*tokenizer, ids, scores);
    }
    session.print(concat(grouped(static_cast<double>(ids.size())), " tokens, loss ",
                         fixed(scores.loss, 4), ", perplexity ", fixed(scores.perplexity, 3),
                         '\n'));
    return Json::object({{"loss", scores.loss},
                         {"perplexity", scores.perplexity},
                         {"tokens", ids.size()},
                         {"logprobs", Json::array(scores.logprobs)}});
  }

 private:
  Scores score_with_progress(const Session& session, const LanguageModel& model,
                             const Ids& ids) const {
    LiveLine line;
    const auto show = [&line](std::int64_t done, std::int64_t total) {
      line.show("Scoring", static_cast<double>(done) / static_cast<double>(total),
                concat("of ", grouped(static_cast<double>(total)), " tokens"));
    };
    return score(model, ids,
                 {.context = context_,
                  .precision = session.asked_precision(),
                  .stride = stride_,
                  .progress = show});
  }

  std::string model_;
  TextFlags input_;
  std::optional<Ids> ids_;
  std::int64_t stride_ = 0;
  ModelOptions weights_;
  std::int64_t context_ = 0;
};

}  // namespace

std::unique_ptr<Command> score_command() { return std::make_unique<Score>(); }

}  // namespace weft::cli
