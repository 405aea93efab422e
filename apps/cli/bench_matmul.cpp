#include "bench_matmul.h"

#include <weft/ops.h>
#include <weft/transforms.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <random>

#include "base/arithmetic.h"
#include "base/half.h"
#include "format.h"
#include "models/family.h"
#include "terminal.h"

namespace weft::cli {
namespace {

constexpr std::int64_t kClassifierRows = 4096;
constexpr std::int64_t kClassifierAlignment = 64;
constexpr std::int64_t kRepeatShift = 128;
constexpr std::int64_t kCheckedRows = 6;
constexpr std::int64_t kCheckedColumns = 8;

/// [m, k] times [k, n]. A transposed operand is stored the other way round.
struct Product {
  std::string name;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  bool a_transposed;
  bool b_transposed;
  double per_step;

  [[nodiscard]] double flops() const { return 2.0 * static_cast<double>(m * n) * k; }
  /// A step submits hundreds of kernels at once, so a submission for each small product would
  /// mislead. Each repeat needs memory for its result.
  [[nodiscard]] int repeats() const { return m * n > (1 << 26) ? 1 : 4; }
};

/// A layer's weight is [in, out], and the classifier's, the token embedding, is [out, in].
std::vector<Product> products_of(const ModelConfig& config, std::int64_t tokens) {
  std::vector<Product> products;
  const std::int64_t width = config.width;
  const models::Family& family = models::family_of(config);
  // Matrices of one shape are timed once, under the name of the first.
  std::map<Shape, std::size_t> first_of_shape;
  for (const nn::ParameterSpec& spec : models::parameter_specs(config)) {
    const auto [layer, own] = family.locate(spec.name);
    if (layer < 0 || spec.shape.size() != 2 || !own.ends_with(".weight")) continue;
    const auto [first, is_new] = first_of_shape.try_emplace(spec.shape, products.size());
    if (is_new) {
      const std::string name(own.substr(0, own.rfind('.')));
      const std::int64_t in = spec.shape[family.facts().has_in_out_matrices ? 0 : 1];
      const std::int64_t out = element_count(spec.shape) / in;
      products.push_back({name + " y", tokens, out, in, false, false, 0});
      products.push_back({name + " dx", tokens, in, out, false, true, 0});
      products.push_back({name + " dW", in, out, tokens, true, false, 0});
    }
    for (Product& product : std::span(products).subspan(first->second, 3)) ++product.per_step;
  }

  const std::int64_t rows = std::min(tokens, kClassifierRows);
  const std::int64_t classes = round_up(config.vocabulary, kClassifierAlignment);
  const double chunks = static_cast<double>(tokens) / static_cast<double>(rows);
  products.push_back({"classifier y", rows, classes, width, false, true, chunks});
  products.push_back({"classifier dx", rows, width, classes, false, false, chunks});
  products.push_back({"classifier dW", classes, width, rows, true, false, chunks});
  return products;
}

/// Random matrices whose entries the host knows without keeping them: they repeat a pool of values
/// whose length is a prime, so that no two rows or columns are alike.
class RandomPool {
 public:
  RandomPool(DType dtype, std::uint32_t seed) : dtype_(dtype), values_(kLength) {
    std::mt19937 engine(seed);
    std::uniform_real_distribution<float> draw(-1, 1);
    for (float& value : values_) {
      value = draw(engine);
      if (!is_half(dtype)) continue;
      halves_.push_back(dtype == DType::F16 ? f32_to_f16(value) : f32_to_bf16(value));
      value = dtype == DType::F16 ? f16_to_f32(halves_.back()) : bf16_to_f32(halves_.back());
    }
  }

