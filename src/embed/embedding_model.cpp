#include <weft/embedding.h>
#include <weft/ops.h>
#include <weft/transforms.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <numeric>
#include <utility>

#include "base/fail.h"
#include "embed/packing.h"
#include "formats/hub.h"
#include "generate/inference.h"
#include "models/adapter.h"
#include "models/architecture.h"
#include "models/config_file.h"
#include "models/pooling.h"
#include "models/weights.h"
#include "text/definition.h"
#include "text/normalizer.h"

namespace weft {
namespace {

using embed::BatchShape;
using models::Pooling;
using Ids = std::vector<std::int32_t>;

/// While the host reads one batch's results, the device has another to work on.
constexpr std::size_t kBatchesInFlight = 2;

/// The places of a batch's tensors. The last is [texts], and the others [rows, length].
enum Argument : std::uint8_t {
  Tokens,
  Positions,
  TokenTypes,
  Owners,   ///< The number of each token's text within its row, or -1 for padding.
  Weights,  ///< Each token's share in its text's vector.
  Slots,    ///< For each text: its row times `BatchShape::row_texts`, plus that number.
};

float weight_of(Pooling::Mode mode, std::int64_t position, std::int64_t length) {
  const auto count = static_cast<float>(length);
  switch (mode) {
    case Pooling::Mode::First: return position == 0 ? 1 : 0;
    case Pooling::Mode::Last: return position == length - 1 ? 1 : 0;
    case Pooling::Mode::SumOverRoot: return 1 / std::sqrt(count);
    case Pooling::Mode::RisingMean:
      return 2 * static_cast<float>(position + 1) / (count * (count + 1));
    default: return 1 / count;
  }
}

/// A decoder that only embeds may lack the head that its config announces.
models::ModelFile open_without_head(const Path& path) {
  if (is_gguf(path)) return models::ModelFile::open(path);
  ModelConfig config = models::read_config(path);
  config.tied_head = true;
  return {std::move(config), Safetensors::open(path)};
}

void normalize(std::vector<float>& vector) {
  const double norm =
      std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
  const auto scale = static_cast<float>(1 / std::max(norm, 1e-12));
  for (float& value : vector) value *= scale;
}

}  // namespace

struct EmbeddingModel::Contents {
  Contents(LanguageModel own_model, Tokenizer own_tokenizer, Pooling own_pooling,
           std::optional<Precision> asked)
      : model(std::move(own_model)),
        tokenizer(std::move(own_tokenizer)),
        pooling(std::move(own_pooling)),
        precision(inference::choose_precision(model, asked)),
        leeway(inference::choose_leeway(model, asked)),
        program(compile([this](const Tensors& arguments) { return Tensors{trace(arguments)}; })) {
    const std::int64_t context = model.config().context;
    pooling.max_tokens = pooling.max_tokens > 0 ? std::min(pooling.max_tokens, context) : context;
  }

  [[nodiscard]] Tensor hidden_states(const Tensors& arguments) const {
    const PrecisionScope scope(precision);
    const ops::LeewayScope allowed(leeway);
    const models::Architecture& network = model.architecture();
    return cast(network.normalize(
                    network.stream(arguments[Tokens], {.sequence_ids = arguments[Owners],
                                                       .packed_positions = arguments[Positions],
                                                       .token_types = arguments[TokenTypes]})),
                DType::F32);
  }

  /// A row for each text.
  [[nodiscard]] Tensor trace(const Tensors& arguments) const {
    const Tensor hidden = hidden_states(arguments);
    const PrecisionScope exact(Precision::F32);
    const std::int64_t slots = BatchShape{.length = hidden.size(1)}.row_texts();
    const Tensor is_own = equal(unsqueeze(arguments[Owners], 1),
                                unsqueeze(arange(slots, DType::I32, hidden.device()), 1));
    const Tensor all = pooling.mode == Pooling::Mode::Max
                           ? max(where(unsqueeze(is_own, 3), unsqueeze(hidden, 1),
                                       std::numeric_limits<float>::lowest()),
                                 {2})
                           : matmul(where(is_own, unsqueeze(arguments[Weights], 1), 0), hidden);
    Tensor pooled = take_rows(flatten(all, 0, 1), arguments[Slots]);
    if (!pooling.is_reranker) return pooled;
    const Tensor scores = model.architecture().classify(pooled);
    return pooling.has_sigmoid ? sigmoid(scores) : scores;
  }

