#include "gpu/shader/kernel.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "gpu/shader/printer.h"

namespace weft::gpu::shader {
namespace {

thread_local Kernel* current_kernel = nullptr;

/// Vulkan checks neither limit, and what lies beyond them is undefined.
void require_fit(const Module& module, const Capabilities& device) {
  int shared = 0;
  for (const Memory& memory : module.memories) {
    const auto lanes = static_cast<int>(std::bit_ceil<unsigned>(memory.type.lanes));
    shared += memory.count * lanes * memory.type.element_bytes();
  }
  if (module.threads <= device.threads && shared <= device.shared_bytes) return;
  fail(ErrorKind::Unsupported, "The kernel ", module.name, " needs ", module.threads,
       " threads and ", shared, " bytes of shared memory, but this GPU offers ", device.threads,
       " and ", device.shared_bytes, "; use another device.");
}

}  // namespace

Extent Kernel::Survey::extent(const Use& use, Rows rows) const {
  const std::int64_t count = use.view.count();
  if (use.reach != Reach::OwnRows) return extent_of(use.view, 0, count);
  return extent_of(use.view, rows.begin * (count / total), rows.end * (count / total));
}

std::vector<Binding> Kernel::Survey::bindings(Rows rows, std::uint64_t page) const {
  std::vector<Binding> result;
  for (const Use& use : uses) {
    if (!accesses.at(use.view.slot).any()) continue;
    // A binding starts where its operand does, so equal layers of a model get equal shaders.
    const auto [begin, end] = extent(use, rows);
    for (std::uint64_t at = begin / kBindingAlignment * kBindingAlignment; at < end;) {
      const Extent bytes{at, std::min(round_up(end, kBindingAlignment), round_up(at + 1, page))};
      const auto same_page = std::find_if(result.begin(), result.end(), [&](const Binding& other) {
        return other.slot == use.view.slot && other.bytes.begin / page == at / page;
      });
      if (same_page == result.end()) {
        result.push_back({use.view.slot, bytes});
      } else {
        same_page->bytes = {std::min(same_page->bytes.begin, bytes.begin),
                            std::max(same_page->bytes.end, bytes.end)};
      }
      at = bytes.end;
    }
  }
  return result;
}

Rows Kernel::Survey::longest_part(std::int64_t begin, const Capabilities& device) const {
  const auto part = [&](std::int64_t granules) {
    return Rows{begin, std::min(begin + (granules * granule), total)};
  };
  std::int64_t fits = 0;
  std::int64_t too_many = ceil_div(total - begin, granule) + 1;
  for (std::int64_t granules = too_many - 1; granules > fits; granules = (fits + too_many) / 2) {
    const auto needed = static_cast<int>(bindings(part(granules), page_bytes(device)).size());
    // A part's share of the workgroups may round up by one.
    const std::int64_t most_groups =
        std::min(groups, ceil_div(groups * granules, ceil_div(total, granule)) + 1);
    const bool grid_fits =
        ceil_div<std::int64_t>(most_groups, device.grid_extent) <= device.grid_extent;
    (needed <= device.bindings && (grid_fits || granules == 1) ? fits : too_many) = granules;
  }
  return part(fits);
}

std::vector<Launch> Kernel::build(const std::string& name, const Function& function,
                                  const Capabilities& device, int pieces) {
  Survey survey;
  {
    Kernel surveyor(device, survey, std::nullopt);
    function(surveyor);
  }
  std::vector<Launch> launches;
  for (std::int64_t begin = 0; begin < survey.total;) {
    const Rows part = survey.longest_part(begin, device);
    if (part.count() == 0) {
      fail(ErrorKind::Unsupported, "The operands of ", name, " need more than the ",
           device.bindings, " bindings of ", bytes_text(page_bytes(device)),
           " that this GPU offers; use a smaller batch or model.");
    }
    for (int piece = 0; piece < pieces; ++piece) {
      Kernel kernel(device, survey, part);
      kernel.piece_ = piece;
      kernel.pieces_ = pieces;
      function(kernel);
      launches.push_back(kernel.finish(name));
      if (piece + 1 == kernel.pieces_) break;
    }
    begin = part.end;
  }
  return launches;
}

Kernel::Kernel(const Capabilities& device, Survey& survey, std::optional<Rows> part)
    : builder_(device), survey_(survey), part_(part) {
  current_kernel = this;
  if (!part) return;
  launch_.share = static_cast<double>(part->count()) / static_cast<double>(survey.total);
  launch_.bindings = survey.bindings(*part, page_bytes(device));
  for (const Binding& binding : launch_.bindings) {
    const Use& first = *std::find_if(survey.uses.begin(), survey.uses.end(),
                                     [&](const Use& use) { return use.view.slot == binding.slot; });
    const Memory memory =
        Array::declare(first.name, first.view.dtype, survey.accesses.at(binding.slot));
    builder_.add_memory(memory);
    launch_.shader.writable.push_back(memory.space != Memory::Space::ReadOnly);
  }
}

Kernel::~Kernel() { current_kernel = nullptr; }

Operand Kernel::constants(std::int64_t begin, std::int64_t end) {
  return current_kernel->operand(
      "constants", compiler::View::dense(kConstantsSlot, DType::U32, {end}).sliced(0, begin, end),
      Reach::Sparse);
}

Rows Kernel::rows(std::int64_t total, std::int64_t granule) {
  survey_.total = total;
  survey_.granule = granule;
  return part_.value_or(Rows{0, total});
}

U32 Kernel::launch(std::int64_t all_groups, int threads) {
  builder_.module().threads = threads;
  if (!part_) survey_.groups = all_groups;
  pieces_ = static_cast<int>(std::min<std::int64_t>(pieces_, all_groups));
  const std::int64_t first = all_groups * piece_ / pieces_;
  const std::int64_t groups = (all_groups * (piece_ + 1) / pieces_) - first;
  const std::int64_t height = ceil_div<std::int64_t>(groups, device().grid_extent);
  const std::int64_t width = ceil_div(groups, height);
  if (part_ && height > device().grid_extent) {
    fail(ErrorKind::Unsupported, "A kernel needs ", groups,
         " workgroups, more than this GPU's grid holds; use smaller tensors.");
  }
  launch_.grid = {static_cast<std::uint32_t>(width), static_cast<std::uint32_t>(height)};

  const auto along = [](int axis) { return U32(emit(Code::Group, {}, {}, axis)); };
  const U32 group = assume_below(along(1), height) * width + assume_below(along(0), width);
  if (width * height > groups) when(group >= groups, [] { emit(Code::Return, {}); });
  return (assume_below(group, groups) + first).named("group");
}

Operand Kernel::operand(const std::string& name, const compiler::View& view, Reach reach) {
  const Use use{name, view, reach};
  std::vector<Array::Page> pages;
  if (part_) {
    const Extent touched = survey_.extent(use, *part_);
    for (int i = 0; i < static_cast<int>(launch_.bindings.size()); ++i) {
      const auto& [slot, bytes] = launch_.bindings[i];
      if (slot == view.slot && bytes.begin < touched.end && touched.begin < bytes.end) {
        pages.push_back({i, bytes});
      }
    }
    if (reach != Reach::Sparse && !pages.empty()) {
      const auto all = static_cast<double>(view.count() * size_of(view.dtype));
      launch_.bytes += std::min(static_cast<double>(touched.end - touched.begin), all);
    }
  } else {
    const std::uint64_t end = extent_of(view, 0, view.count()).end / size_of(view.dtype);
    if (std::max<std::uint64_t>(end, view.count()) > Known::kWordMax) {
      fail(ErrorKind::Unsupported, "A GPU tensor has at most 2^32 elements, and ", view.shape,
           " reaches further; split it.");
    }
    survey_.uses.push_back(use);
  }
  return {Array(view.dtype, survey_.accesses[view.slot], std::move(pages)), view};
}

Launch Kernel::finish(const std::string& name) {
  Module& module = builder_.module();
  module.name = name;
  require_fit(module, device());
  launch_.share /= pieces_;
  launch_.bytes /= pieces_;
  launch_.shader.name = name;
  launch_.shader.uses_subgroups = module.uses_subgroups();
  launch_.shader.source =
      device().language == Language::Wgsl ? print_wgsl(module, device()) : print_glsl(module);
  return std::move(launch_);
}

}  // namespace weft::gpu::shader
