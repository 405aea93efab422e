#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "data/dataset.h"
#include "data/groups.h"
#include "data/keys.h"
#include "data/packing.h"
#include "data/shuffle.h"
#include "data/windows.h"
#include "text/definition.h"

namespace weft::data {
namespace {

constexpr std::int64_t kLargestBatch = 8;
constexpr std::int64_t kLeastStepsPerEpoch = 16;
constexpr std::size_t kMostQuestions = 100;

DataCounts counts_of(const std::vector<Group>& groups) {
  DataCounts counts{.examples = std::ssize(groups)};
  for (const Group& group : groups) {
    for (const Example& example : group.examples) {
      counts.tokens += example.size();
      counts.targets += example.target_count();
    }
  }
  return counts;
}

std::vector<std::int32_t> special_targets(const std::vector<Group>& groups,
                                          const Tokenizer& tokenizer) {
  std::vector<bool> is_taught(tokenizer.size());
  for (const Group& group : groups) {
    for (const auto& [ids, is_target] : group.examples) {
      for (std::size_t i = 0; i < ids.size(); ++i) {
        if (is_target[i]) is_taught[ids[i]] = true;
      }
    }
  }
  // Tags such as "<think>" are often not marked as special. Runs of spaces are added tokens too.
  const auto is_markup = [](const text::AddedToken& token) {
    return token.special || token.text.starts_with('<');
  };
  std::vector<std::int32_t> special;
  for (const text::AddedToken& token : tokenizer.definition().added) {
    if (is_taught[token.id] && is_markup(token)) special.push_back(token.id);
  }
  return special;
}

std::uint64_t hash_of(const Group& group) {
  std::uint32_t high = 1;
  std::uint32_t low = 2;
  for (const Example& example : group.examples) {
    for (const std::int32_t id : example.ids) {
      high = hash(high, static_cast<std::uint32_t>(id));
      low = hash(low, high);
    }
  }
  return std::uint64_t{high} << 32U | low;
}

/// Takes out the groups with the lowest hashes. So the choice is spread over a file that is sorted
/// by topic, depends on neither its order nor the seed, and keeps duplicates on one side.
std::vector<Group> hold_out(std::vector<Group>& training, Batching& settings,
                            const Listener& listener) {
  std::vector<std::uint64_t> hashes(training.size());
  std::ranges::transform(training, hashes.begin(), hash_of);
  std::vector<std::uint64_t> sorted = hashes;
  std::ranges::sort(sorted);

  const auto tokens = static_cast<double>(counts_of(training).tokens);
  const double share = settings.val_fraction.value_or(
      std::min(kValidationShare, static_cast<double>(kValidationTokens) / tokens));
  if (share == 0) return {};
  const std::int64_t wanted = std::llround(share * static_cast<double>(training.size()));
  const std::uint64_t highest = sorted[std::max<std::int64_t>(wanted, 1) - 1];
  if (settings.val_fraction) {
    require(highest < sorted.back(), "`val_fraction` ", share, " leaves none of the ",
            training.size(), " examples for training; give more data or another fraction.");
  } else if (wanted == 0 || highest == sorted.back()) {
    listener.notice("There are too few examples to hold some out, so there is no validation");
    settings.val_fraction = 0;
    return {};
  }
  settings.val_fraction = share;

  std::vector<Group> kept;
  std::vector<Group> held;
  for (std::size_t i = 0; i < training.size(); ++i) {
    (hashes[i] <= highest ? held : kept).push_back(std::move(training[i]));
  }
  training = std::move(kept);
  return held;
}

/// In the order of a shuffle by `key`.
std::vector<Example> examples_of(std::vector<Group> groups, std::uint32_t key) {
  std::vector<Example> examples;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    for (Example& example : groups[shuffled(i, groups.size(), key)].examples) {
      examples.push_back(std::move(example));
    }
  }
  return examples;
}

/// `Rows` is `PackedRows` or `PairedRows`.
template <class Rows>
void set_rows(Rows training, const Rows& validation, std::int64_t row_size, std::uint64_t seed,
              Dataset& dataset) {
  // A little is lost to padding, and the share that is held out by default is to be scored whole.
  std::vector<std::int64_t> scored(
      std::min(validation.size(), ceil_div(2 * kValidationTokens, row_size)));
  std::iota(scored.begin(), scored.end(), 0);
  dataset.validation = validation.batch(scored);
  dataset.rows_per_epoch = training.size();
  dataset.batch = [all = std::make_shared<const Rows>(std::move(training)), seed](
                      std::int64_t step, std::int64_t count) {
    std::vector<std::int64_t> rows;
    for (std::int64_t index = (step - 1) * count; index < step * count; ++index) {
      const std::uint32_t key = key_of(seed, Purpose::Order, index / all->size());
      rows.push_back(static_cast<std::int64_t>(shuffled(index % all->size(), all->size(), key)));
    }
    return all->batch(rows);
  };
}

/// They are spread evenly, since a file may be sorted by its answers.
std::vector<Question> questions_of(const std::vector<Group>& groups,
                                   const ExampleEncoder& encoder) {
  const std::size_t count = std::min(groups.size(), kMostQuestions);
  std::vector<Question> questions;
  for (std::size_t i = 0; i < count; ++i) {
    std::vector<Question> own = encoder.questions(*groups[i * groups.size() / count].record);
    if (!own.empty()) questions.push_back(std::move(own.back()));
  }
  return questions;
}

/// Whether all records are preferences. Throws if only some are.
bool are_preferences(const ExampleData& data) {
  const Record& first = data.training.at(0);
  for (const std::vector<Record>* records : {&data.training, data.validation}) {
    for (const Record& record : records ? std::span(*records) : std::span<const Record>()) {
      if (!record.rejected == !first.rejected) continue;
      fail(ErrorKind::InvalidFile, (first.rejected ? record : first).place.text(),
           R"( lacks the "chosen" and "rejected" that )",
           (first.rejected ? first : record).place.text(),
           " has; a run learns either preferences or replies, so give it one kind.");
    }
  }
  return first.rejected != nullptr;
}

/// What comes before the first reply, or a few tokens of a text.
std::vector<std::int32_t> prompt_of(const Example& example) {
  const std::vector<bool>& is_target = example.is_target;
  std::int64_t size = std::find(is_target.begin(), is_target.end(), true) - is_target.begin();
  if (size == 1) size = std::min(kPromptTokens, example.size() / 2);
  return {example.ids.begin(), example.ids.begin() + size};
}

}  // namespace

