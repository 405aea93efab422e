// The C++ half of the bridge. WebGPU's objects stay in apps/web/weft/worker/gpu.ts, which encodes a
// whole recording in one call.

#include "gpu/drivers/browser/device.h"

#include <cstdint>
#include <string>
#include <vector>

#include "base/fail.h"
#include "base/javascript.h"

namespace weft::gpu::browser {
namespace {

using javascript::call;
using javascript::wait_for;

/// As `Fault` in device.ts.
enum class Fault : std::uint8_t { None, Lost, OutOfMemory, Refused };

/// The number of an object in JavaScript, which is let go with this one.
class Handle {
 public:
  explicit Handle(double number) : number_(number) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { call("drop", number_); }

  [[nodiscard]] double number() const { return number_; }

 private:
  double number_;
};

template <class Interface>
struct Bridged : Interface, Handle {
  using Handle::Handle;
};

template <class Interface>
double number_of(const Interface& object) {
  return static_cast<const Bridged<Interface>&>(object).number();
}

struct BrowserPipeline final : Bridged<Pipeline> {
  using Bridged::Bridged;

  std::string name;
  mutable bool is_ready = false;
};

class BrowserDevice final : public NativeDevice {
 public:
  explicit BrowserDevice(bool baseline) : handle_(wait_for("openDevice", baseline)) {
    if (device() == 0) {
      fail(ErrorKind::Device, "The browser would not open its GPU; restart the browser.");
    }
  }

  std::unique_ptr<Buffer> allocate(std::uint64_t bytes, Memory memory) override {
    auto buffer = std::make_unique<Bridged<Buffer>>(
        wait_for("allocate", device(), bytes, memory == Memory::Download));
    check();
    if (buffer->number() == 0) fail_out_of_memory();
    return buffer;
  }

  /// Only begins, so that the browser compiles a program's shaders in parallel.
  std::unique_ptr<Pipeline> compile(const Shader& shader) override {
    const std::vector<std::uint8_t> writable(shader.writable.begin(), shader.writable.end());
    auto pipeline = std::make_unique<BrowserPipeline>(
        call("compile", device(), shader.name, shader.source, writable));
    pipeline->name = shader.name;
    return pipeline;
  }

  std::unique_ptr<Recording> record(std::span<const Dispatch> dispatches,
                                    const Buffer* /*timestamps*/) override {
    std::vector<double> numbers;
    const auto add = [&](auto... values) { (numbers.push_back(static_cast<double>(values)), ...); };
    for (const Dispatch& dispatch : dispatches) {
      finish_compiling(static_cast<const BrowserPipeline&>(*dispatch.pipeline));
      add(number_of(*dispatch.pipeline), dispatch.grid[0], dispatch.grid[1],
          dispatch.bindings.size());
      for (const BufferRange& range : dispatch.bindings) {
        add(number_of(*range.buffer), range.offset, range.bytes);
      }
    }
    return std::make_unique<Bridged<Recording>>(call("record", device(), numbers));
  }

  [[nodiscard]] double seconds_per_tick() const override { return 0; }

  void upload(const Buffer& to, std::uint64_t offset, std::span<const std::byte> bytes) override {
    call("upload", device(), number_of(to), offset, bytes, kMaxGatheredUpload);
  }

  void copy(const BufferRange& from, const Buffer& to, std::uint64_t offset) override {
    call("copy", device(), number_of(*from.buffer), from.offset, number_of(to), offset, from.bytes);
  }

  void run(const Recording& recording) override { call("run", device(), number_of(recording)); }

  void submit(std::uint64_t serial) override {
    check();
    call("submit", device(), serial);
  }

  std::uint64_t poll() override {
    check();
    return static_cast<std::uint64_t>(call("finished", device()));
  }

  void await(std::uint64_t serial) override {
    wait_for("finish", device(), serial);
    check();
  }

  void fetch(const Buffer& download, std::span<std::byte> bytes) override {
    wait_for("fetch", device(), number_of(download), bytes);
    check();
  }

  /// The browser keeps whatever unfinished work uses.
  void drain() noexcept override {}

  void lose() override { call("lose", device()); }

 private:
  [[nodiscard]] double device() const { return handle_.number(); }

  void finish_compiling(const BrowserPipeline& pipeline) const {
    if (pipeline.is_ready) return;
    pipeline.is_ready = wait_for("finishCompiling", pipeline.number()) != 0;
    check();
    if (pipeline.is_ready) return;
    fail_shader({.name = pipeline.name},
                javascript::call_for_bytes("compilerMessage", pipeline.number()));
  }

  void check() const {
    switch (static_cast<Fault>(static_cast<int>(call("fault", device())))) {
      case Fault::None: return;
      case Fault::Lost: fail_lost_device();
      case Fault::OutOfMemory: fail_out_of_memory();
      case Fault::Refused: break;
    }
    fail(ErrorKind::Device, "The browser refused a command; please report this: ",
         javascript::call_for_bytes("faultMessage", device()));
  }

  Handle handle_;
};

}  // namespace

std::unique_ptr<NativeDevice> open_device(const DriverOptions& options) {
  return std::make_unique<BrowserDevice>(options.baseline);
}

}  // namespace weft::gpu::browser
