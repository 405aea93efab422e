#include <weft/train.h>

#include "base/ascii.h"
#include "command.h"
#include "data_flags.h"
#include "format.h"
#include "formats/run_layout.h"
#include "interruption.h"
#include "job.h"
#include "model_flags.h"
#include "report/numbers.h"
#include "train/outline.h"
#include "train/run_folder.h"
#include "train/settings.h"
#include "train_display.h"
#include "train_flags.h"
#include "wording.h"

namespace weft::cli {
namespace {

using Kind = optim::Schedule::Kind;

Flag tokens_flag(std::optional<std::vector<std::int32_t>>& target) {
  return {.name = "--lora-tokens",
          .value_name = "ID,...|none",
          .help =
              "Tokens whose rows the adapter trains too (default: the special ones that the data "
              "teaches)",
          .accept = [&target](const std::string& text) {
            target =
                text == "none" ? std::vector<std::int32_t>() : parse_ids("--lora-tokens", text);
          }};
}

Flag betas_flag(std::optional<std::vector<double>>& target) {
  return {.name = "--betas",
          .value_name = "A,B",
          .help =
              "Adam's decay rates for the mean and the variance; A is SGD's momentum (default: the "
              "preset's, or 0.9,0.999 with --model)",
          .accept = [&target](const std::string& text) {
            target.emplace();
            for (const std::string& part : split(text, ',')) {
              target->push_back(parse_number<double>("--betas", part, {}));
            }
          }};
}

Flag time_limit_flag(std::optional<double>& target) {
  return {.name = "--time-limit",
          .value_name = "TIME",
          .help = "Evaluate, save and end after so many seconds, or as in 30m or 2h",
          .accept = [&target](std::string text) {
            const double unit = text.ends_with('h') ? 3600 : (text.ends_with('m') ? 60 : 1);
            if (unit > 1 || text.ends_with('s')) text.pop_back();
            target = unit * parse_number<double>("--time-limit", text, {});
          }};
}

/// `text` as one word of a command line.
std::string shell_word(const std::string& text) {
  if (text.find_first_of(" \t\n'\"`$&|;<>()[]{}*?!#~\\") == std::string::npos) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? R"('\'')" : std::string(1, c);
  return word + '\'';
}

/// Where the run stands, and where its model is.
std::string summary(const TrainStatus& status, const std::string& out) {
  std::string text = concat("Trained ", status.step, " of ", status.steps, " steps in ",
                            duration_text(status.seconds));
  if (status.skipped_steps > 0)
    text += concat(", of which ", status.skipped_steps, " overflowed and were skipped");
  if (status.end == TrainEnd::EarlyStop) text += ", until validation stopped improving";
  const Path files = train::latest_run(out);
  if (files != out) {
    text += concat(". ", out, " keeps its earlier model until this run has one");
  } else if (status.best) {
    text += concat(". The best model (validation loss ", fixed(status.best->loss, 4), ", step ",
                   status.best->step, ") is in ", out);
  } else if (status.loss && train::holds_weights(out)) {
    text += concat(". The model (loss ", fixed(*status.loss, 4), ") is in ", out);
  }
  if (status.exact_match) {
    const std::optional<double>& before = status.base_exact_match;
    text +=
        concat("\nExact match on held-out replies: ", report::percent_text(*status.exact_match),
               before ? concat(", from ", report::percent_text(*before), " before training") : "");
  }
  text += concat("\nThe report: ", files / kReportFile, '\n');
  if (status.end == TrainEnd::TimeLimit || status.end == TrainEnd::Cancelled) {
    text += concat("To go on: weft train --out ", shell_word(out), " --resume\n");
  }
  return text;
}

Json status_json(const TrainStatus& status) {
  const std::optional<Evaluation>& best = status.best;
  const Rewards* rewards = best && best->rewards ? &*best->rewards : nullptr;
  return Json::object({{"steps", status.step},
                       {"skipped_steps", status.skipped_steps},
                       {"base_val_loss", status.base ? Json(status.base->loss) : Json()},
                       {"loss", or_null(status.loss)},
                       {"val_loss", best ? Json(best->loss) : Json()},
                       {"val_bits_per_byte", best ? or_null(best->bits_per_byte) : Json()},
                       {"val_reward_margin", rewards ? Json(rewards->margin) : Json()},
                       {"val_reward_accuracy", rewards ? Json(rewards->accuracy) : Json()},
                       {"exact_match", or_null(status.exact_match)},
                       {"base_exact_match", or_null(status.base_exact_match)},
                       {"best_step", best ? Json(best->step) : Json()},
                       {"tokens", status.tokens},
                       {"seconds", status.seconds},
                       {"tokens_per_second", status.tokens_per_second},
                       {"sample", status.sample ? Json(status.sample->text) : Json()},
                       {"finish_reason", to_string(*status.end)}});
}

class Train final : public Command {
 public:
  Usage usage(Session& session) override {
    Flags flags;
    for (const Flags& group :
         {model_flags(), tuning_flags(), data_flags(), step_flags(), run_flags()}) {
      flags.insert(flags.end(), group.begin(), group.end());
    }
    return {"train", "Train a model from scratch, or fine-tune one",
            "weft train --preset char-small --data book.txt --out my-model",
            session.with_device_flags(std::move(flags))};
  }

