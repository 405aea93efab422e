#pragma once

#include <weft/language_model.h>

#include "base/file.h"
#include "formats/json.h"

namespace weft::models {

/// Reads a folder's `config.json`, and the sampling defaults and further end-of-text ids of its
/// `generation_config.json`.
[[nodiscard]] ModelConfig read_config(const Path& folder);

/// The contents of a `config.json`. `source` names it in errors.
[[nodiscard]] ModelConfig config_from_json(const Json& whole, const std::string& source);

/// Whether this is the folder of a model that also sees or hears. Weft runs only its text model.
[[nodiscard]] bool has_other_senses(const Path& model);

/// Writes `config.json` and, if the model has sampling defaults, `generation_config.json`.
void write_config(const Path& folder, const ModelConfig& config, DType dtype);

/// Throws an `InvalidFile` error unless the config that came from `source` is valid.
void require_valid(const ModelConfig& config, std::string_view source);

/// Refuses a setting that is present with a value other than those in `supported`.
void require_supported(const Json& json, const std::string& source, std::string_view key,
                       std::initializer_list<Json> supported);

/// The contents of `generation_config.json`.
[[nodiscard]] Json generation_json(const ModelConfig& config);
/// Takes the sampling defaults of such contents, and adds their end-of-text ids.
void read_generation(const Json& json, ModelConfig& config);

}  // namespace weft::models
