#include "profile.h"

#include "base/fail.h"
#include "format.h"

namespace weft::cli {
namespace {

KernelProfile total_of(const std::vector<KernelProfile>& kernels) {
  KernelProfile total{.name = "total"};
  for (const KernelProfile& kernel : kernels) {
    total.calls += kernel.calls;
    total.seconds += kernel.seconds;
    total.flops += kernel.flops;
    total.bytes += kernel.bytes;
  }
  return total;
}

/// A kernel can be shorter than one tick of a GPU's clock.
double per_second(double amount, double seconds) { return seconds > 0 ? amount / seconds : 0; }

Row row_of(const KernelProfile& kernel, double total_seconds) {
  return {duration_text(kernel.seconds),
          fixed(100 * per_second(kernel.seconds, total_seconds), 1) + "%",
          grouped(static_cast<double>(kernel.calls)),
          bytes_text(static_cast<std::uint64_t>(kernel.bytes)),
          fixed(per_second(kernel.bytes, kernel.seconds) / 1e9, 1),
          fixed(per_second(kernel.flops, kernel.seconds) / 1e12, 3),
          kernel.name};
}

}  // namespace

std::string profile_table(const std::vector<KernelProfile>& kernels) {
  const KernelProfile total = total_of(kernels);
  std::vector<Row> rows{{"time", "share", "calls", "bytes", "GB/s", "TFLOP/s", "kernel"}};
  for (const KernelProfile& kernel : kernels) rows.push_back(row_of(kernel, total.seconds));
  rows.push_back(row_of(total, total.seconds));
  return table("rrrrrrl", rows);
}

Json profile_json(const std::vector<KernelProfile>& kernels) {
  const double total_seconds = total_of(kernels).seconds;
  Json rows = Json::array();
  for (const KernelProfile& kernel : kernels) {
    rows.push(Json::object({
        {"kernel", kernel.name},
        {"seconds", kernel.seconds},
        {"share", per_second(kernel.seconds, total_seconds)},
        {"calls", kernel.calls},
        {"bytes", kernel.bytes},
        {"flops", kernel.flops},
        {"gigabytes_per_second", per_second(kernel.bytes, kernel.seconds) / 1e9},
        {"tflops", per_second(kernel.flops, kernel.seconds) / 1e12},
    }));
  }
  return rows;
}

}  // namespace weft::cli