  [[nodiscard]] Tensors arguments_of(const embed::PackedBatch& batch,
                                     std::span<const Input> inputs) const {
    const auto [rows, length] = batch.shape;
    Ids tokens(rows * length);
    Ids positions(rows * length);
    Ids types(rows * length);
    Ids owners(rows * length, -1);
    std::vector<float> weights(rows * length);
    Ids slots;
    for (std::int32_t row = 0; row < rows; ++row) {
      std::int64_t at = row * length;
      for (std::int32_t owner = 0; owner < std::ssize(batch.rows[row]); ++owner) {
        const auto& [ids, document] = inputs[batch.rows[row][owner]];
        slots.push_back(static_cast<std::int32_t>(row * batch.shape.row_texts()) + owner);
        for (std::int32_t i = 0; i < std::ssize(ids); ++i, ++at) {
          tokens[at] = ids[i];
          positions[at] = i;
          types[at] = document > 0 && std::cmp_greater_equal(i, document) ? 1 : 0;
          owners[at] = owner;
          weights[at] = weight_of(pooling.mode, i, std::ssize(ids));
        }
      }
    }
    slots.resize(batch.shape.texts());
    const auto grid = [&](const auto& values) {
      return tensor(values, {batch.shape.rows, batch.shape.length}, model.device());
    };
    return {grid(tokens), grid(positions), grid(types),
            grid(owners), grid(weights),   tensor(slots, {std::ssize(slots)}, model.device())};
  }

  [[nodiscard]] Ids encode(std::string_view text) const {
    if (!pooling.lowercases) return tokenizer.encode(text);
    const text::Normalizer step{.kind = text::Normalizer::Kind::Lowercase};
    return tokenizer.encode(text::normalize({&step, 1}, text));
  }

  /// The texts between the tokenizer's own marks. If they are too long, the longest loses its end.
  [[nodiscard]] Input joined(std::vector<Ids> texts, bool truncates) const {
    const std::optional<std::int32_t> end = tokenizer.definition().appended;
    Input input{tokenizer.encode_prompt("")};
    const std::int64_t marks = std::ssize(input.ids) + (end ? std::ssize(texts) : 0);
    std::int64_t count = marks;
    for (const Ids& text : texts) count += std::ssize(text);
    require(count <= pooling.max_tokens || (truncates && marks < pooling.max_tokens), "A text has ",
            count, " tokens, but the model reads ", pooling.max_tokens,
            "; split the text, or set truncate to drop its end.");
    // As in transformers, the text that was the shorter one gives way where both are equally long.
    Ids& shorter = texts.front().size() <= texts.back().size() ? texts.front() : texts.back();
    Ids& longer = &shorter == &texts.front() ? texts.back() : texts.front();
    for (; count > pooling.max_tokens; --count) {
      (longer.size() > shorter.size() ? longer : shorter).pop_back();
    }
    for (const Ids& text : texts) {
      if (&text != texts.data()) input.document = input.ids.size();
      input.ids.insert(input.ids.end(), text.begin(), text.end());
      if (end) input.ids.push_back(*end);
    }
    require(!input.ids.empty(),
            "A text is empty, so this model has nothing to embed; leave it out.");
    return input;
  }

  [[nodiscard]] std::string prompt_named(const std::string& asked) const {
    const std::string& name = asked.empty() ? pooling.default_prompt : asked;
    if (name.empty() || pooling.prompts.empty()) return "";
    std::string names;
    for (const auto& [own, prompt] : pooling.prompts) {
      if (own == name) return prompt;
      names += concat(names.empty() ? "" : ", ", own);
    }
    fail(ErrorKind::InvalidArgument, "The model has no prompt of that name; it has ", names, '.');
  }

