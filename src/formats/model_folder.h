#pragma once

// Replacing the model in a Hugging Face folder, which is several files that must match.

#include <array>
#include <string>
#include <vector>

#include "base/file.h"
#include "formats/adapter_folder.h"

namespace weft {

/// The hidden subfolder in which a new model is prepared while the old one stays whole.
inline constexpr const char* kReplacementFolder = ".replacement";

/// A folder without either of these holds no model, whatever else is in it.
inline constexpr std::array kWeightFiles = {"model.safetensors", kAdapterWeights};
/// The files by which sentence-transformers knows how a model embeds.
inline constexpr const char* kModulesFile = "modules.json";
inline constexpr const char* kPoolingFolder = "1_Pooling";
inline constexpr std::array kSentenceSettingsFiles = {"sentence_bert_config.json",
                                                      "config_sentence_transformers.json"};

/// The files that are read together with the weights. One that an earlier model left behind would
/// give the next a wrong vocabulary, template or end of text.
inline constexpr std::array kCompanionFiles = {"config.json",
                                               "generation_config.json",
                                               kAdapterConfig,
                                               kAdapterBaseFile,
                                               "tokenizer.json",
                                               "tokenizer_config.json",
                                               "tokenizer.model",
                                               "vocab.json",
                                               "merges.txt",
                                               "added_tokens.json",
                                               "chat_template.jinja",
                                               "special_tokens_map.json",
                                               "additional_chat_templates",
                                               "vocab.txt",
                                               kModulesFile,
                                               kPoolingFolder,
                                               kSentenceSettingsFiles[0],
                                               kSentenceSettingsFiles[1]};

/// The names of all files in a folder and below it, with "/" between their parts.
[[nodiscard]] std::vector<std::string> files_in(const Path& folder);

/// Removes a file, or a folder with all that it holds, if it exists.
void remove_entry(const Path& path);

/// Gives `to` the contents of `from`, all at once. It makes a hard link where the file system
/// allows one, so a later change to either file in place may show in both.
void duplicate_file(const Path& from, const Path& to);

/// Makes the model in `from` that of `to`, with any other files that lie beside it. `from` stays
/// whole, so the call can be repeated after a failure. At no moment does `to` hold the weights of
/// one model with the companions of the other.
void replace_model(const Path& from, const Path& to);

}  // namespace weft
