#include "gpu/drivers/tally.h"

#include <utility>

#include "base/fail.h"

namespace weft::gpu {
namespace {

constexpr const char* kSource = R"(@group(0) @binding(0) var<storage, read_write> runs: u32;
@compute @workgroup_size(1)
fn main() { runs += 1u; }
)";

class CheckedReadback final : public Readback {
 public:
  CheckedReadback(std::unique_ptr<Readback> data, std::unique_ptr<Readback> counted,
                  std::uint32_t runs)
      : data_(std::move(data)), counted_(std::move(counted)), runs_(runs) {}

  void finish(std::span<std::byte> bytes) override {
    data_->finish(bytes);
    std::uint32_t count = 0;
    counted_->finish(std::as_writable_bytes(std::span(&count, 1)));
    if (count == runs_) return;
    fail(ErrorKind::Device,
         "The GPU skipped some of its work, as one does that has run out of memory; close other "
         "programs, or allow Weft less memory.");
  }

 private:
  std::unique_ptr<Readback> data_, counted_;
  std::uint32_t runs_;
};

}  // namespace

Tally::Tally(Driver& driver)
    : buffer_(driver.allocate(sizeof runs_)),
      pipeline_(driver.compile({.name = "tally", .source = kSource, .writable = {true}})) {}

std::unique_ptr<Readback> Tally::checked(std::unique_ptr<Readback> data,
                                         std::unique_ptr<Readback> counted) const {
  return std::make_unique<CheckedReadback>(std::move(data), std::move(counted), runs_);
}

}  // namespace weft::gpu
