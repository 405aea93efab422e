#include "model_flags.h"

#include <tuple>

#include "base/utf8.h"
#include "formats/adapter_folder.h"
#include "models/adapter.h"
#include "models/weight_types.h"
#include "saved_form.h"
#include "terminal.h"

namespace weft::cli {

std::string fetch_model(const std::string& source, ModelFiles files) {
  LiveLine line;
  const auto show = [&line](const DownloadProgress& progress) {
    const std::string title = concat("Downloading ", progress.file);
    if (progress.waiting) {
      line.show(concat("Waiting for another process that is downloading ", progress.file));
    } else if (progress.total == 0) {
      line.show(concat(title, ' ', bytes_text(progress.done)));
    } else {
      line.show(title, static_cast<double>(progress.done) / static_cast<double>(progress.total),
                concat("of ", bytes_text(progress.total)));
    }
  };
  const ResolveOptions options{.files = files, .progress = show};
  const Path path = resolve_model(source, options);
  // Loading would download an adapter's base too, but in silence.
  if (files == ModelFiles::All && is_adapter(path)) std::ignore = resolve_base(path, options);
  return path.string();
}

Flag model_flag(std::string& source) {
  return text_flag(
      "--model", "MODEL", source,
      "A Hugging Face or LoRA folder, a GGUF file, or owner/name[:FILE.gguf] on the hub");
}

Flag preset_flag(std::string& name, const std::string& help) {
  const std::vector<std::string> names = ModelConfig::preset_names();
  return {.name = "--preset",
          .value_name = "NAME",
          .help = concat(help, ": ", join(names, ", ")),
          .accept = [&name, names](const std::string& text) {
            name = names[parse_choice("--preset", text, names)];
          }};
}

Flag type_flag(ModelOptions& options, std::string_view by_default) {
  const std::vector<std::string> names = models::weight_type_names();
  return {.name = "--type",
          .value_name = join(names, "|"),
          .help = concat("How the weights are held (default: ", by_default, ')'),
          .accept = [&options, names](const std::string& text) {
            const ModelOptions chosen =
                models::weights_of_type(names[parse_choice("--type", text, names)]);
            options.dtype = chosen.dtype;
            options.quantization = chosen.quantization;
          }};
}

Flag adapter_flag(ModelOptions& options) {
  return text_flag("--adapter", "LORA", options.adapter,
                   "A LoRA to add: a folder in PEFT's format, or owner/name on the hub");
}

Flag template_flag(std::optional<std::string>& file) {
  return text_flag("--template", "FILE", file, "A Jinja chat template (default: the model's own)");
}

Tokenizer load_tokenizer(const std::string& model, const ModelOptions& options) {
  return Tokenizer::load(models::ModelPaths::resolve(model, options.adapter).tokenizer().string());
}

Flag context_flag(std::int64_t& context) {
  return number_flag("--context", context, {1},
                     "Tokens per sequence (default: the model's own, up to 8,192)");
}

Flag TextFlags::text_flag() { return prose_flag("--text", text, "The text itself"); }

Flag TextFlags::file_flag() {
  return cli::text_flag("--file", "FILE", file, "A file with the text; - is standard input");
}

std::string TextFlags::read_quietly() const {
  if (text) return *text;
  if (*file != "-") return read_text(*file);
  std::string input;
  while (read_more_input(input)) {
  }
  return utf8::from_saved_text(std::move(input));
}

std::string TextFlags::read() const {
  std::string input = read_quietly();
  if (file) warn_of_saved_form(input, *file == "-" ? "the input" : *file);
  return input;
}

std::vector<std::int32_t> parse_ids(const std::string& flag, std::string_view text) {
  constexpr std::string_view kSeparators = ", \t\r\n[]";
  std::vector<std::int32_t> ids;
  for (std::size_t begin = text.find_first_not_of(kSeparators); begin != std::string_view::npos;) {
    const std::size_t end = text.find_first_of(kSeparators, begin);
    ids.push_back(parse_number<int>(flag, std::string(text.substr(begin, end - begin)), {0}));
    begin = text.find_first_not_of(kSeparators, end);
  }
  return ids;
}

}  // namespace weft::cli
