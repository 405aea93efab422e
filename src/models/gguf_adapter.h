#pragma once

// LoRA as llama.cpp's `--lora` takes it: for a tensor NAME of the base's GGUF file, NAME.lora_a
// [rank, in] and NAME.lora_b [out, rank], with their rows and columns in the order of that file.

#include "formats/gguf.h"
#include "models/adapter.h"

namespace weft::models {

[[nodiscard]] bool is_gguf_adapter(const GgufMetadata& metadata);

[[nodiscard]] Adapter read_gguf_adapter(const Gguf& file, const ModelConfig& base);

/// Throws if llama.cpp could not compute what the adapter does. `dtype` is f32, f16 or bf16.
void write_gguf_adapter(const Path& path, const Adapter& adapter, const ModelFile& base,
                        DType dtype);

}  // namespace weft::models
