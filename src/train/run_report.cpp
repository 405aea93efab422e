#include "train/run_report.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/fail.h"
#include "report/numbers.h"
#include "train/settings.h"
#include "train/verdict.h"

namespace weft::train {
namespace {

using report::count_text;
using report::percent_text;
using report::rounded_text;

constexpr std::size_t kMostSamples = 20;
constexpr std::size_t kMostExchanges = 12;

void add_validation_tiles(const RunRecord& record, const Progress& progress,
                          std::vector<report::Tile>& tiles) {
  const bool has_best = progress.best && improves(record, progress, *progress.best);
  const std::optional<Evaluation>& best = has_best ? progress.best : progress.base;
  if (!best) return;
  std::string detail = has_best ? concat("step ", best->step) : "before training";
  if (has_best && progress.base) {
    detail += concat(", from ", rounded_text(progress.base->loss, 3));
  } else if (best->bits_per_byte) {
    detail += concat(", ", rounded_text(*best->bits_per_byte, 3), " bits/byte");
  }
  if (has_best && best->rewards) {
    tiles.push_back({"Pairs ranked right", percent_text(best->rewards->accuracy),
                     concat("held out; margin ", rounded_text(best->rewards->margin, 2))});
  }
  tiles.push_back({"Best validation loss", rounded_text(best->loss, 3), detail});
}

std::vector<report::Tile> tiles_of(const RunRecord& record, const Progress& progress,
                                   const std::optional<Comparison>& comparison) {
  std::vector<report::Tile> tiles;
  if (comparison && comparison->exact_match) {
    const std::optional<double>& before = comparison->base_exact_match;
    tiles.push_back({"Exact match", percent_text(*comparison->exact_match),
                     concat("of ", comparison->after.size(), " held out",
                            before ? ", from " + percent_text(*before) : "")});
  }
  add_validation_tiles(record, progress, tiles);
  if (progress.loss)
    tiles.push_back({"Training loss", rounded_text(*progress.loss, 3), "last step"});
  const std::int64_t skipped = progress.skipped_steps;
  tiles.push_back(
      {"Step", concat(progress.step),
       concat("of ", record.settings.steps, skipped > 0 ? concat(", ", skipped, " skipped") : "")});
  tiles.push_back(
      {"Tokens", count_text(progress.tokens), "in " + report::time_text(progress.seconds)});
  return tiles;
}

/// They are spread over all, but wrong replies get up to half of the places, since they say more.
std::vector<report::Exchange> exchanges_of(const Comparison& all) {
  std::vector<std::size_t> wrong;
  std::vector<std::size_t> others;
  for (std::size_t i = 0; i < all.after.size(); ++i) {
    const bool is_wrong = all.exact_match && all.after[i] != all.expected[i];
    (is_wrong && wrong.size() < kMostExchanges / 2 ? wrong : others).push_back(i);
  }
  const std::size_t count = std::min(others.size(), kMostExchanges - wrong.size());
  std::vector<std::size_t> shown(count);
  for (std::size_t i = 0; i < count; ++i) shown[i] = others[i * others.size() / count];
  shown.insert(shown.end(), wrong.begin(), wrong.end());

  std::vector<report::Exchange> exchanges;
  exchanges.reserve(shown.size());
  for (const std::size_t i : shown) {
    exchanges.push_back({all.prompts[i], all.expected[i],
                         all.before.empty() ? std::nullopt : std::optional(all.before[i]),
                         all.after[i]});
  }
  return exchanges;
}

/// `value` takes a step, or an evaluation.
template <class Point, class Value>
report::Series series_of(const std::vector<Point>& points, const Value& value) {
  constexpr bool kIsValidation = std::same_as<Point, Evaluation>;
  report::Series series{.name = kIsValidation ? "validation" : "training", .marked = kIsValidation};
  for (const Point& point : points)
    series.points.push_back({static_cast<double>(point.step), value(point)});
  return series;
}

void add_charts(const History& history, bool has_rewards, report::Contents& contents) {
  const auto both = [&](const auto& value) {
    return std::vector{series_of(history.steps(), value), series_of(history.evaluations(), value)};
  };
  contents.loss = {"Loss", both([](const auto& own) { return own.loss; }), true};
  if (has_rewards) {
    const auto reward = [&](double Rewards::* figure) {
      return both(
          [=](const auto& own) { return own.rewards ? *own.rewards.*figure : std::nan(""); });
    };
    contents.small_charts = {{"Reward margin", reward(&Rewards::margin)},
                             {"Reward accuracy", reward(&Rewards::accuracy)}};
  }
  contents.small_charts.push_back(
      {"Learning rate", {series_of(history.steps(), std::mem_fn(&StepRecord::rate))}});
  contents.small_charts.push_back(
      {"Gradient norm",
       {series_of(history.steps(), std::mem_fn(&StepRecord::gradient_norm))},
       true});
}

std::string rounded_setting(const Json& value) {
  const bool is_fraction =
      value.kind() == Json::Kind::Number && value.as<double>() != std::floor(value.as<double>());
  return is_fraction ? rounded_text(value.as<double>(), 3) : setting_text(value);
}

}  // namespace

report::Contents report_of(const Path& folder, const RunRecord& record, const Progress& progress,
                           const History& history, const std::optional<Comparison>& comparison) {
  report::Contents contents{
      .title = folder.string(),
      .subtitle = concat(record.settings.lora ? "An adapter for a" : "A", " model of ",
                         count_text(record.config.parameter_count()), " parameters (",
                         record.config.architecture, "), trained with Weft on ", record.device_name,
                         " (", record.device_id, ')'),
      .tiles = tiles_of(record, progress, comparison)};
  if (comparison) {
    contents.warning = comparison->warning;
    contents.exchanges = exchanges_of(*comparison);
    contents.marks_matches = comparison->exact_match.has_value();
  }
  add_charts(history, record.settings.dpo_beta.has_value(), contents);
  const std::vector<TrainSample>& samples = history.samples();
  for (std::size_t age = 0; !comparison && age < std::min(samples.size(), kMostSamples); ++age) {
    const TrainSample& sample = samples[samples.size() - 1 - age];
    contents.samples.emplace_back(concat("Step ", sample.step), sample.text);
  }
  const Json settings = to_json(as_given(record.settings));
  for (const Json& value : settings.members()) {
    if (!value.is_null()) contents.settings.emplace_back(value.key(), rounded_setting(value));
  }
  return contents;
}

}  // namespace weft::train
