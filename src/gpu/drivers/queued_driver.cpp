#include "gpu/drivers/queued_driver.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include "base/fail.h"

namespace weft::gpu {
namespace {

/// The most that one upload or download moves.
constexpr std::uint64_t kChunkBytes = kMaxGatheredUpload / 2;
constexpr std::uint64_t kWordBytes = 4;

// Callers get handles. The native object behind one lives on while a submission holds it.

struct BufferHandle final : Buffer {
  BufferHandle(std::shared_ptr<Buffer> native, std::uint64_t bytes)
      : native(std::move(native)), bytes(bytes) {}
  [[nodiscard]] WGPUBufferImpl* webgpu_handle() const override { return native->webgpu_handle(); }

  std::shared_ptr<Buffer> native;
  std::uint64_t bytes;
};

struct PipelineHandle final : Pipeline {
  [[nodiscard]] std::map<std::string, std::uint64_t> statistics() const override {
    return native->statistics();
  }

  std::shared_ptr<Pipeline> native;
  std::string name;
  std::size_t bindings = 0;
};

struct RecordingHandle final : Recording {
  std::shared_ptr<Recording> native;
  std::vector<Dispatch> dispatches;  ///< Over native objects.
  /// Weak, so that dropping a buffer frees its memory even if a recording is left over.
  std::set<std::weak_ptr<const void>, std::owner_less<>> uses;
};

/// The native buffer of a range, which must be whole words within it.
const std::shared_ptr<Buffer>& checked_buffer(const BufferRange& range) {
  require(range.buffer != nullptr, "A GPU buffer range has no buffer.");
  const auto& handle = static_cast<const BufferHandle&>(*range.buffer);
  require(range.offset % kWordBytes == 0 && range.bytes % kWordBytes == 0, "A range of ",
          range.bytes, " bytes at offset ", range.offset,
          " of a GPU buffer must have both as multiples of four.");
  require(range.offset <= handle.bytes && range.bytes <= handle.bytes - range.offset, "A range of ",
          range.bytes, " bytes at offset ", range.offset, " lies outside its GPU buffer of ",
          handle.bytes, " bytes.");
  return handle.native;
}

void append_checked(RecordingHandle& recording, const Dispatch& dispatch,
                    const Capabilities& capabilities) {
  const auto& pipeline = static_cast<const PipelineHandle&>(*dispatch.pipeline);
  require(dispatch.bindings.size() == pipeline.bindings, "The shader \"", pipeline.name,
          "\" takes ", pipeline.bindings, " bindings, but was given ", dispatch.bindings.size(),
          ".");
  require(std::max(dispatch.grid[0], dispatch.grid[1]) <= capabilities.grid_extent,
          "The grid of \"", pipeline.name, "\" is ", dispatch.grid[0], " by ", dispatch.grid[1],
          ", but the device allows ", capabilities.grid_extent, " along an axis.");

  Dispatch native{pipeline.native.get(), {}, dispatch.grid};
  recording.uses.emplace(pipeline.native);
  for (const BufferRange& range : dispatch.bindings) {
    const auto& buffer = checked_buffer(range);
    require(range.offset % kBindingAlignment == 0, "A binding of \"", pipeline.name,
            "\" starts at ", range.offset, ", which is no multiple of ", kBindingAlignment, ".");
    require(range.bytes > 0 && range.bytes <= capabilities.binding_bytes, "A binding of \"",
            pipeline.name, "\" has ", range.bytes, " bytes, but the device takes from 4 to ",
            capabilities.binding_bytes, ".");
    require(std::ranges::count(dispatch.bindings, range.buffer, &BufferRange::buffer) == 1,
            "A dispatch of \"", pipeline.name, "\" binds one buffer twice.");
    native.bindings.push_back({buffer.get(), range.offset, range.bytes});
    recording.uses.emplace(buffer);
  }
  recording.dispatches.push_back(std::move(native));
}

void hold_uses(const RecordingHandle& recording, Submissions& submissions) {
  for (const auto& use : recording.uses) {
    auto object = use.lock();
    require(object != nullptr,
            "A recording cannot run once a buffer or pipeline of it is dropped.");
    submissions.hold(std::move(object));
  }
}

}  // namespace

/// Each chunk is let go as soon as it is read, so the host never holds a large range twice.
class QueuedDriver::ChunkedReadback final : public Readback {
 public:
  explicit ChunkedReadback(QueuedDriver& driver) : driver_(&driver) {}

  ~ChunkedReadback() override {
    while (!chunks_.empty()) release_first_chunk();
  }