  /// The first `count` entries.
  [[nodiscard]] Tensor upload(std::int64_t count, const Device& device) const {
    const auto pool =
        is_half(dtype_) ? std::as_bytes(std::span(halves_)) : std::as_bytes(std::span(values_));
    const std::size_t size = static_cast<std::size_t>(count) * size_of(dtype_);
    std::vector<std::byte> bytes;
    bytes.reserve(size);
    while (bytes.size() < size) {
      bytes.insert(bytes.end(), pool.data(),
                   pool.data() + std::min(pool.size(), size - bytes.size()));
    }
    return from_bytes(bytes, {count}, dtype_, device);
  }

  [[nodiscard]] double at(std::int64_t index) const {
    return values_[static_cast<std::size_t>(index % kLength)];
  }

 private:
  static constexpr std::int64_t kLength = 262139;

  DType dtype_;
  std::vector<float> values_;
  std::vector<std::uint16_t> halves_;
};

/// A [rows, columns] matrix that is stored in `flat` from `first` on.
Tensor matrix(const Tensor& flat, std::int64_t first, std::int64_t rows, std::int64_t columns,
              bool transposed) {
  const Tensor entries = slice(flat, 0, first, first + (rows * columns));
  return transposed ? transpose(reshape(entries, {columns, rows}))
                    : reshape(entries, {rows, columns});
}

/// One product on the device, ready to be run again and again.
class ProductRun {
 public:
  ProductRun(const Product& product, const RandomPool& a, const RandomPool& b, const Device& device)
      : product_(product), a_(a), b_(b) {
    const std::int64_t spare = kRepeatShift * product.repeats();
    operands_ = {a.upload((product.m * product.k) + spare, device),
                 b.upload((product.k * product.n) + spare, device)};
    for (int i = 0; i < product.repeats(); ++i) {
      results_.emplace_back(zeros({product.m, product.n}, operands_[0].dtype(), device));
    }
    multiply_ = compile([product, results = results_](const Tensors& operands) {
      Tensor last;
      for (int i = 0; i < product.repeats(); ++i) {
        // Shifted operands do not look alike to the compiler. Only the last product, unshifted, is
        // checked.
        const std::int64_t first = kRepeatShift * (product.repeats() - 1 - i);
        const Tensor own =
            matmul(matrix(operands[0], first, product.m, product.k, product.a_transposed),
                   matrix(operands[1], first, product.k, product.n, product.b_transposed));
        // Each waits for the one before, as a peer's do; independent kernels would overlap.
        last = last.defined() ? own + slice(slice(last, 0, 0, 1), 1, 0, 1) * 0.0 : own;
        results[i].assign(last);
      }
      return Tensors{};
    });
  }

  void start() const { multiply_(operands_); }

  /// The largest error on a grid of entries that includes the corners, relative to √k / 3, which
  /// is the size of a typical entry.
  [[nodiscard]] double error() const {
    std::vector<std::int32_t> rows;
    rows.reserve(kCheckedRows);
    for (std::int64_t i = 0; i < kCheckedRows; ++i) {
      rows.push_back(static_cast<std::int32_t>(i * (product_.m - 1) / (kCheckedRows - 1)));
    }
    const Tensor result = results_.back().value();
    const std::vector<float> actual =
        take_rows(result, tensor(rows, {kCheckedRows}, result.device())).to_vector<float>();
    double worst = 0;
    for (std::int64_t i = 0; i < kCheckedRows; ++i) {
      for (std::int64_t j = 0; j < kCheckedColumns; ++j) {
        const std::int64_t column = j * (product_.n - 1) / (kCheckedColumns - 1);
        const double error = std::abs(actual[i * product_.n + column] - exact(rows[i], column));
        if (std::isnan(error)) return error;
        worst = std::max(worst, error);
      }
    }
    return worst / (std::sqrt(static_cast<double>(product_.k)) / 3);
  }

 private:
  [[nodiscard]] double exact(std::int64_t row, std::int64_t column) const {
    const Product& p = product_;
    double sum = 0;
    for (std::int64_t i = 0; i < p.k; ++i) {
      sum += a_.at(p.a_transposed ? i * p.m + row : row * p.k + i) *
             b_.at(p.b_transposed ? column * p.k + i : i * p.n + column);
    }
    return sum;
  }