  Json run(Session& session) override {
    complete_options(session);
    if (const Job& job = Job::join(); job.has_others()) {
      session.take_place_in(job);
      options_.ranks = job.ranks();
      options_.threads = session.threads();
      if (!job.is_first()) return dry_run_ ? Json::object({}) : follow(session);
    } else if (train::continues_run(options_)) {
      session.prefer_device(train::open_checkpoint(options_.out).record().device_id);
    }
    LiveLine preparation;
    options_.notice = [](std::string_view text) { note(with_flags(text)); };
    options_.progress = [&](std::string_view work, double done) {
      preparation.show(work, done, "");
    };
    return dry_run_ ? rehearse(session) : train_to_end(session);
  }

 private:
  Flags model_flags() {
    return {
        preset_flag(preset_, "The model's shape and its recipe (default: char-small)"),
        text_flag("--model", "MODEL", settings_.model,
                  "Fine-tune this folder, GGUF file or adapter, or owner/name on the hub"),
        text_flag("--tokenizer", "NAME", settings_.tokenizer,
                  "char, bpe:SIZE, a folder or owner/name (default: the preset's or model's)"),
        number_flag("--layers", settings_.layers, {1},
                    "Transformer blocks (default: the preset's)"),
        number_flag("--heads", settings_.heads, {1}, "Attention heads (default: the preset's)"),
        number_flag("--width", settings_.width, {1},
                    "The width of the residual stream (default: the preset's)"),
        number_flag("--vocabulary", settings_.vocabulary, {1},
                    "Rows of the token embedding (default: the tokenizer's size)"),
        number_flag(
            "--context", settings_.context, {1},
            "Tokens per sequence (default: the preset's, the longest example's, or up to 2048)")};
  }

  Flags tuning_flags() {
    return {
        names_flag("--freeze", "NAME,...", settings_.freeze,
                   "Parameters to leave as they are, such as embed_tokens,layers.0"),
        number_flag("--lora", settings_.lora, {1},
                    "Train only a LoRA adapter of this rank for --model"),
        number_flag("--lora-alpha", settings_.lora_alpha, {},
                    "Scales the adapter by this over its rank (default: twice the rank)"),
        names_flag(
            "--lora-targets", "NAME,...", settings_.lora_targets,
            "The layers to adapt, such as q_proj,v_proj,lm_head (default: all in the blocks)"),
        tokens_flag(settings_.lora_tokens),
        number_flag("--lora-dropout", settings_.lora_dropout, {0, 1},
                    "The share of the adapter's inputs to drop (default: 0)"),
        names_flag(
            "--lora-whole", "NAME,...", settings_.lora_whole,
            "Modules that the adapter trains whole, such as lm_head,norm: PEFT's modules_to_save"),
        number_flag(
            "--dpo-beta", settings_.dpo_beta, {},
            "For records with chosen and rejected: how close to stay to --model (default: 0.1)"),
        text_flag("--type", "TYPE", settings_.type,
                  "With --lora, hold the base as f32, f16, bf16, q8_0, q4_0, q4_k_m, q5_k_m, "
                  "q6_k or mxfp4")};
  }

  Flags data_flags() {
    return {
        paths_flag(
            "--data", settings_.data,
            "Text, JSON, CSV, Parquet or token files (.bin), folders, or owner/name on the hub"),
        paths_flag("--val-data", settings_.val_data,
                   "Data to validate on, instead of a share of --data"),
        number_flag("--val-fraction", settings_.val_fraction, {0, 1},
                    "Validate on this share of --data (default: 0.1; 0 for none)"),
        columns_flag(settings_.columns),
        roles_flag(settings_.roles),
        encoding_flag(settings_.encoding)};
  }

  Flags step_flags() {
    return {
        number_flag("--batch", settings_.batch, {1},
                    "Sequences, or DPO's pairs, per update (default: the preset's, or up to 8 with "
                    "--model)"),
        number_flag("--micro-batch", settings_.micro_batch, {1},
                    "Sequences in memory at once (default: as many as fit)"),
        switch_flag("--recompute", recompute_, "Save memory by computing activations twice"),
        optimizer_flag(settings_.optimizer),
        number_flag("--lr", settings_.lr, {},
                    "The peak learning rate (default: the preset's; 5e-5 with --model, 3e-4 with "
                    "--lora; for DPO 1e-6 and 5e-5)"),
        number_flag("--min-lr", settings_.min_lr, {},
                    "The final learning rate (default: a tenth of --lr)"),
        choice_flag("--schedule", settings_.schedule,
                    {{"cosine", Kind::Cosine}, {"constant", Kind::Constant}, {"wsd", Kind::Wsd}},
                    "The learning rate after the warm-up (default: cosine)"),
        number_flag("--warmup", settings_.warmup, {},
                    "Steps over which the learning rate rises (default: 100, or 700 for GPT-2's "
                    "presets; at most a tenth of the run)"),
        betas_flag(settings_.betas),
        number_flag(
            "--weight-decay", settings_.weight_decay, {},
            "Weight decay, for matrices only (default: 0.1; 0.01 with --model, 0 with --lora)"),
        number_flag("--clip", settings_.clip, {},
                    "The largest gradient norm (default: 1; 0 for no clipping)"),
        number_flag(
            "--dropout", settings_.dropout, {0, 1},
            "The dropout rate (default: the preset's; 0.1 to fine-tune GPT-2 in full, else 0)"),
        number_flag("--seed", settings_.seed, {},
                    "Decides the first weights, the data's order and dropout (default: 0)")};
  }

