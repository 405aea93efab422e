#include "gpu/linker.h"

#include <algorithm>
#include <cctype>
#include <unordered_set>

#include "base/file.h"
#include "base/thread_pool.h"
#include "gpu/kernels/lowering.h"
#include "gpu/paged_buffer.h"
#include "quant/codebook.h"

namespace weft::gpu {
namespace {

/// What a slow PCIe link carries in a tenth of a second.
constexpr double kHostBytesPerSubmission = 0x1p29;

const Launch& launch_of(const std::shared_ptr<const runtime::Kernel>& kernel) {
  return static_cast<const Step&>(*kernel).launch;
}

}  // namespace

void Pacer::run(const Recordings& recordings) {
  for (const auto& [recording, share] : recordings.parts) {
    if (driver_.stats().submissions == submission_ && gathered_ > 0 && gathered_ + share > 1) {
      driver_.submit();
    }
    if (const std::uint64_t now = driver_.stats().submissions; now != submission_) {
      submission_ = now;
      gathered_ = 0;
    }
    driver_.run(*recording);
    gathered_ += share;
  }
}

std::vector<double> Recordings::run_timed(Driver& driver) const {
  std::vector<double> seconds;
  for (const auto& part : parts) {
    const std::vector<double> own = driver.run_timed(*part.recording);
    seconds.insert(seconds.end(), own.begin(), own.end());
  }
  return seconds;
}

void Linker::compile(const runtime::Kernels& kernels) {
  std::vector<const Shader*> missing;
  std::unordered_set<std::string_view> seen;
  for (const auto& kernel : kernels) {
    const Shader& shader = launch_of(kernel).shader;
    if (!pipelines_.contains(shader.source) && seen.insert(shader.source).second) {
      missing.push_back(&shader);
      dump(shader);
    }
  }
  if (missing.empty()) return;

  // The longest take longest, so they start first.
  std::sort(missing.begin(), missing.end(),
            [](const Shader* a, const Shader* b) { return a->source.size() > b->source.size(); });
  const auto count = static_cast<int>(missing.size());
  std::vector<std::unique_ptr<Pipeline>> built(count);
  ThreadPool(std::min(count, available_cores())).parallel_for(count, [&](std::int64_t i) {
    built[i] = driver_.compile(*missing[i]);
  });
  for (int i = 0; i < count; ++i) pipelines_[missing[i]->source] = std::move(built[i]);
}

std::unique_ptr<Recordings> Linker::link(const runtime::Kernels& kernels,
                                         std::span<runtime::Buffer* const> buffers,
                                         const Capabilities& device) {
  compile(kernels);
  auto recordings = std::make_unique<Recordings>();
  std::vector<Dispatch> dispatches;
  double share = 0;
  const auto end_part = [&] {
    if (!dispatches.empty()) recordings->parts.push_back({driver_.record(dispatches), share});
    dispatches.clear();
    share = 0;
  };
  for (const auto& kernel : kernels) {
    const Launch& launch = launch_of(kernel);
    double own = static_cast<const Step&>(*kernel).work / device.submission_work;
    Dispatch dispatch{pipelines_.at(launch.shader.source).get(), {}, launch.grid};
    for (const auto& [slot, bytes] : launch.bindings) {
      const auto& buffer = slot == shader::kConstantsSlot
                               ? constants(device)
                               : static_cast<const PagedBuffer&>(*buffers[slot]);
      const BufferRange& range = dispatch.bindings.emplace_back(buffer.range(bytes));
      if (!buffer.is_on_host()) continue;
      // A product reads an operand again for each block of the other. One of a few experts reads
      // only their part, and does two operations with each of its weights.
      auto read = static_cast<double>(range.bytes);
      if (kernel->flops > 0)
        read = std::clamp(read, kernel->flops / 256, std::max(launch.bytes, kernel->flops));
      own += read / kHostBytesPerSubmission;
    }
    if (share + own > 1) end_part();
    dispatches.push_back(std::move(dispatch));
    share += own;
  }
  end_part();
  return recordings;
}

const PagedBuffer& Linker::constants(const Capabilities& device) {
  if (!constants_) {
    const std::span<const std::byte> bytes = std::as_bytes(quant::codebook_words());
    constants_.emplace(driver_, bytes.size(), shader::page_bytes(device)).write(bytes);
  }
  return *constants_;
}

void Linker::dump(const Shader& shader) const {
  if (dump_folder_.empty()) return;
  std::string name;
  for (const unsigned char letter : shader.name) {
    if (std::isalnum(letter) != 0) {
      name += static_cast<char>(letter);
    } else if (!name.ends_with('_')) {
      name += '_';
    }
  }
  const bool wgsl = driver_.capabilities().language == Language::Wgsl;
  create_folder(dump_folder_);
  write_file(
      Path(dump_folder_) / concat(name, "-", std::hash<std::string>()(shader.source) % 1000000,
                                  wgsl ? ".wgsl" : ".comp"),
      shader.source);
}

}  // namespace weft::gpu
