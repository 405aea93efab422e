#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "text/definition.h"
#include "train/dataset.h"
#include "train/keys.h"
#include "train/packing.h"
#include "train/record_fields.h"
#include "train/shuffle.h"
#include "train/windows.h"

namespace weft::train {
namespace {

constexpr std::int64_t kContextMultiple = 64;
constexpr std::int64_t kLargestBatch = 8;
constexpr std::int64_t kLeastStepsPerEpoch = 16;

/// The examples of one conversation, which are trained on or held out together.
using Group = std::vector<Example>;

std::vector<Group> encode_all(const std::vector<Record>& records, const ExampleEncoder& encoder,
                              ThreadPool& pool, const Listener& listener) {
  constexpr std::size_t kRound = 1024;
  std::vector<Group> groups(records.size());
  for (std::size_t first = 0; first < records.size(); first += kRound) {
    const std::size_t count = std::min(kRound, records.size() - first);
    pool.parallel_for(static_cast<std::int64_t>(count), [&](std::int64_t i) {
      groups[first + i] = encoder.encode(records[first + i]);
    });
    listener.progress("Tokenising", first + count, records.size());
  }
  return groups;
}

void tell_unused_fields(const ExampleData& data, const Listener& listener) {
  UnusedFields unused;
  for (const std::vector<Record>* records : {&data.training, data.validation}) {
    if (!records) continue;
    for (const Record& record : *records) {
      unused.add(record);
      unused.add_for_template(record, data.encoder.template_source(record));
    }
  }
  unused.tell(listener);
}

std::int64_t longest(const Group& group) {
  std::int64_t size = 0;
  for (const Example& example : group) size = std::max(size, example.size());
  return size;
}

/// Records that the user should hear about.
struct Tally {
  std::int64_t count = 0;
  Place first;

  void add(const Record& record) {
    if (count++ == 0) first = record.place;
  }

