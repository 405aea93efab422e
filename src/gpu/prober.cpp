#include "gpu/prober.h"

#include <algorithm>
#include <cmath>

#include "gpu/kernels/probe.h"
#include "gpu/sample_product.h"
#include "gpu/workbench.h"

namespace weft::gpu {
namespace {

/// The kernels of the first variant that has the method. There are none if no variant has it.
runtime::Kernels lower_by(Method method, const Task& task, const Capabilities& device,
                          compiler::Slots& slots) {
  Lowering lowering(device, std::nullopt, slots, [&](const Choice& choice) {
    const auto found = std::ranges::find(choice.variants, method, &Variant::method);
    return found == choice.variants.end() ? nullptr : &*found;
  });
  lower(lowering, task);
  return lowering.take_kernels();
}

}  // namespace

Prober::Prober(Driver& driver, Linker& linker, Capabilities claims, bool trusts_claims)
    : driver_(driver), linker_(linker), device_(std::move(claims)), trusts_claims_(trusts_claims) {}

std::vector<float> Prober::run(const std::string& name, const Shape& shape,
                               const std::function<void(Kernel&, const View&)>& kernel) {
  compiler::Slots slots;
  const View found = slots.add(DType::F32, shape);
  Lowering lowering(device_, std::nullopt, slots, {});
  lowering.add(name, 0, [&](Kernel& k) { kernel(k, found); });
  const runtime::Kernels kernels = lowering.take_kernels();
  const Workbench bench(driver_, linker_, device_, slots, kernels);
  Pacer(driver_).run(*bench.link(kernels));
  return bench.read(found);
}

void Prober::confirm_arithmetic() {
  if (knows_arithmetic_ || trusts_claims_) return;
  device_ =
      confirmed(device_, run("probe arithmetic", {kProbeRows, kProbeThreads}, probe_arithmetic));
  knows_arithmetic_ = true;
}

bool Prober::multiplies_rightly(Method method, DType operands) {
  compiler::Slots slots;
  std::vector<SampleProduct> samples;
  if (needs_leeway(method)) {
    samples.push_back(SampleProduct::quantised(slots));
  } else {
    // Between them, these read both operands by rows and by columns.
    for (const bool along_k : {true, false}) {
      samples.push_back(SampleProduct::of_halves(slots, operands, along_k));
    }
  }
  runtime::Kernels kernels;
  for (const SampleProduct& sample : samples) {
    const runtime::Kernels own = lower_by(method, sample.task(), device_, slots);
    if (own.empty()) return false;
    kernels.insert(kernels.end(), own.begin(), own.end());
  }
  try {
    linker_.compile(kernels);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::OutOfMemory) throw;
    return false;  // If the device is lost, the next call says so.
  }
  const Workbench bench(driver_, linker_, device_, slots, kernels);
  for (const SampleProduct& sample : samples) sample.write_operands(bench);
  Pacer(driver_).run(*bench.link(kernels));
  return std::ranges::all_of(samples, [&](const auto& sample) { return sample.is_right(bench); });
}

bool Prober::confirm(Method method, DType operands) {
  if (method == Method::Floats || trusts_claims_) return true;
  if (!offers(device_, method)) return false;
  const MatrixShape tiles = method == Method::Tiles
                                ? tiles_for(device_, operands)
                                : tile_shape(device_, method).value_or(MatrixShape{});
  if (confirmed_.contains({method, tiles.kind})) return true;
  if (multiplies_rightly(method, half_of(tiles))) {
    confirmed_.insert({method, tiles.kind});
    return true;
  }
  if (method == Method::Bytes) device_.byte_dots = false;
  if (method == Method::ShortSums) device_.f16 = false;
  if (uses_matrix_unit(method)) {
    std::erase_if(device_.matrix_shapes,
                  [&](const MatrixShape& shape) { return shape.kind == tiles.kind; });
  }
  return false;
}

std::optional<TileLayout> Prober::tile_layout(DType operands) {
  confirm_arithmetic();
  if (!tile_shape(device_) || !device_.has_open_tiles()) return std::nullopt;
  const MatrixShape shape = tiles_for(device_, operands);
  if (shape.n != shape.k) return std::nullopt;
  if (trusts_claims_) return assumed_layout(shape, device_.subgroup_size);
  if (!tile_layouts_.contains(shape.kind)) {
    if (!confirm(Method::Tiles, operands)) return tile_layout(operands);
    const auto kernel = [&](Kernel& k, const View& found) { probe_tiles(k, found, shape); };
    tile_layouts_[shape.kind] =
        read_probe(run("probe tiles", probe_shape(shape, device_.subgroup_size), kernel),
                   device_.subgroup_size, shape);
  }
  return tile_layouts_[shape.kind];
}

void Prober::measure_speed() {
  if (knows_speed_ || trusts_claims_) return;
  constexpr double kSubmissionSeconds = 0.1;
  compiler::Slots slots;
  const SampleProduct sample = SampleProduct::for_timing(slots);
  const runtime::Kernels kernels = lower_by(Method::Floats, sample.task(), device_, slots);
  const Workbench bench(driver_, linker_, device_, slots, kernels);
  const std::unique_ptr<Recordings> recordings = bench.link(kernels);
  const double seconds = bench.time(*recordings, bench.repeats_for(*recordings));
  // A power of two, so that the next process cuts its kernels alike and finds them compiled.
  device_.submission_work =
      std::exp2(std::round(std::log2(sample.flops() / seconds * kSubmissionSeconds)));
  knows_speed_ = true;
}

}  // namespace weft::gpu