  LanguageModel model;
  Tokenizer tokenizer;
  Pooling pooling;
  Precision precision;
  ops::Leeway leeway;
  Compiled program;
};

EmbeddingModel::EmbeddingModel(std::shared_ptr<const Contents> contents)
    : contents_(std::move(contents)) {}

EmbeddingModel EmbeddingModel::load(const std::string& source, const Device& device,
                                    const EmbeddingOptions& options) {
  const Path path = resolve_model(source, {.files = ModelFiles::Embedder});
  const models::ModelFile file = open_without_head(path);
  std::optional<Pooling> pooling = models::read_pooling(path, file.config());
  if (!pooling) {
    fail(ErrorKind::Unsupported, source, " does not say how to pool its tokens, so it was not ",
         "trained to embed; use a model for sentence-transformers, such as ",
         "sentence-transformers/all-MiniLM-L6-v2.");
  }
  Tokenizer tokenizer = Tokenizer::load(path.string());
  return EmbeddingModel(
      std::make_shared<Contents>(models::load_model(file, device, options.weights),
                                 std::move(tokenizer), std::move(*pooling), options.precision));
}

EmbeddingModel::Input EmbeddingModel::input_of(std::string_view text,
                                               const EmbedOptions& options) const {
  require(!is_reranker(),
          "This model scores pairs of texts, and gives no vectors; rerank with it.");
  require(options.dimensions >= 0 && options.dimensions <= dimensions(),
          "This model's vectors have ", dimensions(), " dimensions, so it cannot give ",
          options.dimensions, '.');
  return contents_->joined(
      {contents_->encode(concat(contents_->prompt_named(options.prompt_name), text))},
      options.truncate);
}

EmbeddingModel::Input EmbeddingModel::input_of(std::string_view query, std::string_view document,
                                               const EmbedOptions& options) const {
  require(is_reranker(), "This model gives vectors, and no scores; rerank with a cross-encoder, ",
          "such as cross-encoder/ms-marco-MiniLM-L6-v2.");
  return contents_->joined({contents_->encode(query), contents_->encode(document)},
                           options.truncate);
}

void EmbeddingModel::shorten(std::vector<float>& vector, const EmbedOptions& options) const {
  if (options.dimensions <= 0 || options.dimensions >= std::ssize(vector)) return;
  vector.resize(options.dimensions);
  if (contents_->pooling.normalizes) normalize(vector);
}

std::vector<std::vector<float>> EmbeddingModel::run(std::span<const Input> inputs) const {
  const LanguageModel& model = contents_->model;
  std::vector<std::int64_t> lengths;
  for (const Input& input : inputs) {
    lengths.push_back(std::ssize(input.ids));
    require(lengths.back() > 0 && lengths.back() <= max_tokens(), "An input has from 1 to ",
            max_tokens(), " tokens, not ", lengths.back(), '.');
    inference::require_known_ids(input.ids, model);
  }

  std::vector<std::vector<float>> vectors(inputs.size());
  std::deque<std::pair<const embed::PackedBatch*, Tensor>> in_flight;
  const auto read_oldest = [&] {
    const auto& [batch, result] = in_flight.front();
    const std::vector<float> values = result.to_vector<float>();
    auto next = values.begin();
    for (const auto& row : batch->rows) {
      for (const std::size_t text : row) {
        vectors[text].assign(next, next + dimensions());
        next += dimensions();
        if (!std::isfinite(vectors[text][0])) inference::fail_not_finite();
        if (contents_->pooling.normalizes) normalize(vectors[text]);
      }
    }
    in_flight.pop_front();
  };
  const auto batches = embed::pack(lengths, model.device().info().kind != DeviceKind::Cpu);
  for (const embed::PackedBatch& batch : batches) {
    const Tensors arguments = contents_->arguments_of(batch, inputs);
    if (in_flight.size() == kBatchesInFlight) read_oldest();
    in_flight.emplace_back(&batch, contents_->program(arguments)[0]);
  }
  while (!in_flight.empty()) read_oldest();
  return vectors;
}

std::vector<std::vector<float>> EmbeddingModel::embed(std::span<const std::string> texts,
                                                      const EmbedOptions& options) const {
  std::vector<Input> inputs;
  for (const std::string& text : texts) inputs.push_back(input_of(text, options));
  std::vector<std::vector<float>> vectors = run(inputs);
  for (std::vector<float>& vector : vectors) shorten(vector, options);
  return vectors;
}

std::vector<float> EmbeddingModel::rerank(std::string_view query,
                                          std::span<const std::string> documents,
                                          const EmbedOptions& options) const {
  std::vector<Input> inputs;
  for (const std::string& document : documents)
    inputs.push_back(input_of(query, document, options));
  std::vector<float> scores;
  for (const std::vector<float>& score : run(inputs)) scores.push_back(score[0]);
  return scores;
}

bool EmbeddingModel::is_reranker() const { return contents_->pooling.is_reranker; }

std::int64_t EmbeddingModel::dimensions() const {
  return is_reranker() ? 1 : contents_->model.config().width;
}

std::int64_t EmbeddingModel::max_tokens() const { return contents_->pooling.max_tokens; }

}  // namespace weft