Dataset example_dataset(const ExampleData& data, Batching& settings, ThreadPool& pool,
                        const Listener& listener) {
  const std::span<const Record> held =
      data.validation ? std::span(*data.validation) : std::span<const Record>();
  tell_unused_fields({data.training, held}, data.encoder, listener);
  std::vector<Group> training = encode_all(data.training, data.encoder, pool, listener);
  std::vector<Group> validation = encode_all(held, data.encoder, pool, listener);
  const std::int64_t context = settings.context.value_or(
      std::max(needed_context(training, data.longest_text, data.longest_context),
               needed_context(validation, data.longest_text, data.longest_context)));
  settings.context = context;
  fit_to_context(training, context, "`data`", listener);
  const bool has_pairs = are_preferences(data);
  if (data.validation) {
    fit_to_context(validation, context, "`val_data`", listener);
  } else {
    validation = hold_out(training, settings, listener);
  }

  Dataset dataset{.training_counts = counts_of(training),
                  .validation_counts = counts_of(validation),
                  .shown = has_pairs ? training[0].examples[0] : training[0].examples.back(),
                  .prompt = prompt_of((validation.empty() ? training : validation)[0].examples[0]),
                  .special_targets = special_targets(training, data.encoder.tokenizer()),
                  .questions = questions_of(validation, data.encoder)};
  const std::int64_t trained_groups = std::ssize(training);
  std::vector<Example> trained =
      examples_of(std::move(training), key_of(settings.seed, Purpose::Packing, 0));
  std::vector<Example> scored = examples_of(std::move(validation), 0);
  if (has_pairs) {
    set_rows(PairedRows(std::move(trained), context, 0),
             PairedRows(std::move(scored), context, trained_groups), 2 * context, settings.seed,
             dataset);
  } else {
    set_rows(PackedRows(std::move(trained), context), PackedRows(std::move(scored), context),
             context, settings.seed, dataset);
  }
  settings.batch = settings.batch.value_or(
      std::clamp<std::int64_t>(dataset.rows_per_epoch / kLeastStepsPerEpoch, 1, kLargestBatch));
  return dataset;
}

}  // namespace weft::data
