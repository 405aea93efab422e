#include "report/report.h"

#include "base/fail.h"
#include "base/utf8.h"

namespace weft::report {
namespace {

constexpr const char* kStyle = R"(
:root { color-scheme: light dark; --page: #f7f6f3; --card: #fff; --ink: #1f2328; --soft: #6b7280;
  --line: #e5e3de; --training: #3b6fd4; --validation: #d9642b; --right: #17753a; }
@media (prefers-color-scheme: dark) { :root { --page: #14161a; --card: #1d2026; --ink: #e6e8eb;
  --soft: #98a0ab; --line: #2e333b; --training: #7aa5f7; --validation: #f59e63; --right: #6fd08c; } }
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
.row { display: grid; grid-template-columns: repeat(auto-fit, minmax(160px, 1fr)); gap: 0 14px; }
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
table { width: 100%; border-collapse: collapse; font-size: 14px; }
th { color: var(--soft); font-weight: 400; text-align: left; }
th, td { padding: 7px 14px 7px 0; vertical-align: top; border-bottom: 1px solid var(--line); }
td div { min-width: 5em; max-height: 12em; overflow-y: auto; white-space: pre-wrap; overflow-wrap: anywhere; }
.right { color: var(--right); }
.right div::before { content: "✓ "; }
.warning { border-color: var(--validation); }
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

std::string tiles(const std::vector<Tile>& all) {
  std::string html;
  for (const auto& [label, value, detail] : all) {
    html += concat("<section><small>", escaped(label), "</small><b>", escaped(value), "</b><small>",
                   escaped(detail), "</small></section>");
  }
  return row(html);
}

std::string exchanges(const Contents& contents) {
  if (contents.exchanges.empty()) return "";
  std::string html = "<tr><th>Prompt<th>Expected<th>Before training<th>After training";
  for (const Exchange& exchange : contents.exchanges) {
    const auto cell = [](const std::string& text, bool is_right = false) {
      return concat(is_right ? R"(<td class="right">)" : "<td>", "<div>", escaped(text), "</div>");
    };
    const auto reply = [&](const std::optional<std::string>& text) {
      return cell(text.value_or("–"), contents.marks_matches && text == exchange.expected);
    };
    html += concat("\n<tr>", cell(exchange.prompt), cell(exchange.expected), reply(exchange.before),
                   reply(exchange.after));
  }
  return section("Replies to prompts that were held out", concat("<table>", html, "</table>"));
}

std::string chart(const Chart& chart, int width, int height) {
  std::string heading = escaped(chart.title) + (chart.is_logarithmic ? ", on a log scale" : "");
  for (const Series& series : chart.series) {
    if (chart.series.size() > 1)
      heading += concat(R"( <span class=")", series.name, R"(">● )", series.name, "</span>");
  }
  return section(heading, chart_svg(chart, width, height));
}

std::string charts(const Contents& contents) {
  std::string html = chart(contents.loss, 920, 340);
  const std::vector<Chart>& small = contents.small_charts;
  for (std::size_t i = 0; i < small.size(); i += 2) {
    html += row(chart(small[i], 436, 190) +
                (i + 1 < small.size() ? chart(small[i + 1], 436, 190) : ""));
  }
  return html;
}

std::string samples(const Contents& contents) {
  std::string html;
  for (const auto& [heading, text] : contents.samples)
    html += concat("<h3>", escaped(heading), "</h3><pre>", escaped(text), "</pre>");
  return html.empty() ? "" : section("Samples", html);
}

std::string settings(const Contents& contents) {
  std::string html;
  for (const auto& [name, value] : contents.settings)
    html += concat("<div><dt>", escaped(name), "</dt><dd>", escaped(value), "</dd></div>");
  return section("Settings", concat("<dl>", html, "</dl>"));
}

}  // namespace

std::string html_of(const Contents& contents) {
  const std::string title = escaped(contents.title);
  const std::string warning =
      contents.warning.empty()
          ? ""
          : concat(R"(<section class="warning">)", escaped(contents.warning), "</section>\n");
  return concat(R"(<!doctype html><html lang="en"><meta charset="utf-8">)", kPolicy,
                R"(<meta name="viewport" content="width=device-width">)", "\n<title>", title,
                " · Weft</title>\n<style>", kStyle, "</style>\n<h1>", title, "</h1><p>",
                escaped(contents.subtitle), "</p>\n", warning, tiles(contents.tiles),
                exchanges(contents), charts(contents), samples(contents), settings(contents),
                "</html>\n");
}

}  // namespace weft::report
