#include "runtime/storage.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "graph/node.h"
#include "runtime/engine.h"

namespace weft::runtime {

Storage::Storage(Engine& engine, std::shared_ptr<Allocation> allocation)
    : engine_(engine), bytes_(allocation->bytes), allocation_(std::move(allocation)) {}

Storage::Storage(Engine& engine, std::span<const std::byte> bytes)
    : engine_(engine), bytes_(bytes.size()), host_(bytes.begin(), bytes.end()) {}

Storage::Storage(Engine& engine, std::unique_ptr<Download> download,
                 const std::shared_ptr<Allocation>& origin)
    : engine_(engine),
      bytes_(origin->bytes),
      download_(std::move(download)),
      origin_(origin),
      origin_run_(origin->last_run) {}

Storage::~Storage() {
  if (!allocation_ && !download_) return;
  const auto lock = engine_.lock();
  allocation_.reset();
  download_.reset();
}

Storage& Storage::of(const Tensor& tensor) {
  return static_cast<Storage&>(*graph::data_of(tensor));
}

void Storage::move_to_device() {
  if (!allocation_ && bytes_ > 0) move_into(engine_.memory().allocate(bytes_));
}

void Storage::move_into(const Storage& other) { move_into(other.allocation_); }

void Storage::move_into(std::shared_ptr<Allocation> allocation) {
  copy_to(*allocation->buffer);
  allocation_ = std::move(allocation);
  download_.reset();
  host_ = std::vector<std::byte>();
}

std::unique_ptr<Storage> Storage::alias() const {
  return std::make_unique<Storage>(engine_, allocation_);
}

void Storage::lend() {
  move_to_device();
  is_lent_ = true;
}

std::unique_ptr<Storage> Storage::copy() {
  auto fresh = engine_.memory().allocate(bytes_);
  copy_to(*fresh->buffer);
  return std::make_unique<Storage>(engine_, std::move(fresh));
}

std::unique_ptr<Storage> Storage::yield_buffer() {
  std::unique_ptr<Storage> other = copy();
  std::swap(allocation_, other->allocation_);
  return other;
}

void Storage::copy_to(Buffer& buffer) {
  if (allocation_) {
    engine_.backend().copy(*allocation_->buffer, buffer, bytes_);
  } else if (const auto origin = origin_.lock(); origin && origin->last_run == origin_run_) {
    engine_.backend().copy(*origin->buffer, buffer, bytes_);  // The download would have to wait.
  } else {
    engine_.backend().write(buffer, host_bytes());
  }
}

void Storage::read(std::span<std::byte> bytes) {
  if (!allocation_) {
    const std::span<const std::byte> held = host_bytes();
    std::copy(held.begin(), held.end(), bytes.begin());
    return;
  }
  const auto download = engine_.backend().download(*allocation_->buffer, bytes_);
  engine_.backend().submit();
  download->finish(bytes);
}

void Storage::drain(std::span<std::byte> bytes) {
  if (const std::unique_ptr<Download> download = std::move(download_)) {
    download->finish(bytes);
  } else {
    read(bytes);
  }
}

void Storage::overwrite(std::span<const std::byte> bytes) {
  move_to_device();
  if (allocation_) engine_.backend().write(*allocation_->buffer, bytes);
}

std::span<const std::byte> Storage::host_bytes() {
  if (const std::unique_ptr<Download> download = std::move(download_)) {
    std::vector<std::byte> arrived(bytes_);
    download->finish(arrived);
    host_ = std::move(arrived);
  }
  if (host_.size() != bytes_) {
    fail(ErrorKind::Device, "This result was lost when its device failed; compute it again.");
  }
  return host_;
}

}  // namespace weft::runtime
