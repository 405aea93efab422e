#pragma once

#include <weft/train.h>

#include <string>

#include "../mpi/bridge.h"

namespace weft::cli {

/// The processes that `mpirun` or `srun` started together, or this one alone.
class Job {
 public:
  /// Starts MPI at the first call, if a launcher started several processes.
  [[nodiscard]] static const Job& join();
  /// Leaves MPI, if it was started. A `status` other than 0 ends all ranks, which would otherwise
  /// wait for this one for ever.
  static void leave(int status);

  [[nodiscard]] Ranks ranks() const;
  [[nodiscard]] bool has_others() const { return mpi_.ranks > 1; }
  [[nodiscard]] bool is_first() const { return mpi_.rank == 0; }
  /// A device of this rank's own, as far as the machine has enough, among those that `name` allows.
  [[nodiscard]] std::string own_device(const std::string& name) const;
  /// This rank's share of the machine's cores, unless the launcher has bound it to some.
  [[nodiscard]] int own_threads() const;

 private:
  Job();

  WeftMpi mpi_{.ranks = 1, .local_ranks = 1};
};

}  // namespace weft::cli
