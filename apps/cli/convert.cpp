#include "models/convert.h"

#include <algorithm>

#include "base/ascii.h"
#include "command.h"
#include "formats/adapter_folder.h"
#include "formats/gguf.h"
#include "model_flags.h"
#include "models/adapter.h"
#include "models/model_file.h"
#include "models/pooling.h"
#include "stop_signal.h"
#include "terminal.h"
#include "train/run_folder.h"

namespace weft::cli {
namespace {

namespace fs = std::filesystem;

/// Whether `out` is the model at `source`, or one of its parts.
bool is_input(const Path& out, const Path& source) {
  std::error_code missing;
  return std::ranges::any_of(gguf_parts(source),
                             [&](const Path& part) { return fs::equivalent(part, out, missing); });
}

struct Stopped : std::exception {};

class Convert final : public Command {
 public:
  Usage usage(Session& /*session*/) override {
    return {
        "convert",
        "Write a model as GGUF or as a Hugging Face folder, in any type, merging any LoRA",
        "weft convert --model HuggingFaceTB/SmolLM2-135M-Instruct --type q8_0 --out smol.gguf",
        {model_flag(model_), preset_flag(preset_, "Random weights instead, with no vocabulary"),
         required(text_flag("--out", "FILE.gguf|DIR", out_,
                            "A GGUF file, or else a Hugging Face folder")),
         adapter_flag(options_.weights),
         type_flag(options_.weights,
                   "as the model's files hold them; f16 for a preset, or where blocks are decoded"),
         switch_flag("--adapter-only", adapter_only_,
                     "Write the LoRA alone, as a GGUF for llama.cpp's --lora"),
         number_flag("--seed", seed_, {0}, "Decides a preset's weights (default: 0)"),
         number_flag("--threads", options_.threads, {1, 1024},
                     "Threads that quantise (default: one per core)"),
         switch_flag("--overwrite", overwrite_, "Replace a model at --out")}};
  }

  Json run(Session& /*session*/) override {
    if (model_.empty() == preset_.empty()) {
      throw UsageError("convert needs either --model or --preset");
    }
    if (model_.empty() && !options_.weights.adapter.empty())
      throw UsageError("--adapter needs its base as --model");
    const Path out = out_;
    const bool to_gguf = out.extension() == ".gguf";
    const std::string extension = ascii::lower(out.extension().string());
    if (!to_gguf && (extension == ".gguf" || extension == ".safetensors")) {
      throw UsageError(out, " would be a folder; end a file's name in .gguf, or name a folder");
    }
    if (options_.weights.quantization && !to_gguf) {
      throw UsageError("only GGUF holds quantised weights; end the name after --out in .gguf");
    }
    if (adapter_only_ && (!to_gguf || model_.empty()))
      throw UsageError(
          "--adapter-only needs an adapter as --model or --adapter, and --out FILE.gguf");
    std::error_code missing;
    const bool is_free = !fs::exists(out, missing) || (is_folder(out) && fs::is_empty(out));
    require(!train::belongs_to_run(out), out,
            " is the folder of a training run, whose checkpoint needs its model; give --out "
            "another name");
    require(is_free || overwrite_, out, " exists; give --out another name, or add --overwrite");
    write(out);

    const std::uint64_t bytes = fs::file_size(to_gguf ? out : out / "model.safetensors");
    note(concat("Wrote ", bytes_text(bytes), " to ", out));
    return Json::object({{"out", out_}, {"bytes", bytes}});
  }

 private:
  void check_inputs(const Path& source, const Path& out) const {
    const auto paths = models::ModelPaths::resolve(source.string(), options_.weights.adapter);
    require(!is_input(out, paths.base) && !is_input(out, paths.adapter.value_or(paths.base)), out,
            " is the input; give --out another name");
  }

  /// A cached embedder that may lack the files on its pooling is refused, as `embed` refuses it.
  [[nodiscard]] Path fetch_source() const {
    const Path path = fetch_model(model_);
    const bool embeds = path != model_ && !is_adapter(path) &&
                        models::read_pooling(path, models::ModelFile::open(path).config());
    return embeds ? Path(fetch_model(model_, ModelFiles::Embedder)) : path;
  }

  void write(const Path& out) const {
    const Path source = model_.empty() ? "" : fetch_source();
    if (!model_.empty()) check_inputs(source, out);
    const StopSignal stop;
    try {
      write_until_stopped(source, out);
    } catch (const Stopped&) {
      StopSignal::obey();
    }
  }

  /// Unwinding removes the unfinished file, which the signal alone would leave behind.
  void write_until_stopped(const Path& source, const Path& out) const {
    LiveLine line;
    models::ConvertOptions options = options_;
    options.progress = [&](double share) {
      if (StopSignal::came()) throw Stopped();
      line.show(concat("Writing ", out), share, "");
    };
    if (model_.empty()) {
      models::write_random(ModelConfig::preset(preset_), seed_, out, options);
    } else if (adapter_only_) {
      models::convert_adapter(source, out, options.weights);
    } else {
      models::convert(source, out, options);
    }
  }

  std::string model_;
  std::string preset_;
  std::string out_;
  models::ConvertOptions options_;
  std::uint64_t seed_ = 0;
  bool adapter_only_ = false;
  bool overwrite_ = false;
};

}  // namespace

std::unique_ptr<Command> convert_command() { return std::make_unique<Convert>(); }

}  // namespace weft::cli