  Flags run_flags() {
    return {
        number_flag("--steps", settings_.steps, {1},
                    "The length in updates (default: the preset's)"),
        number_flag("--epochs", settings_.epochs, {},
                    "The length in passes over the data (default with --model: 3)"),
        time_limit_flag(settings_.time_limit),
        number_flag("--early-stop", settings_.early_stop, {},
                    "End after so many evaluations in a row without a new best"),
        text_flag("--out", "DIR", options_.out,
                  "The folder for the model, its report and checkpoint"),
        switch_flag("--resume", options_.resume,
                    "Continue the run in --out, which needs no other flag; with --data, start it "
                    "if there is none"),
        switch_flag("--overwrite", options_.overwrite, "Replace a run or a model in --out"),
        number_flag("--eval-every", settings_.eval_every, {},
                    "Steps between evaluations (default: 250 or fewer; 0 for only at the end)"),
        number_flag("--save-every", settings_.save_every, {},
                    "Steps between checkpoints, besides one at least every ten minutes (default: "
                    "0, only that)"),
        number_flag("--sample-every", settings_.sample_every, {},
                    "Steps between samples (default: 1000; 0 for none)"),
        switch_flag("--dry-run", dry_run_,
                    "Show an example, the token counts and the memory; train nothing")};
  }

  void complete_options(const Session& session) {
    if (!preset_.empty()) settings_.preset = preset_;
    if (settings_.type) settings_.type = ascii::lower(*settings_.type);
    if (recompute_) settings_.recompute = true;
    options_.threads = session.threads();
    settings_.precision = session.asked_precision();
    try {
      train::check(options_);
    } catch (const Error& error) {
      throw UsageError(error.what());
    }
    if (options_.out.empty() && (!dry_run_ || options_.resume)) {
      throw UsageError("--out is needed: the folder for the model and its checkpoint");
    }
  }

  Json rehearse(Session& session) const {
    const train::Outline outline = train::dry_run(session.device(), options_);
    session.print(concat(
        outline.text(), "\n\nThe first ", outline.training.examples > 0 ? "example" : "sequence",
        "; the model learns what is between ⟦ and ⟧:\n\n", outline.marked_example, '\n'));
    Json mask = Json::array();
    for (const bool is_target : outline.example.is_target) mask.push(is_target ? 1 : 0);
    Json result = outline.record.to_json();
    result.set("steps", outline.record.settings.steps)
        .set("epochs", outline.epochs)
        .set("parameters", outline.record.config.parameter_count())
        .set("trained_parameters", outline.trained_parameters)
        .set("train_tokens", outline.training.tokens)
        .set("train_targets", outline.training.targets)
        .set("train_examples", outline.training.examples)
        .set("val_tokens", outline.validation.tokens)
        .set("val_targets", outline.validation.targets)
        .set("val_examples", outline.validation.examples)
        .set("needed_bytes", outline.needed_bytes)
        .set("example", Json::object({{"ids", Json::array(outline.example.ids)},
                                      {"mask", mask},
                                      {"text", or_null(outline.example_text)}}));
    return result;
  }

  Json train_to_end(Session& session) const {
    Trainer trainer(session.device(), options_);
    const Interruption interruption(trainer);
    const TrainStatus& status = trainer.status();
    for (TrainDisplay display(session.device(), status); !status.end; display.show(status)) {
      trainer.step();
      session.start_profile();  // After the first step, which compiles and tunes.
    }

    const bool was_interrupted = status.end == TrainEnd::Cancelled;
    if (status.sample && !was_interrupted && !status.exact_match)
      session.print(concat('\n', status.sample->text, "\n\n"));
    session.print(summary(status, options_.out));
    if (was_interrupted) {
      session.finish(status_json(status));
      Job::leave(0);
      Interruption::obey();
    }
    return status_json(status);
  }

  Json follow(Session& session) const {
    Trainer trainer(session.device(), options_);
    const Interruption interruption(trainer);
    while (trainer.step()) {
    }
    return Json::object({});
  }

  TrainOptions options_;
  TrainSettings& settings_ = options_.settings;
  std::string preset_;
  bool recompute_ = false;
  bool dry_run_ = false;
};

}  // namespace

std::unique_ptr<Command> train_command() { return std::make_unique<Train>(); }

}  // namespace weft::cli
