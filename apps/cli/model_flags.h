#pragma once

#include <weft/generate.h>
#include <weft/language_model.h>
#include <weft/tokenizer.h>

#include <cstdint>
#include <optional>
#include <string>

#include "flags.h"
#include "formats/hub.h"

namespace weft::cli {

class LiveLine;

void show_download(LiveLine& line, const DownloadProgress& progress);

/// The local path that a --model or --tokenizer value means. A download shows its progress.
[[nodiscard]] std::string fetch_model(const std::string& source,
                                      ModelFiles files = ModelFiles::All);

[[nodiscard]] Flag model_flag(std::string& source);
/// Takes one of `ModelConfig::preset_names`.
[[nodiscard]] Flag preset_flag(std::string& name, const std::string& help);
/// Sets the `dtype` or the `quantization` of `options`.
[[nodiscard]] Flag type_flag(ModelOptions& options,
                             std::string_view by_default = "as the model's files hold them");
/// Sets the `adapter` of `options`.
[[nodiscard]] Flag adapter_flag(ModelOptions& options);
[[nodiscard]] Flag template_flag(std::optional<std::string>& file);
/// Every command that reads the user's text files has this one.
[[nodiscard]] Flag encoding_flag(std::optional<std::string>& name);
/// The text of a file, or of standard input for "-". What is not text is refused.
[[nodiscard]] std::string read_input_text(const std::string& file,
                                          const std::optional<std::string>& encoding);
/// The tokenizer of the adapter in `options` if that has one, and else the model's.
[[nodiscard]] Tokenizer load_tokenizer(const std::string& model, const ModelOptions& options);
/// --context as inference means it; `context` stays 0 for the model's own.
[[nodiscard]] Flag context_flag(std::int64_t& context);
[[nodiscard]] Flag kv_type_flag(std::optional<KvType>& type);

/// The input of `tokenize` and `score`: --text or --file.
struct TextFlags {
  std::optional<std::string> text;
  std::optional<std::string> file;
  std::optional<std::string> encoding;

  [[nodiscard]] Flag text_flag();
  [[nodiscard]] Flag file_flag();
  /// How many of the two were given.
  [[nodiscard]] int given() const { return int{text.has_value()} + int{file.has_value()}; }
  /// As `read_input_text` gives it.
  [[nodiscard]] std::string read_quietly() const;
  /// The same, with a warning if its line ends will show in its tokens.
  [[nodiscard]] std::string read() const;
};

/// Reads ids that commas or white space separate, with or without JSON's brackets.
[[nodiscard]] std::vector<std::int32_t> parse_ids(const std::string& flag, std::string_view text);

}  // namespace weft::cli
