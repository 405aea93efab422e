#pragma once

#include <weft/optim.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "api/trace.h"

namespace weft::optim {

/// Sums a step's gradients and its loss over all processes.
///
/// The last backward pass of the step leaves its gradients in buckets, and the device sends each to
/// the host as soon as it is complete. The host reduces them while the device computes the rest.
class Exchange {
 public:
  /// `sums` has a Variable like each of `flats`, which hold the `parameters`, and then one for the
  /// loss. `differentiate` maps a micro-batch to what it adds to each.
  Exchange(const std::vector<Variable>& parameters, const std::vector<Variable>& flats,
           std::vector<Variable> sums, AllReduce all_reduce, api::Traces::Function differentiate);

  /// Adds the last micro-batch to the sums, and then those of all other processes.
  void finish_sums(const Tensors& batch);

 private:
  /// Neighbouring parts of one of the sums.
  struct Bucket {
    std::size_t sum = 0;
    std::int64_t first_part = 0;
    std::int64_t parts = 0;
    std::int64_t offset = 0;
    std::int64_t count = 0;
    /// The place of its earliest parameter in the model. The backward pass ends at place 0.
    std::size_t place = 0;
  };

  void add_buckets(std::size_t sum, const std::vector<std::size_t>& places);
  [[nodiscard]] Tensors fill_buckets(const Tensors& additions) const;

  std::vector<Variable> sums_;
  std::vector<std::vector<std::int64_t>> part_sizes_;  ///< Of each sum.
  std::vector<std::vector<float>> on_host_;            ///< The same.
  std::vector<Bucket> buckets_;                        ///< In the order of their reduction.
  AllReduce all_reduce_;
  api::Traces backward_;
};

}  // namespace weft::optim
