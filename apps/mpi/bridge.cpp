#include "bridge.h"

#include <mpi.h>

#include <algorithm>

namespace {

void all_reduce(float* values, std::size_t count) {
  constexpr std::size_t kMostValues = 1U << 28U;  // MPI counts in an int.
  for (std::size_t done = 0; done < count; done += kMostValues) {
    const auto part = static_cast<int>(std::min(count - done, kMostValues));
    MPI_Allreduce(MPI_IN_PLACE, values + done, part, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  }
}

}  // namespace

void weft_mpi_start(WeftMpi* mpi) {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &mpi->rank);
  MPI_Comm_size(MPI_COMM_WORLD, &mpi->ranks);

  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_rank(machine, &mpi->local_rank);
  MPI_Comm_size(machine, &mpi->local_ranks);
  MPI_Comm_free(&machine);

  mpi->all_reduce = all_reduce;
  mpi->finish = [] { MPI_Finalize(); };
  mpi->abort = [](int status) { MPI_Abort(MPI_COMM_WORLD, status); };
}