  void tell(std::size_t total, std::string_view what, const Listener& listener) const {
    if (count == 0) return;
    listener.notice(count, " of ", total, " examples ", what, " (",
                    count > 1 ? "the first is " : "", first.text(), ')');
  }
};

/// A conversation that is too long loses its end. A text goes on in further examples.
std::vector<Group> fit_to_context(const std::vector<Record>& records, std::vector<Group> encoded,
                                  std::int64_t context, const Listener& listener) {
  std::vector<Group> groups;
  Tally empty;
  Tally divided;
  Tally cut;
  Tally lost;
  for (std::size_t i = 0; i < records.size(); ++i) {
    Group group = std::move(encoded[i]);
    if (group.empty()) {
      empty.add(records[i]);
    } else if (longest(group) <= context + 1) {
      groups.push_back(std::move(group));
    } else if (records[i].kind == Record::Kind::Text) {
      divided.add(records[i]);
      for (std::int64_t begin = 0; begin + 1 < group[0].size(); begin += context) {
        groups.push_back({group[0].slice(begin, begin + context + 1)});
      }
    } else {
      for (Example& example : group) example = example.slice(0, context + 1);
      std::erase_if(group, [](const Example& example) { return example.ids.empty(); });
      (group.empty() ? lost : cut).add(records[i]);
      if (!group.empty()) groups.push_back(std::move(group));
    }
  }
  const std::string limit = concat("the context of ", context, " tokens");
  empty.tell(records.size(), "left out, with nothing to learn from", listener);
  divided.tell(records.size(), concat("divided to fit ", limit), listener);
  cut.tell(records.size(), concat("cut to ", limit), listener);
  lost.tell(records.size(), concat("left out, with nothing to learn from once cut to ", limit),
            listener);
  return groups;
}

DataCounts counts_of(const std::vector<Group>& groups) {
  DataCounts counts{.examples = std::ssize(groups)};
  for (const Group& group : groups) {
    for (const Example& example : group) {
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
    for (const auto& [ids, is_target] : group) {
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
  for (const Example& example : group) {
    for (const std::int32_t id : example.ids) {
      high = hash(high, static_cast<std::uint32_t>(id));
      low = hash(low, high);
    }
  }
  return std::uint64_t{high} << 32U | low;
}

/// Takes out the groups with the lowest hashes. So the choice is spread over a file that is sorted
/// by topic, depends on neither its order nor the seed, and keeps duplicates on one side.
std::vector<Group> hold_out(std::vector<Group>& training, TrainSettings& settings,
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
    require(highest < sorted.back(), "--val-fraction ", share, " leaves none of the ",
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
PackedRows pack(std::vector<Group> groups, std::int64_t context, std::uint32_t key) {
  std::vector<Example> examples;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    for (Example& example : groups[shuffled(i, groups.size(), key)]) {
      examples.push_back(std::move(example));
    }
  }
  return {std::move(examples), context};
}

Batch validation_rows(std::vector<Group> groups, std::int64_t context) {
  const PackedRows packed = pack(std::move(groups), context, 0);
  // A little is lost to padding, and the share that is held out by default is to be scored whole.
  std::vector<std::int64_t> rows(std::min(packed.size(), ceil_div(2 * kValidationTokens, context)));
  std::iota(rows.begin(), rows.end(), 0);
  return packed.batch(rows);
}

/// What comes before the first reply, or a few tokens of a text.
std::vector<std::int32_t> prompt_of(const Example& example) {
  const std::vector<bool>& is_target = example.is_target;
  std::int64_t size = std::find(is_target.begin(), is_target.end(), true) - is_target.begin();
  if (size == 1) size = std::min(kPromptTokens, example.size() / 2);
  return {example.ids.begin(), example.ids.begin() + size};
}

}  // namespace

Dataset example_dataset(const ExampleData& data, TrainSettings& settings, ThreadPool& pool,
                        const Listener& listener) {
  tell_unused_fields(data, listener);
  std::vector<Group> training = encode_all(data.training, data.encoder, pool, listener);
  std::vector<Group> validation;
  if (data.validation) validation = encode_all(*data.validation, data.encoder, pool, listener);

  std::int64_t needed = 1;
  const auto make_room = [&](const std::vector<Record>& records, const std::vector<Group>& groups) {
    for (std::size_t i = 0; i < groups.size(); ++i) {
      const std::int64_t most =
          records[i].kind == Record::Kind::Text ? data.longest_text : data.longest_context;
      needed = std::max(needed, std::min(round_up(longest(groups[i]) - 1, kContextMultiple), most));
    }
  };
  make_room(data.training, training);
  if (data.validation) make_room(*data.validation, validation);
  const std::int64_t context = settings.context.value_or(needed);
  settings.context = context;

  const auto fit = [&](const std::vector<Record>& records, std::vector<Group>& groups,
                       std::string_view flag) {
    const std::int64_t uncut = counts_of(groups).targets;
    groups = fit_to_context(records, std::move(groups), context, listener);
    require(!groups.empty(), "There is nothing to learn from in ", flag,
            uncut > 0 ? concat(" within ", context, " tokens; raise --context.")
                      : "; give examples with a text, or with a reply by the assistant.");
  };
  fit(data.training, training, "--data");
  if (data.validation) {
    fit(*data.validation, validation, "--val-data");
  } else {
    validation = hold_out(training, settings, listener);
  }

  Dataset dataset{.training_counts = counts_of(training),
                  .validation_counts = counts_of(validation),
                  .shown = training[0].back(),
                  .prompt = prompt_of((validation.empty() ? training : validation)[0][0]),
                  .special_targets = special_targets(training, data.encoder.tokenizer())};
  dataset.validation = validation_rows(std::move(validation), context);

  const std::uint64_t seed = *settings.seed;
  const auto packed = std::make_shared<const PackedRows>(
      pack(std::move(training), context, key_of(seed, Purpose::Packing, 0)));
  dataset.rows_per_epoch = packed->size();
  dataset.batch = [packed, seed](std::int64_t step, std::int64_t count) {
    std::vector<std::int64_t> rows;
    for (std::int64_t index = (step - 1) * count; index < step * count; ++index) {
      const std::uint32_t key = key_of(seed, Purpose::Order, index / packed->size());
      rows.push_back(
          static_cast<std::int64_t>(shuffled(index % packed->size(), packed->size(), key)));
    }
    return packed->batch(rows);
  };
  settings.batch = settings.batch.value_or(
      std::clamp<std::int64_t>(packed->size() / kLeastStepsPerEpoch, 1, kLargestBatch));
  return dataset;
}

}  // namespace weft::train
