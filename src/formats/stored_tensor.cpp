// Converting a stored tensor's elements. Stored bytes may lie at any address, so they pass through
// small aligned buffers that stay in the cache.

#include "formats/stored_tensor.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/half.h"
#include "base/thread_pool.h"
#include "formats/diagnose.h"

namespace weft {
namespace {

/// The side of a tile of a transposition.
constexpr std::size_t kTile = 64;
/// The most elements converted at once.
constexpr std::size_t kRun = kTile * kTile;
/// The elements that a thread takes at a time.
constexpr std::size_t kChunk = 64 * kRun;

/// Calls `body(first, count)` for each piece of `total` items, on threads if `tensor` is large.
template <class Body>
void for_pieces(const StoredTensor& tensor, std::size_t total, std::size_t piece,
                const Body& body) {
  // A thread pays for its start after about a megabyte, and a few of them saturate the memory.
  constexpr std::size_t kBytesPerThread = std::size_t{1} << 20U;
  const auto most_threads = static_cast<std::size_t>(std::min(available_cores(), 8));
  ThreadPool pool(static_cast<int>(
      std::clamp<std::size_t>(tensor.bytes.size() / kBytesPerThread, 1, most_threads)));
  pool.parallel_for(static_cast<std::int64_t>(ceil_div(total, piece)), [&](std::int64_t i) {
    const std::size_t first = static_cast<std::size_t>(i) * piece;
    body(first, std::min(piece, total - first));
  });
}

/// Moves runs of elements from a stored tensor, through f32, into f32, f16 or bf16.
class Converter {
 public:
  Converter(const StoredTensor& tensor, DType dtype, std::span<std::byte> out)
      : tensor_(tensor), from_(source_of(tensor, dtype)), dtype_(dtype), out_(out) {}

  void load(std::size_t first, std::span<float> values) const {
    if (from_ == Source::F32) {
      std::memcpy(values.data(), &tensor_.bytes[first * sizeof(float)], values.size_bytes());
      return;
    }
    std::array<std::uint16_t, kRun> buffer;
    const std::span halves(buffer.data(), values.size());
    std::memcpy(halves.data(), &tensor_.bytes[first * sizeof(std::uint16_t)], halves.size_bytes());
    from_ == Source::F16 ? f16_to_f32(halves, values) : bf16_to_f32(halves, values);
  }

  void store(std::size_t first, std::span<const float> values) const {
    if (dtype_ == DType::F32) {
      std::memcpy(&out_[first * sizeof(float)], values.data(), values.size_bytes());
      return;
    }
    std::array<std::uint16_t, kRun> buffer;
    const std::span halves(buffer.data(), values.size());
    if (dtype_ == DType::BF16) {
      f32_to_bf16(values, halves);
    } else {
      f32_to_f16(values, halves);
      refuse_overflow(values, halves);
    }
    std::memcpy(&out_[first * sizeof(std::uint16_t)], halves.data(), halves.size_bytes());
  }

 private:
  enum class Source { F32, F16, BF16 };

  static Source source_of(const StoredTensor& tensor, DType dtype) {
    if (dtype == DType::F32 || is_half(dtype)) {
      if (tensor.type == "F32") return Source::F32;
      if (tensor.type == "F16") return Source::F16;
      if (tensor.type == "BF16") return Source::BF16;
    }
    fail(ErrorKind::Unsupported, "The tensor ", tensor.name, " is stored as ", tensor.type,
         ", which cannot be read as ", dtype, "; use the model's f32, f16 or bf16 version.");
  }

  void refuse_overflow(std::span<const float> values, std::span<const std::uint16_t> halves) const {
    constexpr unsigned kExponent = 0x7C00;
    for (std::size_t i = 0; i < halves.size(); ++i) {
      if ((halves[i] & kExponent) == kExponent && std::isfinite(values[i])) {
        fail(ErrorKind::Numeric, "The tensor ", tensor_.name, " holds ", values[i],
             ", which is too large for f16; hold the model as bf16 or f32.");
      }
    }
  }