  const Product& product_;
  const RandomPool& a_;
  const RandomPool& b_;
  Tensors operands_;
  std::vector<Variable> results_;
  Compiled multiply_;
};

struct Timed {
  Product product;
  Cost cost;  ///< Of all its repeats.
  double error;

  [[nodiscard]] double seconds() const { return cost.seconds / product.repeats(); }
  [[nodiscard]] double tflops() const { return product.flops() / seconds() / 1e12; }
};

Json report(const Session& session, const std::vector<Timed>& timings) {
  std::vector<Row> rows{{"product", "m", "n", "k", "layout", "time", "TFLOP/s", "error"}};
  Json shapes = Json::array();
  double flops = 0;
  double seconds = 0;
  double dispatches = 0;
  for (const Timed& timed : timings) {
    const Product& p = timed.product;
    const std::string layout = concat(p.a_transposed ? 'T' : 'N', p.b_transposed ? 'T' : 'N');
    rows.push_back({p.name, concat(p.m), concat(p.n), concat(p.k), layout,
                    duration_text(timed.seconds()), fixed(timed.tflops(), 3),
                    fixed(timed.error, 6)});
    shapes.push(Json::object({{"name", p.name},
                              {"m", p.m},
                              {"n", p.n},
                              {"k", p.k},
                              {"layout", layout},
                              {"per_step", p.per_step},
                              {"seconds", timed.seconds()},
                              {"tflops", timed.tflops()},
                              {"error", timed.error}}));
    flops += p.per_step * p.flops();
    seconds += p.per_step * timed.seconds();
    dispatches += p.per_step * timed.cost.dispatches / p.repeats();
  }
  const double tflops = flops / seconds / 1e12;
  rows.push_back({"a whole step", "", "", "", "", duration_text(seconds), fixed(tflops, 3)});
  session.print(table("lrrrlrrr", rows));
  return Json::object(
      {{"tflops", tflops}, {"seconds", seconds}, {"dispatches", dispatches}, {"shapes", shapes}});
}

}  // namespace

Json bench_matmul(Session& session, const ModelConfig& config, std::int64_t tokens,
                  const Durations& durations) {
  const Device& device = session.device();
  const DType dtype = operand_type(session.precision());
  // Rounding a result to f16 costs up to 2e-3, and bf16 has three digits fewer.
  const double tolerance = is_half(dtype) ? 4e-3 * (dtype == DType::BF16 ? 8 : 1) : 2e-4;
  const RandomPool a(dtype, 1);
  const RandomPool b(dtype, 2);
  const std::vector<Product> products = products_of(config, tokens);
  const auto count = static_cast<double>(products.size());

  // All are made ready first, since a GPU lowers its clocks during uploads and compilation.
  std::deque<ProductRun> runs;
  std::vector<Timed> timings;
  for (LiveLine line; const Product& product : products) {
    line.show("Checking", static_cast<double>(runs.size()) / count, product.name);
    const ProductRun& run = runs.emplace_back(product, a, b, device);
    run.start();
    const double error = run.error();
    if (!(error <= tolerance)) {
      fail(ErrorKind::Numeric, "the product \"", product.name, "\" is wrong on ", device.info().id,
           " by ", error, " of a typical entry; please report this, with `weft devices --json`");
    }
    timings.push_back({product, {}, error});
  }
  auto run = runs.begin();
  for (LiveLine line; Timed& timed : timings) {
    line.show("Timing", static_cast<double>(run - runs.begin()) / count, timed.product.name);
    // The first product warms the device up. The others need only make up for a short pause.
    const double warmup = run == runs.begin() ? durations.warmup : durations.warmup / (2 * count);
    timed.cost = measure(device, [&] { run->start(); }, {warmup, durations.timed / count});
    ++run;
  }
  if (session.start_profile()) {
    for (const ProductRun& each : runs) each.start();
  }
  return report(session, timings);
}

}  // namespace weft::cli
