#include "gpu/watched_device.h"

#include <map>
#include <mutex>

#include "api/open.h"
#include "gpu/drivers/drivers.h"

namespace weft::test {
namespace {

using Names = WatchedDevice::Names;
using Submissions = std::shared_ptr<std::vector<Names>>;

class WatchingDriver final : public gpu::Driver {
 public:
  WatchingDriver(std::unique_ptr<gpu::Driver> real, std::string broken, Submissions submissions)
      : real_(std::move(real)), broken_(std::move(broken)), submissions_(std::move(submissions)) {}

  [[nodiscard]] const DeviceInfo& info() const override { return real_->info(); }
  [[nodiscard]] const gpu::Capabilities& capabilities() const override {
    return real_->capabilities();
  }
  [[nodiscard]] DeviceStats stats() const override { return real_->stats(); }

  std::unique_ptr<gpu::Pipeline> compile(const gpu::Shader& shader) override {
    std::unique_ptr<gpu::Pipeline> pipeline = real_->compile(shader);
    const std::scoped_lock lock(mutex_);
    shaders_[pipeline.get()] = shader.name;
    return pipeline;
  }

  std::unique_ptr<gpu::Recording> record(std::span<const gpu::Dispatch> dispatches) override {
    std::vector<gpu::Dispatch> working;
    Names names;
    for (const gpu::Dispatch& dispatch : dispatches) {
      const std::string& name = names.emplace_back(shaders_.at(dispatch.pipeline));
      if (broken_.empty() || name.find(broken_) == std::string::npos) working.push_back(dispatch);
    }
    std::unique_ptr<gpu::Recording> recording = real_->record(working);
    recordings_[recording.get()] = names;
    return recording;
  }

  void run(const gpu::Recording& recording) override {
    real_->run(recording);
    submissions_->resize(stats().submissions + 1);
    std::ranges::copy(recordings_.at(&recording), std::back_inserter(submissions_->back()));
  }

  std::unique_ptr<gpu::Buffer> allocate(std::uint64_t bytes) override {
    return real_->allocate(bytes);
  }
  std::unique_ptr<gpu::Buffer> allocate_on_host(std::uint64_t bytes) override {
    return real_->allocate_on_host(bytes);
  }
  void write(const gpu::Buffer& buffer, std::uint64_t offset,
             std::span<const std::byte> bytes) override {
    real_->write(buffer, offset, bytes);
  }
  void copy(const gpu::BufferRange& from, const gpu::Buffer& to, std::uint64_t offset) override {
    real_->copy(from, to, offset);
  }
  std::unique_ptr<gpu::Readback> read(const gpu::BufferRange& range) override {
    return real_->read(range);
  }
  std::vector<double> run_timed(const gpu::Recording& recording) override {
    return real_->run_timed(recording);
  }
  void submit() override { real_->submit(); }
  void wait() override { real_->wait(); }

 private:
  std::unique_ptr<gpu::Driver> real_;
  std::string broken_;
  Submissions submissions_;
  std::mutex mutex_;
  std::map<const gpu::Pipeline*, std::string> shaders_;
  std::map<const gpu::Recording*, Names> recordings_;
};

Device open(const std::string& name, const WatchOptions& options, const Submissions& submissions) {
  auto driver = std::make_unique<WatchingDriver>(gpu::open_driver(name, {.cache_folder = ""}),
                                                 options.broken, submissions);
  gpu::BackendOptions backend{.capabilities = driver->capabilities()};
  options.edit_backend(backend);
  return api::make_device(gpu::make_backend(std::move(driver), backend), {.poison = true});
}

}  // namespace

WatchedDevice::WatchedDevice(const std::string& driver, const WatchOptions& options)
    : device_(open(driver, options, submissions_)) {}

std::vector<Names> WatchedDevice::take_submissions(const std::string& part) {
  std::vector<Names> found = std::exchange(*submissions_, {});
  for (Names& names : found) {
    std::erase_if(names,
                  [&](const std::string& name) { return name.find(part) == std::string::npos; });
  }
  std::erase(found, Names{});
  return found;
}

}  // namespace weft::test
