#include <weft/generate.h>

namespace weft {

GenerateOptions GenerateOptions::suggested(const ModelConfig& config) {
  const SamplingDefaults& sampling = config.sampling;
  return {.temperature = sampling.temperature,
          .top_k = sampling.top_k,
          .top_p = sampling.top_p,
          .min_p = sampling.min_p,
          .repeat_penalty = sampling.repeat_penalty};
}

GenerateOptions GenerateOptions::for_chat(const ModelConfig& config) {
  GenerateOptions options = suggested(config);
  if (options.top_k == 0 && options.top_p == 1 && options.min_p == 0) {
    options.top_k = 50;
    options.top_p = 0.95F;
  }
  return options;
}

std::string_view to_string(FinishReason reason) {
  switch (reason) {
    case FinishReason::Stop: return "stop";
    case FinishReason::Length: return "length";
    case FinishReason::Cancelled: break;
  }
  return "cancelled";
}

Generator::Generator(const LanguageModel& model, const InferenceOptions& options)
    : batch_(model, 1, options) {}

Generator::Generator(const LanguageModel& model, const Tokenizer& tokenizer,
                     const InferenceOptions& options)
    : batch_(model, tokenizer, 1, options) {}

void Generator::start(std::span<const std::int32_t> prompt, const GenerateOptions& options) {
  batch_.start(0, prompt, options);
}

std::optional<std::string> Generator::next() {
  const std::size_t tokens_before = result().ids.size();
  for (auto pieces = batch_.next(); !pieces.empty(); pieces = batch_.next()) {
    if (result().ids.size() > tokens_before || !pieces[0].text.empty()) return pieces[0].text;
  }
  return std::nullopt;
}

void Generator::cancel() { batch_.cancel(0); }

const Generation& Generator::result() const { return batch_.result(0); }

Generation Generator::generate(std::span<const std::int32_t> prompt,
                               const GenerateOptions& options) {
  start(prompt, options);
  while (next()) {
  }
  return result();
}

}  // namespace weft