  const StoredTensor& tensor_;
  Source from_;
  DType dtype_;
  std::span<std::byte> out_;
};

void convert_run(const Converter& converter, std::size_t first, std::size_t count) {
  std::array<float, kRun> buffer;
  for (std::size_t done = 0; done < count; done += kRun) {
    const std::span values(buffer.data(), std::min(kRun, count - done));
    converter.load(first + done, values);
    converter.store(first + done, values);
  }
}

/// Turns `width` stored columns, from `left` on, into as many rows.
void transpose_band(const Converter& converter, std::size_t rows, std::size_t columns,
                    std::size_t left, std::size_t width) {
  std::array<std::array<float, kTile>, kTile> tile;
  std::array<float, kTile> line;
  for (std::size_t top = 0; top < rows; top += kTile) {
    const std::size_t height = std::min(kTile, rows - top);
    for (std::size_t y = 0; y < height; ++y) {
      converter.load((top + y) * columns + left, {tile[y].data(), width});
    }
    for (std::size_t x = 0; x < width; ++x) {
      for (std::size_t y = 0; y < height; ++y) line[y] = tile[y][x];
      converter.store((left + x) * rows + top, {line.data(), height});
    }
  }
}

}  // namespace

std::string_view stored_type_of(DType dtype) {
  switch (dtype) {
    case DType::F16: return "F16";
    case DType::BF16: return "BF16";
    case DType::F32: return "F32";
    case DType::F64: return "F64";
    case DType::I32: return "I32";
    case DType::U32: return "U32";
    case DType::I64: return "I64";
    case DType::Bool: return "BOOL";
  }
  return "";
}

bool StoredTensor::holds(DType dtype) const {
  return type == stored_type_of(dtype) && stored_size_of(dtype) == size_of(dtype);
}

void StoredTensor::place(const InputFile& file, std::uint64_t offset, std::uint64_t size) {
  if (file.is_in_memory()) {
    bytes = file.part(offset, size).bytes();
  } else {
    unread = Place{file, offset, size};
  }
}

StoredTensor StoredTensor::in_memory() const {
  if (!unread) return *this;
  const SharedBytes part = unread->file.part(unread->offset, unread->size);
  return {.name = name, .type = type, .shape = shape, .bytes = part.bytes(), .copy = part};
}

void StoredTensor::read(DType dtype, std::span<std::byte> out, Orientation orientation) const {
  if (unread) return in_memory().read(dtype, out, orientation);
  const auto count = static_cast<std::size_t>(element_count(shape));
  require(out.size() == count * size_of(dtype), "The tensor ", name, " of shape ", shape, " takes ",
          count * size_of(dtype), " bytes as ", dtype, ", not ", out.size(), ".");
  if (orientation == Orientation::AsStored && holds(dtype)) {
    for_pieces(*this, bytes.size(), kChunk * size_of(dtype),
               [&](std::size_t first, std::size_t size) {
                 std::memcpy(&out[first], &bytes[first], size);
               });
    return;
  }
  const Converter converter(*this, dtype, out);
  if (orientation == Orientation::AsStored) {
    for_pieces(*this, count, kChunk,
               [&](std::size_t first, std::size_t size) { convert_run(converter, first, size); });
    return;
  }
  require(shape.size() == 2, "Cannot transpose ", name, ", whose shape ", shape,
          " is no matrix's.");
  if (count == 0) return;
  const auto rows = static_cast<std::size_t>(shape[0]);
  const auto columns = static_cast<std::size_t>(shape[1]);
  for_pieces(*this, columns, kTile, [&](std::size_t left, std::size_t width) {
    transpose_band(converter, rows, columns, left, width);
  });
}

std::vector<std::byte> StoredTensor::read(DType dtype, Orientation orientation) const {
  std::vector<std::byte> out(static_cast<std::size_t>(element_count(shape)) * size_of(dtype));
  read(dtype, out, orientation);
  return out;
}

const StoredTensor* TensorFile::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(tensors_, name, {}, &StoredTensor::name);
  return found != tensors_.end() && found->name == name ? &*found : nullptr;
}

const StoredTensor& TensorFile::at(std::string_view name) const {
  if (const StoredTensor* tensor = find(name)) return *tensor;
  fail(ErrorKind::InvalidFile, source_, " has no tensor ", name,
       "; check that it belongs to this model.");
}

void TensorFile::evict(Bytes bytes) const {
  for (const InputFile& file : files_) file.evict(bytes);
}

void TensorFile::sort_by_name() {
  std::ranges::sort(tensors_, {}, &StoredTensor::name);
  const auto repeated = std::ranges::adjacent_find(tensors_, {}, &StoredTensor::name);
  if (repeated != tensors_.end()) refuse_damaged(source_, "it lists ", repeated->name, " twice");
}

void sort_by_place(std::vector<PlacedTensor>& tensors) {
  std::ranges::sort(tensors, {},
                    [](const PlacedTensor& tensor) { return std::pair(tensor.begin, tensor.end); });
}

std::optional<std::uint64_t> bit_count(const Shape& shape, std::uint64_t element_bits) {
  constexpr std::uint64_t kMostBits = std::numeric_limits<std::int64_t>::max();
  std::uint64_t bits = element_bits;
  for (const std::int64_t extent : shape) {
    const std::uint64_t factor = extent == 0 ? 1 : static_cast<std::uint64_t>(extent);
    if (factor > kMostBits / bits) return std::nullopt;
    bits *= factor;
  }
  return element_count(shape) == 0 ? 0 : bits;
}

}  // namespace weft
