#include "gpu/paged_buffer.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace weft::gpu {
namespace {

constexpr std::size_t kWord = 4;

constexpr std::uint64_t kWidestLoad = 16;

void require_one_page(std::uint64_t bytes, std::uint64_t page_bytes) {
  if (bytes <= page_bytes) return;
  fail(ErrorKind::Unsupported, "A tensor of ", bytes_text(bytes),
       " cannot be shared, since one binding of this device holds ", bytes_text(page_bytes),
       "; share it in parts, or ask for the device with higher limits.");
}

class PagedDownload final : public runtime::Download {
 public:
  void add(Driver& driver, const BufferRange& range) {
    parts_.emplace_back(driver.read(range), range.bytes);
  }

  void finish(std::span<std::byte> bytes) override {
    for (const auto& [readback, size] : parts_) {
      if (size <= bytes.size()) {
        readback->finish(bytes.first(size));
        bytes = bytes.subspan(size);
      } else {
        std::vector<std::byte> padded(size);
        readback->finish(padded);
        std::copy_n(padded.begin(), bytes.size(), bytes.begin());
      }
    }
  }

 private:
  std::vector<std::pair<std::unique_ptr<Readback>, std::uint64_t>> parts_;
};

}  // namespace

PagedBuffer::PagedBuffer(Driver& driver, std::uint64_t bytes, std::uint64_t page_bytes,
                         bool is_on_host)
    : driver_(driver),
      page_bytes_(page_bytes),
      is_on_host_(is_on_host),
      end_(round_up(bytes, kBindingAlignment)) {
  for (std::uint64_t done = 0; done < end_; done += page_bytes) {
    const std::uint64_t size = std::min(page_bytes, end_ - done);
    pages_.push_back(is_on_host ? driver.allocate_on_host(size) : driver.allocate(size));
  }
}

std::unique_ptr<PagedBuffer> PagedBuffer::borrow(Driver& driver, WGPUBufferImpl* buffer,
                                                 std::uint64_t bytes, std::uint64_t page_bytes) {
  require_one_page(bytes, page_bytes);
  auto paged = std::make_unique<PagedBuffer>(driver, 0, page_bytes);
  paged->end_ = round_up(bytes, kWidestLoad);
  paged->pages_.push_back(driver.borrow(buffer, paged->end_));
  return paged;
}

WGPUBufferImpl* PagedBuffer::lend() const {
  require_one_page(end_, page_bytes_);
  return pages_[0]->webgpu_handle();
}

BufferRange PagedBuffer::range(shader::Extent bytes) const {
  return {pages_.at(bytes.begin / page_bytes_).get(), bytes.begin % page_bytes_,
          std::min(bytes.end, end_) - bytes.begin};
}

std::vector<BufferRange> PagedBuffer::first_words(std::uint64_t bytes) const {
  const std::uint64_t total = round_up(bytes, kWord);
  std::vector<BufferRange> ranges;
  for (std::uint64_t done = 0; done < total; done += page_bytes_) {
    ranges.push_back(range({done, std::min(done + page_bytes_, total)}));
  }
  return ranges;
}

void PagedBuffer::write(std::span<const std::byte> bytes) const {
  for (const BufferRange& page : first_words(bytes.size())) {
    const std::size_t whole = std::min<std::size_t>(page.bytes, bytes.size() / kWord * kWord);
    if (whole > 0) driver_.write(*page.buffer, 0, bytes.first(whole));
    bytes = bytes.subspan(whole);
    if (whole == page.bytes) continue;
    std::array<std::byte, kWord> last{};
    std::copy(bytes.begin(), bytes.end(), last.begin());
    driver_.write(*page.buffer, whole, last);
  }
}

void PagedBuffer::copy_to(const PagedBuffer& target, std::uint64_t bytes) const {
  std::size_t page = 0;
  for (const BufferRange& from : first_words(bytes)) driver_.copy(from, *target.pages_[page++], 0);
}

std::unique_ptr<runtime::Download> PagedBuffer::download(std::uint64_t bytes) const {
  auto download = std::make_unique<PagedDownload>();
  for (const BufferRange& page : first_words(bytes)) download->add(driver_, page);
  return download;
}

}  // namespace weft::gpu
