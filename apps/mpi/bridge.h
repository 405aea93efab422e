#pragma once

// All that the program needs of MPI. The bridge is a library of its own, which the program opens
// only when a launcher has started several of it. So the program runs where there is no MPI, and a
// cluster can build the bridge alone with its own `mpicxx`.

#include <cstddef>

extern "C" {

struct WeftMpi {
  int rank;
  int ranks;
  int local_rank;  ///< Among the ranks of this machine.
  int local_ranks;
  /// Sums in place over all ranks. A failure ends the job.
  void (*all_reduce)(float* values, std::size_t count);
  /// Waits for all ranks, and leaves MPI.
  void (*finish)();
  /// Ends all ranks.
  void (*abort)(int status);
};

/// Starts MPI.
void weft_mpi_start(WeftMpi* mpi);
}
