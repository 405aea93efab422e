#pragma once

#include <memory>
#include <vector>

#include "cpu/kernels/kernels.h"
#include "runtime/backend.h"

namespace weft::cpu {

/// On the CPU every task is one kernel.
struct Kernel final : runtime::Kernel {
  compiler::Task task;
  Job (*bind)(const Binding&) = nullptr;
};

[[nodiscard]] bool has_kernel(const graph::Op& op, const std::vector<graph::Type>& inputs);

[[nodiscard]] std::shared_ptr<const Kernel> lower(const compiler::Task& task);

}  // namespace weft::cpu
