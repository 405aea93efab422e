// What a schema, guessed tokens and an unmerged adapter cost beside plain decoding, on random
// weights.
//
//     agents_bench PRESET TYPE DEVICE TOKENIZER [schema] [guesses] [adapter] [profile]
//
// TOKENIZER is a folder with a real vocabulary, since the masks' cost depends on its tokens.

#include <weft/weft.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <numeric>
#include <set>

#include "base/fail.h"
#include "formats/json.h"
#include "generate/decoder.h"
#include "measure.h"
#include "models/weight_types.h"
#include "profile.h"

namespace weft {
namespace {

using Ids = std::vector<std::int32_t>;

constexpr std::int64_t kTokens = 128;

/// Orders with bounded and free strings, numbers and choices. Random weights write to every limit.
std::string order_schema(int longest_name) {
  return concat(R"({"type": "array", "minItems": 50, "items": {"type": "object", "properties": {
    "id": {"type": "string", "format": "uuid"}, "name": {"type": "string", "maxLength": )",
                longest_name, R"(}, "day": {"type": "string", "format": "date"},
    "count": {"type": "integer", "minimum": 1, "maximum": 500},
    "state": {"enum": ["open", "paid", "sent"]}, "note": {"type": "string", "maxLength": 200}},
    "required": ["id", "name", "day", "count", "state", "note"], "additionalProperties": false}})");
}

class Bench {
 public:
  Bench(LanguageModel model, Tokenizer tokenizer, bool profiles)
      : model_(std::move(model)), tokenizer_(std::move(tokenizer)), profiles_(profiles) {
    Generator generator(model_, tokenizer_);
    plain_ = decode("plain", generator, options());
  }

  /// Each generation has a schema that is new to it, as each request to a server has.
  void schema() const {
    Generator generator(model_, tokenizer_);
    GenerateOptions held = options();
    int count = 0;
    const auto generate = [&] {
      held.grammar = Grammar::from_schema(order_schema(40 + (++count % 20)));
      const Generation result = generator.generate(Ids{1}, held);
      require(std::ssize(result.ids) == held.max_tokens && result.text.find('[') < 2,
              "A wrong reply: ", result.text);
    };
    report("under a schema", time(generate) / kTokens);
    held.max_tokens = 1;
    const double first = time(generate, 0.3);
    held.grammar.reset();
    const double unheld = time([&] { generator.generate(Ids{1}, held); }, 0.3);
    std::cout << "a new schema's first token: " << 1000 * (first - unheld) << " ms more\n";
  }

  /// The host waits for each step's tokens, as it must to guess again.
  void guesses(std::int64_t depth) const {
    constexpr std::int64_t kLength = 5;
    inference::Decoder decoder(model_, model_.config().vocabulary, {});
    const Ids prompt(depth, 1);
    const Tensor last = decoder.prefill(prompt);
    const auto join = [&] { std::ignore = decoder.join(0, last, prompt, {}, {}); };
    const double plain = time([&] {
                           join();
                           for (int i = 0; i < 32; ++i) std::ignore = decoder.step();
                         }) /
                         32;
    const Ids ids{1, 2, 3, 4, 5};
    const double checked = time([&] {
      const Tensor stream = decoder.feed_guesses(ids, kLength, 0, depth);
      const Ids drawn = inference::read_tokens(
          decoder.draw_after_guesses(0, stream, std::span(ids).subspan(1), {1, 2, 3, 4, 5}, {})
              .tokens);
      require(std::ranges::min(drawn) >= 0, "A draw failed.");
      decoder.accept(0, std::span(drawn).first(1), depth + 1, 0);
    });
    std::cout << "checking four guesses after " << depth << " tokens: " << 1000 * checked << " ms, "
              << checked / plain << " of a plain step's time\n";
  }

  void adapter() const {
    const LanguageModel adapted = model_.with_lora({.rank = 16});
    Generator alone(adapted, tokenizer_);
    decode("with an adapter", alone, options());
    Generator several(model_, tokenizer_,
                      {.adapters = {adapted, model_.with_lora({.rank = 16}, 1)}});
    GenerateOptions chosen = options();
    chosen.adapter = 1;
    decode("with one of two adapters", several, chosen);
  }

 private:
  static GenerateOptions options() { return {.max_tokens = kTokens, .eos_ids = Ids()}; }

  double time(const std::function<void()>& work, double seconds = 1) const {
    const Device& device = model_.device();
    work();
    const double result = cli::measure(device, work, {3 * seconds, seconds}).seconds;
    if (profiles_ && seconds == 1) {
      device.start_profile();
      work();
      std::cerr << cli::profile_table(device.stop_profile()) << "\n\n";
    }
    return result;
  }

  double decode(std::string_view name, Generator& generator, const GenerateOptions& asked) const {
    const double seconds = time([&] {
                             require(std::ssize(generator.generate(Ids{1}, asked).ids) == kTokens,
                                     "A reply is short.");
                           }) /
                           kTokens;
    report(name, seconds);
    return seconds;
  }

  void report(std::string_view name, double seconds) const {
    std::cout << name << ": " << 1 / seconds << " tokens/s";
    if (plain_ > 0) std::cout << ", " << plain_ / seconds << " of plain";
    std::cout << '\n';
  }

  LanguageModel model_;
  Tokenizer tokenizer_;
  bool profiles_;
  double plain_ = 0;
};

void run(const std::vector<std::string>& arguments) {
  require(arguments.size() > 4, "Give a preset, a type, a device, a tokenizer and what to time.");
  const std::set<std::string> wanted(arguments.begin() + 4, arguments.end());
  const Bench bench(
      LanguageModel::random(ModelConfig::preset(arguments[0]), 0, Device::open(arguments[2]),
                            models::weights_of_type(arguments[1])),
      Tokenizer::load(arguments[3]), wanted.contains("profile"));
  if (wanted.contains("schema")) bench.schema();
  if (wanted.contains("guesses")) {
    for (const std::int64_t depth : {128, 4096}) bench.guesses(depth);
  }
  if (wanted.contains("adapter")) bench.adapter();
}

}  // namespace
}  // namespace weft

int main(int argc, char** argv) {
  try {
    std::cout << std::unitbuf;
    weft::run({argv + 1, argv + argc});
  } catch (const weft::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
