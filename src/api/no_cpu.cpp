// Takes the place of the CPU backend in a browser, where it would have one thread. Graphs can be
// built on it, which is how a model lists its parameters, but not computed.

#include <limits>

#include "base/fail.h"
#include "cpu/backend.h"

namespace weft::cpu {
namespace {

using runtime::Buffer;

[[noreturn]] void refuse() {
  fail(ErrorKind::Device, "This build cannot compute on the CPU; use the device \"browser\".");
}

class NoCpu final : public runtime::Backend {
 public:
  [[nodiscard]] bool has_kernel(const graph::Op& /*op*/,
                                const std::vector<graph::Type>& /*inputs*/) const override {
    refuse();
  }
  [[nodiscard]] bool takes_epilogue(const graph::Op& /*op*/) const override { refuse(); }
  [[nodiscard]] bool takes_norm(const graph::Type& /*a*/, const graph::Type& /*b*/) const override {
    refuse();
  }
  [[nodiscard]] bool takes_prologue(const graph::Type& /*a*/,
                                    const graph::Type& /*b*/) const override {
    refuse();
  }
  [[nodiscard]] int max_bindings() const override { return std::numeric_limits<int>::max(); }
  [[nodiscard]] std::uint64_t binding_bytes() const override {
    return std::numeric_limits<std::uint64_t>::max();
  }

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }
  [[nodiscard]] std::uint64_t memory_bytes() const override { return 0; }
  [[nodiscard]] bool supports(DType /*dtype*/) const override { return true; }
  [[nodiscard]] Precision fastest_precision() const override { return Precision::F32; }
  [[nodiscard]] DeviceStats stats() const override { return {}; }

  [[nodiscard]] std::unique_ptr<Buffer> allocate(std::uint64_t /*bytes*/) override {
    return std::make_unique<Buffer>();
  }
  void write(Buffer& /*buffer*/, std::span<const std::byte> /*bytes*/) override {}
  void copy(const Buffer& /*from*/, Buffer& /*to*/, std::uint64_t /*bytes*/) override {}
  [[nodiscard]] std::unique_ptr<runtime::Download> download(const Buffer& /*buffer*/,
                                                            std::uint64_t /*bytes*/) override {
    refuse();
  }

  [[nodiscard]] runtime::Kernels lower(const compiler::Task& /*task*/,
                                       compiler::Slots& /*slots*/) override {
    refuse();
  }
  [[nodiscard]] std::unique_ptr<runtime::Executable> bind(
      const runtime::Kernels& /*kernels*/, std::span<Buffer* const> /*buffers*/) override {
    refuse();
  }
  void run(const runtime::Executable& /*executable*/) override { refuse(); }
  [[nodiscard]] std::vector<double> run_timed(const runtime::Executable& /*executable*/) override {
    refuse();
  }
  void submit() override {}
  void wait() override {}

 private:
  DeviceInfo info_ = describe_cpu();
};

}  // namespace

std::unique_ptr<runtime::Backend> make_backend(int /*threads*/) {
  return std::make_unique<NoCpu>();
}

DeviceInfo describe_cpu() { return {.id = "cpu", .name = "none in this build", .driver = "cpu"}; }

}  // namespace weft::cpu
