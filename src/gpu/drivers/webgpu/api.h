#pragma once

#include <webgpu.h>
#include <wgpu.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace weft::gpu::webgpu {

template <class Handle, void (*Release)(Handle)>
struct Releaser {
  void operator()(Handle handle) const { Release(handle); }
};

template <class Handle, void (*Release)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<Handle, Release>>;

[[nodiscard]] inline WGPUStringView view(std::string_view text) {
  return {text.data(), text.size()};
}
[[nodiscard]] std::string text(WGPUStringView view);

/// A WebGPU device, and its errors.
///
/// wgpu-native reports an error during the call that causes it, on the calling thread. Error scopes
/// are shared by all threads, so each thread's errors are kept apart here instead.
class Context {
 public:
  /// Null `limits` ask for WebGPU's defaults.
  Context(WGPUAdapter adapter, const std::vector<WGPUFeatureName>& features,
          const WGPULimits* limits);
  /// A guest on the device of another program, whose callbacks get the errors that no scope
  /// catches.
  explicit Context(WGPUDevice host);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  /// Must live around a guest's calls, so that their errors come here. It has error scopes open,
  /// and so lets in one thread at a time. For any other device it does nothing.
  class Watch {
   public:
    explicit Watch(const Context& context);
    ~Watch();
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

   private:
    const Context& context_;
  };

  [[nodiscard]] WGPUDevice device() const { return device_; }
  [[nodiscard]] bool is_lost() const { return lost_; }

  /// Throws if the device is lost or out of memory. Otherwise returns why this thread's calls since
  /// the last check were refused, or nothing.
  [[nodiscard]] std::string take_refusal() const;
  /// Throws on a refusal too.
  void check() const;

 private:
  void push_scopes() const;
  void pop_scopes() const;

  WGPUDevice device_ = nullptr;
  bool is_guest_ = false;
  mutable std::atomic<bool> lost_ = false;
  mutable std::recursive_mutex watching_;
};

}  // namespace weft::gpu::webgpu