  void gather(const std::shared_ptr<Buffer>& source, std::uint64_t offset, std::uint64_t bytes) {
    Download download = driver_->downloads_.take(bytes);
    if (!download.buffer) {
      download.buffer = driver_->allocate_native(download.capacity, Memory::Download);
    }
    driver_->submissions_.reserve_pass();
    driver_->submissions_.hold(source);
    driver_->submissions_.hold(download.buffer);
    driver_->device_->copy({source.get(), offset, bytes}, *download.buffer, 0);
    chunks_.push_back(std::move(download));
    unread_bytes_ += bytes;
    serial_ = driver_->submissions_.count() + 1;
  }

  void finish(std::span<std::byte> bytes) override {
    require(bytes.size() == unread_bytes_, "A readback with ", unread_bytes_,
            " unread bytes cannot fill ", bytes.size(), ".");
    driver_->submissions_.await(serial_);
    driver_->device_->throw_findings();
    while (!bytes.empty()) {
      const auto part = bytes.first(std::min<std::uint64_t>(bytes.size(), kChunkBytes));
      driver_->device_->fetch(*chunks_.front().buffer, part);
      release_first_chunk();
      unread_bytes_ -= part.size();
      bytes = bytes.subspan(part.size());
    }
  }

 private:
  void release_first_chunk() {
    driver_->downloads_.give_back(std::move(chunks_.front()));
    chunks_.pop_front();
  }

  QueuedDriver* driver_;
  std::deque<Download> chunks_;
  std::uint64_t unread_bytes_ = 0;
  std::uint64_t serial_ = 0;
};

QueuedDriver::QueuedDriver(DeviceInfo info, Capabilities capabilities,
                           std::unique_ptr<NativeDevice> device, bool drops_work_silently)
    : info_(std::move(info)),
      capabilities_(std::move(capabilities)),
      device_(device.release()),
      submissions_(*device_) {
  if (drops_work_silently) tally_.emplace(*this);
}

void QueuedDriver::Closer::operator()(NativeDevice* device) const {
  const std::scoped_lock lock(opening_mutex());
  delete device;
}

DeviceStats QueuedDriver::stats() const {
  return {.objects = objects_, .submissions = submissions_.count()};
}

std::shared_ptr<Buffer> QueuedDriver::allocate_native(std::uint64_t bytes, Memory memory) {
  submissions_.collect();
  // Unfinished work may be all that holds some dropped buffers, so a second try follows a wait.
  for (int attempt = 0; attempt < 2; ++attempt) {
    try {
      std::shared_ptr<Buffer> buffer = device_->allocate(bytes, memory);
      ++objects_;
      return buffer;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::OutOfMemory) throw;
    }
    wait();
  }
  fail(ErrorKind::OutOfMemory, info_.name, " has no room for another ", bytes_text(bytes),
       "; use a smaller batch or model, or close other programs that use the GPU.");
}

std::unique_ptr<Buffer> QueuedDriver::allocate(std::uint64_t bytes) {
  return allocate_in(Memory::Device, bytes);
}

std::unique_ptr<Buffer> QueuedDriver::allocate_on_host(std::uint64_t bytes) {
  return allocate_in(Memory::Host, bytes);
}

std::unique_ptr<Buffer> QueuedDriver::borrow(WGPUBufferImpl* buffer, std::uint64_t bytes) {
  return std::make_unique<BufferHandle>(device_->borrow(buffer, bytes), bytes);
}

std::unique_ptr<Buffer> QueuedDriver::allocate_in(Memory memory, std::uint64_t bytes) {
  require(bytes % kWordBytes == 0, "The size of a GPU buffer must be a multiple of four, not ",
          bytes, ".");
  if (bytes > capabilities_.buffer_bytes) {
    fail(ErrorKind::OutOfMemory, "A buffer of ", bytes_text(bytes), " is needed, but ", info_.name,
         " allows ", bytes_text(capabilities_.buffer_bytes), "; use a smaller batch or model.");
  }
  return std::make_unique<BufferHandle>(allocate_native(std::max(bytes, kWordBytes), memory),
                                        bytes);
}

std::unique_ptr<Pipeline> QueuedDriver::compile(const Shader& shader) {
  require(std::cmp_less_equal(shader.writable.size(), capabilities_.bindings), "The shader \"",
          shader.name, "\" has ", shader.writable.size(), " bindings, but the device allows ",
          capabilities_.bindings, ".");
  require(!shader.uses_subgroups || capabilities_.subgroup_size > 0, "The shader \"", shader.name,
          "\" uses subgroups, which the device does not offer.");
  auto pipeline = std::make_unique<PipelineHandle>();
  pipeline->native = device_->compile(shader);
  pipeline->name = shader.name;
  pipeline->bindings = shader.writable.size();
  ++objects_;
  return pipeline;
}

