#include "job.h"

#include <algorithm>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "base/environment.h"
#include "base/fail.h"
#include "base/platform/library.h"
#include "base/thread_pool.h"

namespace weft::cli {
namespace {

const Job* joined = nullptr;

/// Open MPI and MPICH each tell the number of processes in a variable of their own. Slurm's is also
/// inherited by shells and scripts, so it counts only beside PMIx, and outside `srun --pty`.
bool was_launched_with_others() {
  std::string count = first_variable({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"});
  if (count.empty() && !first_variable({"PMIX_RANK"}).empty() &&
      first_variable({"SLURM_PTY_PORT"}).empty()) {
    count = first_variable({"SLURM_STEP_NUM_TASKS"});
  }
  return !count.empty() && count != "1";
}

std::string bridge_path() {
  const std::string named = path_variable({"WEFT_MPI_BRIDGE"});
  // The program's run path has its lib folder, and on Windows the bridge lies beside it.
  return named.empty() ? platform::library_file("weft_mpi") : named;
}

}  // namespace

Job::Job() {
  if (!was_launched_with_others()) return;
  // MPI's own plug-ins look its symbols up globally.
  const platform::Symbol start =
      platform::load_symbol(bridge_path(), "weft_mpi_start", platform::Visibility::LaterLibraries);
  if (!start.address) {
    fail(ErrorKind::Unsupported, "Training in several processes needs Weft's MPI bridge (",
         start.failure,
         "); build Weft where MPI is installed, or name the bridge in WEFT_MPI_BRIDGE.");
  }
  reinterpret_cast<decltype(&weft_mpi_start)>(start.address)(&mpi_);
  if (!has_others()) {
    fail(ErrorKind::Unsupported, "The launcher started several processes, but MPI sees only one; ",
         "use the mpirun of the MPI that the bridge was built with, or srun --mpi=pmix.");
  }
}

const Job& Job::join() {
  static const Job job;
  joined = &job;
  return job;
}

void Job::leave(int status) {
  if (!joined || !joined->has_others()) return;
  if (status != 0) joined->mpi_.abort(status);
  std::exchange(joined, nullptr)->mpi_.finish();
}

Ranks Job::ranks() const {
  if (!has_others()) return {};
  return {.index = mpi_.rank,
          .count = mpi_.ranks,
          .all_reduce = [sum = mpi_.all_reduce](std::span<float> values) {
            sum(values.data(), values.size());
          }};
}

std::string Job::own_device(const std::string& name) const {
  if (name == "cpu" || name.find(':') != std::string::npos) return name;
  // The list has the faster driver first, and within it the faster kind.
  std::vector<DeviceInfo> gpus = Device::list();
  std::erase_if(gpus, [&](const DeviceInfo& info) {
    if (name != "auto") return info.driver != name;
    return info.kind == DeviceKind::Cpu || info.kind == DeviceKind::SoftwareGpu;
  });
  if (gpus.empty()) return name;
  std::vector<std::string> ids;
  std::set<std::string> addresses;
  for (const DeviceInfo& info : gpus) {
    if (info.driver != gpus.front().driver || info.kind != gpus.front().kind) continue;
    // Two Vulkan drivers may offer the same card, as RADV and AMDVLK do.
    if (info.pci_address.empty() || addresses.insert(info.pci_address).second)
      ids.push_back(info.id);
  }
  return ids[mpi_.local_rank % ids.size()];
}

int Job::own_threads() const {
  const auto cores = static_cast<int>(std::thread::hardware_concurrency());
  return std::clamp(cores / mpi_.local_ranks, 1, available_cores());
}

}  // namespace weft::cli
