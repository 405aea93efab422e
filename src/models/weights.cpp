#include "models/weights.h"

#include "base/fail.h"
#include "models/quantization.h"

namespace weft::models {

void check_options(const ModelOptions& options) {
  const DType dtype = options.dtype.value_or(DType::F32);
  require(is_floating(dtype), "Weights are held as f32, f16, bf16 or f64, not ", dtype, '.');
  require(options.adapter.empty(), "Only load takes an adapter's name; call with_adapter instead.");
  if (!options.quantization) return;
  require(!options.dtype, "Weights are either quantised or ", dtype, "; ask for only one.");
  require(!options.for_training,
          "Quantised weights cannot be trained; hold them as f32, or train a LoRA.");
}

Encoding chosen_encoding(const nn::ParameterSpec& spec, const ModelConfig& config,
                         const ModelOptions& options, const Encoding& usual) {
  if (options.quantization) {
    // Models that come in MXFP4 were trained for it. Another type would be larger and no better.
    if (usual == Encoding(BlockType::MXFP4)) return usual;
    const Encoding encoding = quantized_encoding(spec, config, *options.quantization);
    // A matrix whose rows fit no block takes 16 bits, and f16 could lose the range that it has.
    const bool is_wide = usual == Encoding(DType::BF16) || usual == Encoding(DType::F32);
    return encoding == Encoding(DType::F16) && is_wide ? DType::BF16 : encoding;
  }
  if (is_kept_exact(spec, config) && options.dtype != DType::F64) return DType::F32;
  return options.dtype ? *options.dtype : usual;
}

LanguageModel load_model(const ModelFile& file, const Device& device, const ModelOptions& options) {
  check_options(options);
  ThreadPool pool;
  const auto source = [&](const nn::ParameterSpec& spec) {
    const Encoding stored = file.encoding_of(spec);
    const Encoding usual = options.for_training ? DType::F32 : stored;
    const Encoding held = chosen_encoding(spec, file.config(), options, usual);
    const bool is_double = held == Encoding(DType::F64);
    const nn::Weight weight =
        file.read(spec, is_double ? DType::F32 : held, pool).upload(device, pool);
    file.evict(spec);
    return is_double ? cast(weight.dense(), DType::F64) : weight;
  };
  return {file.config(), source, device, options.for_training};
}

}  // namespace weft::models