std::unique_ptr<Recording> QueuedDriver::record(std::span<const Dispatch> dispatches) {
  auto recording = std::make_unique<RecordingHandle>();
  for (const Dispatch& dispatch : dispatches) append_checked(*recording, dispatch, capabilities_);
  if (!dispatches.empty()) {
    if (tally_) append_checked(*recording, tally_->dispatch(), capabilities_);
    recording->native = device_->record(recording->dispatches, nullptr);
    recording->dispatches.resize(dispatches.size());  // Timed runs are not counted.
  }
  ++objects_;
  return recording;
}

void QueuedDriver::write(const Buffer& buffer, std::uint64_t offset,
                         std::span<const std::byte> bytes) {
  const auto& target = checked_buffer({&buffer, offset, bytes.size()});
  for (std::uint64_t done = 0; done < bytes.size(); done += kChunkBytes) {
    const auto chunk = bytes.subspan(done, std::min(kChunkBytes, bytes.size() - done));
    submissions_.reserve_pass();
    submissions_.reserve_upload(chunk.size());
    submissions_.hold(target);
    device_->upload(*target, offset + done, chunk);
  }
}

void QueuedDriver::copy(const BufferRange& from, const Buffer& to, std::uint64_t offset) {
  const auto& source = checked_buffer(from);
  const auto& target = checked_buffer({&to, offset, from.bytes});
  if (from.bytes == 0) return;
  if (source == target) {  // WebGPU forbids that, and Vulkan does where the ranges overlap.
    const auto between = allocate(from.bytes);
    copy(from, *between, 0);
    copy({between.get(), 0, from.bytes}, to, offset);
    return;
  }
  submissions_.reserve_pass();
  submissions_.hold(source);
  submissions_.hold(target);
  device_->copy({source.get(), from.offset, from.bytes}, *target, offset);
}

std::unique_ptr<Readback> QueuedDriver::read(const BufferRange& range) {
  std::unique_ptr<Readback> data = read_unchecked(range);
  if (!tally_) return data;
  return tally_->checked(std::move(data), read_unchecked(tally_->counter()));
}

std::unique_ptr<Readback> QueuedDriver::read_unchecked(const BufferRange& range) {
  const auto& source = checked_buffer(range);
  auto readback = std::make_unique<ChunkedReadback>(*this);
  for (std::uint64_t done = 0; done < range.bytes; done += kChunkBytes) {
    readback->gather(source, range.offset + done, std::min(kChunkBytes, range.bytes - done));
  }
  return readback;
}

void QueuedDriver::run_native(const std::shared_ptr<Recording>& recording) {
  submissions_.hold(recording);
  device_->run(*recording);
}

void QueuedDriver::run(const Recording& recording) {
  const auto& handle = static_cast<const RecordingHandle&>(recording);
  submissions_.reserve_pass();
  hold_uses(handle, submissions_);
  if (!handle.native) return;
  run_native(handle.native);
  if (tally_) tally_->note_run();
}

std::vector<double> QueuedDriver::run_timed(const Recording& recording) {
  const auto& handle = static_cast<const RecordingHandle&>(recording);
  hold_uses(handle, submissions_);  // The caller keeps them alive through the waits below.
  std::vector<double> seconds;
  for (std::span rest(handle.dispatches); !rest.empty();) {
    const std::size_t before = seconds.size();
    if (capabilities_.timestamps) {
      const auto part = time_on_device(rest.first(std::min(rest.size(), kMaxTimedDispatches)));
      seconds.insert(seconds.end(), part.begin(), part.end());
    } else {
      seconds.push_back(time_on_host(rest.front()));
    }
    rest = rest.subspan(seconds.size() - before);
  }
  return seconds;
}

std::vector<double> QueuedDriver::time_on_device(std::span<const Dispatch> dispatches) {
  struct Interval {
    std::uint64_t start;
    std::uint64_t end;
  };
  std::vector<Interval> intervals(dispatches.size());
  const auto bytes = std::as_writable_bytes(std::span(intervals));
  const BufferHandle ticks(allocate_native(bytes.size(), Memory::Timestamps), bytes.size());
  submissions_.hold(ticks.native);
  run_native(device_->record(dispatches, ticks.native.get()));
  read({&ticks, 0, bytes.size()})->finish(bytes);

  const double tick = device_->seconds_per_tick();
  std::vector<double> seconds;
  seconds.reserve(intervals.size());
  for (const auto& [start, end] : intervals) {
    seconds.push_back(end > start ? static_cast<double>(end - start) * tick : 0.0);
  }
  return seconds;
}

double QueuedDriver::time_on_host(const Dispatch& dispatch) {
  const std::shared_ptr<Recording> alone = device_->record({&dispatch, 1}, nullptr);
  wait();
  const auto start = std::chrono::steady_clock::now();
  run_native(alone);
  wait();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void QueuedDriver::submit() {
  submissions_.submit();
  device_->throw_findings();
}

void QueuedDriver::wait() {
  submissions_.submit();
  submissions_.await(submissions_.count());
  device_->throw_findings();
}

}  // namespace weft::gpu
