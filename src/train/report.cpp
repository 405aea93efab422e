#include "train/report.h"

#include <algorithm>

#include "base/fail.h"
#include "base/utf8.h"
#include "train/chart.h"
#include "train/numbers.h"
#include "train/settings.h"
#include "train/verdict.h"

namespace weft::train {
namespace {

constexpr std::size_t kMostSamples = 20;

constexpr const char* kStyle = R"(
:root { color-scheme: light dark; --page: #f7f6f3; --card: #fff; --ink: #1f2328; --soft: #6b7280;
  --line: #e5e3de; --training: #3b6fd4; --validation: #d9642b; }
@media (prefers-color-scheme: dark) { :root { --page: #14161a; --card: #1d2026; --ink: #e6e8eb;
  --soft: #98a0ab; --line: #2e333b; --training: #7aa5f7; --validation: #f59e63; } }
body { margin: 0 auto; padding: 32px 20px; max-width: 960px; background: var(--page);
  color: var(--ink); font: 15px/1.5 system-ui, sans-serif; }
h1 { margin: 0; font-size: 28px; overflow-wrap: anywhere; }
h2 { margin: 0 0 8px; font-size: 15px; }
h2 span { margin-left: 14px; font-weight: 400; }
h3 { margin: 14px 0 4px; font-size: 13px; font-weight: 400; }
p, h3, dt, small { color: var(--soft); }
p { margin: 4px 0 20px; }
section { margin-bottom: 14px; padding: 16px 18px; min-width: 0; background: var(--card);
  border: 1px solid var(--line); border-radius: 10px; }
.row { display: grid; grid-template-columns: repeat(auto-fit, minmax(190px, 1fr)); gap: 0 14px; }
b { display: block; font-size: 26px; font-variant-numeric: tabular-nums; }
svg { display: block; width: 100%; overflow: visible; }
svg text { fill: var(--soft); font-size: 12px; }
.grid { stroke: var(--line); }
.training { color: var(--training); }
.validation { color: var(--validation); }
polyline { fill: none; stroke: currentColor; stroke-width: 1.6; stroke-linejoin: round; }
circle { fill: currentColor; }
pre { margin: 0; padding: 10px 12px; background: var(--page); border-radius: 6px;
  font: 13px/1.45 ui-monospace, monospace; white-space: pre-wrap; overflow-wrap: anywhere; }
dl { margin: 0; columns: 260px; column-gap: 28px; font-size: 14px; }
dl div { display: flex; justify-content: space-between; gap: 16px; padding: 2px 0;
  break-inside: avoid; border-bottom: 1px solid var(--line); }
dd { margin: 0; text-align: right; overflow-wrap: anywhere; }
)";

/// Should any markup get past `escaped`, a browser would still run nothing and load nothing.
constexpr const char* kPolicy =
    R"(<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">)";

std::string escaped(std::string_view text) {
  std::string html;
  for (const char c : utf8::for_terminal(text)) {
    switch (c) {
      case '&': html += "&amp;"; break;
      case '<': html += "&lt;"; break;
      case '>': html += "&gt;"; break;
      case '"': html += "&quot;"; break;
      case '\'': html += "&#39;"; break;
      default: html += c;
    }
  }
  return html;
}

std::string section(std::string_view heading, std::string_view body) {
  return concat("<section><h2>", heading, "</h2>", body, "</section>\n");
}

std::string row(std::string_view sections) {
  return concat(R"(<div class="row">)", sections, "</div>\n");
}

std::string tile(std::string_view label, std::string_view value, std::string_view detail) {
  return concat("<section><small>", label, "</small><b>", value, "</b><small>", detail,
                "</small></section>");
}

std::string tiles(const RunRecord& record, const Progress& progress) {
  const TrainSettings& settings = record.settings;
  const std::int64_t skipped = progress.skipped_steps;
  std::string html =
      tile("Step", concat(progress.step),
           concat("of ", *settings.steps, skipped > 0 ? concat(", ", skipped, " skipped") : ""));
  if (progress.loss) html += tile("Training loss", rounded_text(*progress.loss, 4), "last step");
  const bool has_best = progress.best && improves(record, progress, *progress.best);
  if (const std::optional<Evaluation>& best = has_best ? progress.best : progress.base) {
    const std::string bits = best->bits_per_byte
                                 ? concat(", ", rounded_text(*best->bits_per_byte, 4), " bits/byte")
                                 : "";
    html += tile("Best validation loss", rounded_text(best->loss, 5),
                 concat(has_best ? concat("step ", best->step) : "before training", bits));
  }
  html += tile("Tokens", count_text(progress.step * *settings.batch * *settings.context),
               concat("in ", rounded_text(progress.seconds / 60, 3), " min"));
  return row(html);
}

std::string charts(const History& history) {
  const auto curve = [&](auto member) {
    Series series{"training"};
    for (const StepRecord& step : history.steps()) {
      series.points.push_back({static_cast<double>(step.step), step.*member});
    }
    return series;
  };
  Series validation{.name = "validation", .marked = true};
  for (const Evaluation& evaluation : history.evaluations()) {
    validation.points.push_back({static_cast<double>(evaluation.step), evaluation.loss});
  }
  return section(R"(Loss <span class="training">● training</span>)"
                 R"(<span class="validation">● validation</span>)",
                 chart_svg({curve(&StepRecord::loss), validation}, 920, 340)) +
         row(section("Learning rate", chart_svg({curve(&StepRecord::rate)}, 436, 190)) +
             section("Gradient norm", chart_svg({curve(&StepRecord::gradient_norm)}, 436, 190)));
}

std::string samples(const std::vector<TrainSample>& all) {
  std::string html;
  for (std::size_t age = 0; age < std::min(all.size(), kMostSamples); ++age) {
    const TrainSample& sample = all[all.size() - 1 - age];
    html += concat("<h3>Step ", sample.step, "</h3><pre>", escaped(sample.text), "</pre>");
  }
  return all.empty() ? "" : section("Samples", html);
}

std::string settings_list(const TrainSettings& settings) {
  std::string html;
  const Json values = to_json(settings);
  for (const Json& value : values.members()) {
    if (value.is_null()) continue;
    html +=
        concat("<div><dt>", value.key(), "</dt><dd>", escaped(setting_text(value)), "</dd></div>");
  }
  return section("Settings", concat("<dl>", html, "</dl>"));
}

}  // namespace

std::string report_html(const Path& folder, const RunRecord& record, const Progress& progress,
                        const History& history) {
  const std::string title = escaped(folder.string());
  return concat(R"(<!doctype html><html lang="en"><meta charset="utf-8">)", kPolicy,
                R"(<meta name="viewport" content="width=device-width">)", "\n<title>", title,
                " · Weft</title>\n<style>", kStyle, "</style>\n<h1>", title, "</h1><p>",
                record.settings.lora ? "An adapter for a" : "A", " model of ",
                count_text(record.config.parameter_count()), " parameters (",
                escaped(record.config.architecture), "), trained with Weft on ",
                escaped(record.device_name), " (", escaped(record.device_id), ")</p>\n",
                tiles(record, progress), charts(history), samples(history.samples()),
                settings_list(record.settings), "</html>\n");
}

}  // namespace weft::train
