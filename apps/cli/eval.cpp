#include <algorithm>
#include <cmath>

#include "command.h"
#include "data_flags.h"
#include "eval/exam.h"
#include "format.h"
#include "model_flags.h"
#include "models/model_file.h"
#include "models/model_paths.h"
#include "terminal.h"
#include "text/same_tokens.h"
#include "wording.h"

namespace weft::cli {
namespace {

std::string percent(double share) { return fixed(100 * share, 1) + '%'; }

Json json_of(const eval::Marks& marks, const eval::Exam& exam) {
  return Json::object({{"loss", marks.loss},
                       {"perplexity", std::exp(marks.loss)},
                       {"token_accuracy", marks.token_accuracy},
                       {"exact_match", or_null(marks.exact_match)},
                       {"examples", exam.examples()}});
}

Row row_of(const std::string& name, const eval::Marks& marks) {
  return {name, fixed(marks.loss, 4), fixed(std::exp(marks.loss), 3), percent(marks.token_accuracy),
          marks.exact_match ? percent(*marks.exact_match) : "-"};
}

void write_replies(const eval::Exam& exam, const eval::Results& results, AtomicWriter& file) {
  for (std::size_t i = 0; i < exam.questions().size(); ++i) {
    const std::string& expected = exam.expected()[i];
    Json line = Json::object({{"prompt", exam.questions()[i].prompt},
                              {"expected", expected},
                              {"reply", results.model.replies[i]},
                              {"exact_match", results.model.replies[i] == expected}});
    if (results.reference) line.add("against_reply", results.reference->replies[i]);
    file.write(line.dump() + '\n');
  }
  file.commit();
}

class Eval final : public Command {
 public:
  Usage usage(Session& session) override {
    return {
        "eval", "Judge a model on records: its loss on the replies, and how often it gives them",
        "weft eval --model my-lora --against openai-community/gpt2 --data chat.jsonl",
        session.with_device_flags({
            required(model_flag(model_)),
            required(paths_flag("--data", data_,
                                "JSON, CSV or Parquet files, folders, or owner/name on the hub")),
            text_flag("--against", "MODEL", against_,
                      "A model to set beside it, such as its base or its original"),
            text_flag("--out", "FILE", out_,
                      "Keep each prompt, expected reply and reply, as JSON Lines"),
            columns_flag(columns_),
            roles_flag(roles_),
            encoding_flag(encoding_),
            adapter_flag(weights_),
            type_flag(weights_),
            number_flag("--context", options_.context, {1},
                        "Tokens per example (default: the longest one's)"),
            number_flag("--max-tokens", options_.answers.max_tokens, {1, 1 << 20},
                        "The most tokens of a reply (default: twice the expected reply's, and 16)"),
            number_flag("--batch", options_.answers.batch, {1, 4096},
                        "Replies at once (default: up to 256 on a GPU, and 16 on the CPU)"),
        })};
  }

  Json run(Session& session) override {
    LiveLine line;
    complete_options(session, line);
    const std::string path = fetch_model(model_);
    const auto paths = models::ModelPaths::resolve(path, weights_.adapter);
    const Tokenizer tokenizer = load_tokenizer(path, weights_);
    ModelConfig config = models::ModelFile::open(paths.base).config();
    const std::string other = against_.empty() ? "" : fetch_model(against_);
    if (!other.empty()) {
      require(text::have_same_tokens(tokenizer, load_tokenizer(other, {})),
              "the two models have different tokens, so they cannot be compared token by token; "
              "evaluate each alone");
      config.context = std::min(config.context, models::ModelFile::open(other).config().context);
    }
    const eval::Exam exam(tokenizer, config, options_);
    std::optional<AtomicWriter> out;
    if (!out_.empty()) {
      require_replaceable(exam);
      out.emplace(out_);
    }

    std::optional<LanguageModel> reference;
    if (!other.empty()) reference = LanguageModel::load(other, session.device());
    const bool shares_base = reference && paths.adapter && !reference->parameters().lora() &&
                             data::is_same(paths.base, other) && !weights_.dtype &&
                             !weights_.quantization;
    const LanguageModel model = shares_base ? reference->with_adapter(paths.adapter->string())
                                            : LanguageModel::load(path, session.device(), weights_);
    session.start_profile();
    const eval::Results results = exam.run(model, reference);
    if (out) write_replies(exam, results, *out);
    session.print(summary(exam, results));

    Json json = json_of(results.model, exam);
    json.add("tokens", exam.targets())
        .add("replies", exam.questions().size())
        .add("seconds_generating", results.seconds_generating);
    if (!results.reference) return json;
    return json.add("against", json_of(*results.reference, exam))
        .add("kl", results.kl)
        .add("same_top_token", results.same_top_token);
  }

 private:
  void complete_options(const Session& session, LiveLine& line) {
    options_.data = data_.value();
    options_.threads = session.threads();
    options_.answers.precision = session.asked_precision();
    options_.listener = {
        [](std::string_view text) { note(with_flags(text)); },
        [&line](std::string_view work, double done) { line.show(work, done, ""); }};
    try {
      options_.reading = {.encoding = encoding_.value_or(""),
                          .columns = data::Columns(columns_.value_or(std::vector<std::string>()))};
      options_.roles = data::Roles(roles_.value_or(std::vector<std::string>()));
    } catch (const Error& error) {
      throw UsageError(error.what());
    }
  }

  /// --out may replace the replies of an earlier evaluation, and nothing else.
  void require_replaceable(const eval::Exam& exam) const {
    require(!is_folder(out_), "--out must name a file, and ", out_, " is a folder");
    if (!is_file(out_)) return;
    const SharedBytes start = InputFile(out_).part(0, 1 << 20);
    const std::string_view text = text_of(start.bytes());
    const bool is_ours = text.empty() || (text.starts_with(R"({"prompt":)") &&
                                          text.find(R"("exact_match":)") < text.find('\n'));
    const auto is_it = [this](const Path& file) { return data::is_same(file, out_); };
    require(is_ours && std::ranges::none_of(exam.files(), is_it), out_,
            " exists, and is the data or no result of eval; give --out another name");
  }

  [[nodiscard]] std::string summary(const eval::Exam& exam, const eval::Results& results) const {
    std::vector<Row> rows{{"", "Loss", "Perplexity", "Token accuracy", "Exact match"},
                          row_of(model_, results.model)};
    if (results.reference) rows.push_back(row_of(against_, *results.reference));
    std::string text = concat(grouped(static_cast<double>(exam.examples())), " examples, ",
                              grouped(static_cast<double>(exam.targets())), " tokens judged\n",
                              table("lrrrr", rows));
    if (results.reference) {
      text +=
          concat("KL divergence ", fixed(results.kl, 6), "; the likeliest token is the same for ",
                 percent(results.same_top_token), '\n');
    }
    if (eval::is_always_the_same(results.model.replies, exam.expected()))
      text += concat(one_line(model_), " gives the same reply to every prompt\n");
    return text;
  }

  std::string model_;
  std::string against_;
  std::string out_;
  Words data_;
  Words columns_;
  Words roles_;
  std::optional<std::string> encoding_;
  ModelOptions weights_;
  eval::ExamOptions options_;
};

}  // namespace

std::unique_ptr<Command> eval_command() { return std::make_unique<Eval>(); }

}  // namespace weft::cli
