#include "gpu/linker.h"

#include <algorithm>
#include <cctype>
#include <unordered_set>

#include "base/file.h"
#include "base/thread_pool.h"
#include "gpu/kernels/lowering.h"
#include "gpu/paged_buffer.h"

namespace weft::gpu {
namespace {

/// About a quarter of a second on an integrated GPU, counting a byte as sixteen operations.
constexpr double kWorkPerSubmission = 0x1p38;

const Launch& launch_of(const std::shared_ptr<const runtime::Kernel>& kernel) {
  return static_cast<const Step&>(*kernel).launch;
}

}  // namespace

void Recordings::run(Driver& driver) const {
  for (const auto& part : parts) {
    if (part != parts.front()) driver.submit();
    driver.run(*part);
  }
}

std::vector<double> Recordings::run_timed(Driver& driver) const {
  std::vector<double> seconds;
  for (const auto& part : parts) {
    const std::vector<double> own = driver.run_timed(*part);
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
                                         std::span<runtime::Buffer* const> buffers) {
  compile(kernels);
  auto recordings = std::make_unique<Recordings>();
  std::vector<Dispatch> dispatches;
  double work = 0;
  for (const auto& kernel : kernels) {
    const Launch& launch = launch_of(kernel);
    Dispatch dispatch{pipelines_.at(launch.shader.source).get(), {}, launch.grid};
    for (const auto& [slot, bytes] : launch.bindings) {
      dispatch.bindings.push_back(static_cast<const PagedBuffer&>(*buffers[slot]).range(bytes));
    }
    dispatches.push_back(std::move(dispatch));
    work += kernel->flops + (16 * kernel->bytes);
    if (work >= kWorkPerSubmission || &kernel == &kernels.back()) {
      recordings->parts.push_back(driver_.record(dispatches));
      dispatches.clear();
      work = 0;
    }
  }
  return recordings;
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
