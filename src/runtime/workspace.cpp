#include "runtime/workspace.h"

namespace weft::runtime {

void Workspace::Cell::drop_if_outdated() {
  if (allocation && allocation->bytes != bytes()) allocation.reset();
}

void Workspace::claim(Sizes sizes) {
  if (cells_.size() < sizes.size()) cells_.resize(sizes.size());
  for (std::size_t rank = 0; rank < sizes.size(); ++rank) {
    cells_[rank].claims.insert(sizes[rank]);
    cells_[rank].drop_if_outdated();
  }
}

void Workspace::release(Sizes sizes) {
  for (std::size_t rank = 0; rank < sizes.size(); ++rank) {
    cells_[rank].claims.extract(sizes[rank]);
    cells_[rank].drop_if_outdated();
  }
}

std::uint64_t Workspace::missing_bytes(Sizes sizes) const {
  std::uint64_t missing = 0;
  for (std::size_t rank = 0; rank < sizes.size(); ++rank) {
    if (!covers(rank, sizes[rank])) {
      missing += sizes[rank];
    } else if (!cells_[rank].allocation) {
      missing += cells_[rank].bytes();
    }
  }
  return missing;
}

std::shared_ptr<Allocation> Workspace::buffer(std::size_t rank, std::uint64_t bytes) {
  if (!covers(rank, bytes)) return memory_.allocate_temporary(bytes);
  Cell& cell = cells_[rank];
  if (!cell.allocation) cell.allocation = memory_.allocate_temporary(cell.bytes());
  return cell.allocation;
}

}  // namespace weft::runtime
