#include "model_flags.h"

#include <algorithm>
#include <functional>
#include <tuple>

#include "base/encoding.h"
#include "formats/adapter_folder.h"
#include "models/adapter.h"
#include "models/config_file.h"
#include "models/preview.h"
#include "models/weight_types.h"
#include "terminal.h"

namespace weft::cli {
namespace {

std::string name_of_input(const std::string& file) { return file == "-" ? "the input" : file; }

}  // namespace

void show_download(LiveLine& line, const DownloadProgress& progress) {
  if (progress.waiting || progress.total == 0) return line.show(progress.activity());
  line.show(progress.activity(),
            static_cast<double>(progress.done) / static_cast<double>(progress.total),
            concat("of ", bytes_text(progress.total)));
}

std::string fetch_model(const std::string& source, ModelFiles files) {
  LiveLine line;
  ResolveOptions options{.files = files,
                         .progress = std::bind_front(show_download, std::ref(line))};
  const bool is_whole = files == ModelFiles::All || files == ModelFiles::Embedder;
  if (is_whole) options.check = models::require_runnable;
  const Path path = resolve_model(source, options);
  // Loading would download an adapter's base too, but in silence.
  options.files = ModelFiles::All;
  if (is_whole && is_adapter(path)) std::ignore = resolve_base(path, options);
  if (files == ModelFiles::All && models::has_other_senses(path)) {
    note("This model also takes images or sound. Weft uses its text model alone.");
  }
  return path.string();
}

Flag model_flag(std::string& source) {
  return text_flag("--model", "MODEL", source,
                   "A Hugging Face or LoRA folder, a GGUF file, or owner/name[:Q4_K_M] on the hub");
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

Flag encoding_flag(std::optional<std::string>& name) {
  return {.name = "--encoding",
          .value_name = "NAME",
          .help = "That of text with no byte order mark, such as WINDOWS-1252 (default: UTF-8)",
          .accept = [&name](const std::string& text) {
            try {
              check_encoding(name.emplace(text));
            } catch (const Error& error) {
              throw UsageError(error.what());
            }
          }};
}

std::string read_input_text(const std::string& file, const std::optional<std::string>& encoding) {
  std::string bytes = file == "-" ? "" : read_file(file);
  while (file == "-" && read_more_input(bytes)) {
  }
  std::string text = to_utf8(std::move(bytes), name_of_input(file), encoding.value_or(""));
  require_text(text, name_of_input(file));
  return text;
}

Tokenizer load_tokenizer(const std::string& model, const ModelOptions& options) {
  return Tokenizer::load(models::ModelPaths::resolve(model, options.adapter).tokenizer().string());
}

Flag context_flag(std::int64_t& context) {
  return number_flag("--context", context, {1},
                     "Tokens per sequence (default: the model's own, up to 8,192)");
}

Flag kv_type_flag(std::optional<KvType>& type) {
  return choice_flag("--kv-type", type,
                     {{"f16", KvType::F16}, {"bf16", KvType::BF16}, {"q8_0", KvType::Q8_0}},
                     "How the KV cache is held (default: as the model computes)");
}

Flag TextFlags::text_flag() { return prose_flag("--text", text, "The text itself"); }

Flag TextFlags::file_flag() {
  return cli::text_flag("--file", "FILE", file, "A file with the text; - is standard input");
}

std::string TextFlags::read_quietly() const {
  return text ? *text : read_input_text(*file, encoding);
}

std::string TextFlags::read() const {
  std::string input = read_quietly();
  if (const std::size_t end = input.find('\r'); file && end != std::string::npos) {
    const auto line = std::ranges::count(std::string_view(input).substr(0, end), '\n') + 1;
    note(
        one_line(concat("Warning: line ", line, " of ", name_of_input(*file),
                        " ends in CRLF or CR, which makes other tokens than LF; save it with LF")));
  }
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
