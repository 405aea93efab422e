#include "models/fingerprint.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "base/fail.h"
#include "base/half.h"
#include "nn/low_rank.h"

// Adapters store what these functions compute, so their choices are part of the format.

namespace weft::models {
namespace {

using Values = std::vector<float>;

constexpr std::size_t kProbedLayers = 8;
constexpr std::size_t kProbedVectors = 4;
constexpr std::int64_t kProjectedRows = 64;
constexpr std::int64_t kSampledRows = 4;
/// In every type of block, the first 16 weights of a row share one evenly spaced grid.
constexpr std::int64_t kSampledColumns = 16;

/// At most `count` of the names, evenly spread.
std::vector<std::string> spread(const std::vector<std::string>& names, std::size_t count) {
  count = std::min(count, names.size());
  std::vector<std::string> chosen(count);
  for (std::size_t i = 0; i < count; ++i) chosen[i] = names[i * names.size() / count];
  return chosen;
}

Values start_of_row(const Rows& rows, std::int64_t row) {
  const auto first = rows.values.begin() + (row * rows.width);
  return {first, first + std::min(rows.width, kSampledColumns)};
}

struct Probe {
  std::vector<Values> vectors;
  std::vector<Values> groups;  ///< Of neighbouring weights in the adapted matrices.
  double along_update = 0;    ///< The dot product of those matrices W with their updates U = s B A.
  double update_squares = 0;  ///< That of U with itself.

  explicit Probe(const AdaptedModel& model) {
    for (const std::string& name : spread(model.vectors, kProbedVectors)) {
      vectors.push_back(start_of_row(model.read(name, 1), 0));
    }
    for (const std::string& layer : spread(model.layers, kProbedLayers)) add_layer(model, layer);
  }

  void add_layer(const AdaptedModel& model, const std::string& layer) {
    const Rows w = model.read(layer + ".weight", kProjectedRows);
    const Rows b = model.read(concat(layer, '.', nn::kLoraB), kProjectedRows);
    const Rows a = model.read(concat(layer, '.', nn::kLoraA), b.width);
    for (std::int64_t row = 0; row < w.count(); ++row) {
      if (row < kSampledRows) groups.push_back(start_of_row(w, row));
      std::vector<double> update(w.width);
      for (std::int64_t k = 0; k < b.width; ++k) {
        const double factor = model.scale * static_cast<double>(b.values[(row * b.width) + k]);
        for (std::int64_t i = 0; i < w.width; ++i) {
          update[i] += factor * static_cast<double>(a.values[(k * a.width) + i]);
        }
      }
      for (std::int64_t i = 0; i < w.width; ++i) {
        along_update += update[i] * static_cast<double>(w.values[(row * w.width) + i]);
        update_squares += update[i] * update[i];
      }
    }
  }
};

/// Vectors are never quantised, so one of two copies differs only if it has been a half.
bool are_copies(float a, float b) {
  const auto is_half = [](float x) {
    return bf16_to_f32(f32_to_bf16(x)) == x || f16_to_f32(f32_to_f16(x)) == x;
  };
  constexpr float kBf16Rounding = 0x1p-8F;
  constexpr float kF16Underflow = 0x1p-24F;
  const float rounding = (kBf16Rounding * std::max(std::abs(a), std::abs(b))) + kF16Underflow;
  return std::abs(a - b) <= (is_half(a) || is_half(b) ? rounding : 0);
}

/// The least distance between two different values. If they lie on a grid, that is at least its
/// step, even after they were decoded to another type.
double least_gap(Values values) {
  std::ranges::sort(values);
  float gap = std::numeric_limits<float>::infinity();
  for (std::size_t i = 1; i < values.size(); ++i) {
    if (values[i] > values[i - 1]) gap = std::min(gap, values[i] - values[i - 1]);
  }
  return std::isfinite(gap) ? static_cast<double>(gap) : 0;
}

double rms_distance(const Values& a, const Values& b) {
  double squares = 0;
  for (std::size_t i = 0; i < a.size(); ++i) squares += std::pow(a[i] - b[i], 2);
  return std::sqrt(squares / static_cast<double>(a.size()));
}

Json to_json(const std::vector<Values>& lists) {
  Json json = Json::array();
  for (const Values& values : lists) json.push(Json::array(values));
  return json;
}

}  // namespace

Json fingerprint_of(const AdaptedModel& model) {
  const Probe probe(model);
  return Json::object({{"vectors", to_json(probe.vectors)},
                       {"groups", to_json(probe.groups)},
                       {"along_update", probe.along_update},
                       {"update_squares", probe.update_squares}});
}

std::optional<std::string> mismatch(const Json& recorded, const AdaptedModel& model) {
  const Probe probe(model);
  const auto vectors = recorded.get<std::vector<Values>>("vectors");
  const auto groups = recorded.get<std::vector<Values>>("groups");
  const char* other = "its weights are not those that the adapter was trained on";
  const auto are_alike = [](const Values& a, const Values& b) {
    return std::ranges::equal(a, b, are_copies);
  };
  if (!std::ranges::equal(vectors, probe.vectors, are_alike) ||
      !std::ranges::equal(groups, probe.groups, {}, &Values::size, &Values::size)) {
    return other;
  }

  // Rounding to a grid leaves an error of 0.29 steps, in the root of the mean square. Twice that is
  // allowed, and a few groups with outliers cannot outvote the rest.
  constexpr double kMostSteps = 0.6;
  std::size_t strangers = 0;
  double noise_squares = 0;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const double distance = rms_distance(groups[i], probe.groups[i]);
    if (distance > kMostSteps * (least_gap(groups[i]) + least_gap(probe.groups[i]))) ++strangers;
    noise_squares += distance * distance / static_cast<double>(groups.size());
  }

  // Merging adds U to W, and so U·U to their dot product. Errors of size e in W move that product
  // only by about e |U|. That reveals a merge even where U is far smaller than the rounding.
  // If another program has changed U since, the recorded product says nothing.
  const double shift = probe.along_update - recorded.get<double>("along_update");
  const double squares = recorded.get<double>("update_squares");
  const bool is_same_update = std::abs(probe.update_squares - squares) <= 1e-6 * squares;
  if (is_same_update && shift > squares / 2 && shift > 4 * std::sqrt(noise_squares * squares)) {
    return "the adapter has been merged into it already";
  }
  return 2 * strangers > groups.size() ? std::optional<std::string>(other) : std::nullopt;
}

}  // namespace weft::models
