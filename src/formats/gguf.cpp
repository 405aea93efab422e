#include "formats/gguf.h"

#include <algorithm>
#include <array>
#include <limits>
#include <set>

#include "base/arithmetic.h"
#include "base/ascii.h"
#include "base/fail.h"
#include "formats/gguf_encoding.h"
#include "quant/types.h"

// A file is its magic, its version, the numbers of tensors and of keys, the keys with their values,
// each tensor's name, extents, type and offset, and then, aligned, the tensors' bytes.

namespace weft {
namespace {

constexpr std::string_view kMagic = "GGUF";
constexpr std::uint32_t kVersion = 3;
constexpr std::uint32_t kMostAxes = 4;

struct Geometry {
  std::uint32_t number;
  std::string name;
  std::int64_t block_size;  ///< In elements.
  std::int64_t block_bytes;
};

/// Every type that GGUF has. Those that Weft cannot compute with are here so that it can name them.
const std::vector<Geometry>& geometries() {
  static const std::vector<Geometry> table = [] {
    std::vector<Geometry> all{{0, "F32", 1, 4},       {1, "F16", 1, 2},       {30, "BF16", 1, 2},
                              {28, "F64", 1, 8},      {24, "I8", 1, 1},       {25, "I16", 1, 2},
                              {26, "I32", 1, 4},      {27, "I64", 1, 8},      {9, "Q8_1", 32, 36},
                              {34, "TQ1_0", 256, 54}, {35, "TQ2_0", 256, 66}, {40, "NVFP4", 64, 36},
                              {41, "Q1_0", 128, 18}};
    for (const quant::TypeInfo& info : quant::all_types()) {
      all.push_back({static_cast<std::uint32_t>(info.type), stored_type_of(info.type),
                     info.block_size, info.block_bytes});
    }
    return all;
  }();
  return table;
}

template <class Field>
const Geometry* geometry_with(Field Geometry::* field, const Field& value) {
  const auto found = std::ranges::find(geometries(), value, field);
  return found == geometries().end() ? nullptr : &*found;
}

/// Nothing unless rows are whole blocks, and the size is one that a file could have.
std::optional<std::uint64_t> byte_count(const Shape& shape, const Geometry& geometry) {
  constexpr std::uint64_t kBitsPerElement = 64;
  const std::int64_t width = shape.empty() ? 1 : shape.back();
  if (!bit_count(shape, kBitsPerElement) || width % geometry.block_size != 0) return std::nullopt;
  return element_count(shape) / geometry.block_size * geometry.block_bytes;
}

std::uint64_t alignment_of(const GgufMetadata& metadata) {
  constexpr std::int64_t kUsual = 32;
  constexpr std::int64_t kLargest = 1 << 24;
  const std::int64_t alignment = metadata.integer("general.alignment").value_or(kUsual);
  // The specification asks for a multiple of 8, and llama.cpp for a power of two.
  if (alignment < 1 || alignment > kLargest || (alignment % 8 != 0 && 8 % alignment != 0)) {
    refuse_damaged(metadata.source(), "its alignment is ", alignment);
  }
  return static_cast<std::uint64_t>(alignment);
}

void read_signature(GgufCursor& cursor, std::string_view contents) {
  if (!kMagic.starts_with(contents.substr(0, kMagic.size()))) {
    refuse_lookalike(contents, cursor.source());
    fail(ErrorKind::InvalidFile, cursor.source(),
         " is not a GGUF file; check the path, or get a fresh copy.");
  }
  cursor.take(kMagic.size());
  const auto version = cursor.read<std::uint32_t>();
  if (version == 2 || version == kVersion) return;
  const bool big_endian = version != 0 && version % (1U << 24U) == 0;
  fail(ErrorKind::Unsupported, cursor.source(), " is GGUF ",
       big_endian ? "for big-endian machines" : concat("of version ", version),
       ", which Weft cannot read; use a little-endian file of version 2 or 3.");
}

PlacedTensor read_tensor(GgufCursor& cursor) {
  StoredTensor tensor{.name = std::string(cursor.read_name())};
  const auto axes = cursor.read<std::uint32_t>();
  require_at_most(kMostAxes, axes, cursor.source(), "axes");
  tensor.shape.resize(axes);
  for (std::uint32_t i = axes; i-- > 0;) tensor.shape[i] = cursor.read<std::int64_t>();
  const auto number = cursor.read<std::uint32_t>();
  const auto offset = cursor.read<std::uint64_t>();

  const Geometry unknown{number, concat("type ", number), 1, 0};
  const Geometry* known = geometry_with(&Geometry::number, number);
  const Geometry& geometry = known ? *known : unknown;
  tensor.type = geometry.name;
  const auto size = byte_count(tensor.shape, geometry);
  if (!size) {
    refuse_damaged(cursor.source(), tensor.name, " has the shape ", tensor.shape, ", which no ",
                   tensor.type, " tensor can have");
  }
  if (offset > std::numeric_limits<std::int64_t>::max()) {
    refuse_damaged(cursor.source(), tensor.name, " has the offset ", offset);
  }
  return {std::move(tensor), offset, offset + *size};
}

/// Gives each tensor its bytes, once it is certain that they are in the file and its alone.
std::vector<StoredTensor> locate(std::vector<PlacedTensor> entries, const InputFile& file,
                                 std::uint64_t header_size, const GgufMetadata& metadata) {
  const std::uint64_t alignment = alignment_of(metadata);
  const std::uint64_t start = round_up(header_size, alignment);
  sort_by_place(entries);
  std::vector<StoredTensor> tensors;
  std::uint64_t end = 0;
  for (PlacedTensor& entry : entries) {
    if (entry.begin < end || entry.begin % alignment != 0) {
      refuse_damaged(metadata.source(), entry.tensor.name, " overlaps a tensor or is not aligned");
    }
    end = entry.end;
    if (start + end > file.size()) {
      refuse_cut_off(metadata.source(), file.size(), start + entries.back().end);
    }
    entry.tensor.place(file, start + entry.begin, end - entry.begin);
    tensors.push_back(std::move(entry.tensor));
  }
  return tensors;
}

std::string five_digits(int number) {
  const std::string digits = concat(number);
  return std::string(5 - digits.size(), '0') + digits;
}

}  // namespace

std::string stored_type_of(BlockType type) {
  std::string name(quant::info_of(type).name);
  for (char& c : name) {
    if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
  }
  return name;
}

bool is_gguf(const Path& path) {
  if (!is_file(path)) return false;
  return path.extension() == ".gguf" ||
         text_of(InputFile(path).part(0, kMagic.size()).bytes()) == kMagic;
}

std::vector<Path> gguf_parts(const Path& path) {
  const std::string name = path.string();
  constexpr std::string_view kPattern = "-00000-of-00000.gguf";
  if (name.size() < kPattern.size()) return {path};
  const std::string stem = name.substr(0, name.size() - kPattern.size());
  const std::string digits = name.substr(stem.size() + kPattern.rfind('-') + 1, 5);
  std::vector<Path> parts;
  const int count = ascii::parse<int>(digits).value_or(0);
  for (int part = 1; part <= count; ++part) {
    parts.emplace_back(concat(stem, '-', five_digits(part), "-of-", digits, ".gguf"));
  }
  return std::ranges::count(parts, path) == 1 ? parts : std::vector{path};
}

Gguf Gguf::open(const Path& path, const FileOpener& opener) {
  Gguf file = parse(open_required(path, opener), path.string());
  return file.part_count() > 1 ? open_parts(path, file.part_count(), opener) : file;
}

Gguf Gguf::from_memory(Bytes bytes, const std::string& source) {
  return from_file(InputFile(bytes), source);
}

Gguf Gguf::from_file(const InputFile& contents, const std::string& source) {
  Gguf file = parse(contents, source);
  if (file.part_count() > 1) {
    fail(ErrorKind::InvalidFile, source, " is one of ", file.part_count(),
         " parts; load it from its path, or join them with llama-gguf-split.");
  }
  return file;
}

std::int64_t Gguf::part_count() const { return metadata_.integer("split.count").value_or(1); }

Gguf Gguf::parse(const InputFile& contents, const std::string& source) {
  constexpr std::uint64_t kSmallestKey = 13;
  constexpr std::uint64_t kSmallestTensor = 24;
  constexpr std::uint64_t kGlanceBytes = 256;
  GgufCursor cursor(contents, source);
  read_signature(cursor, text_of(contents.part(0, kGlanceBytes).bytes()));
  const auto tensor_count = cursor.read<std::uint64_t>();
  const auto key_count = cursor.read<std::uint64_t>();

  Gguf file;
  file.source_ = source;
  file.files_.push_back(contents);
  file.metadata_ = GgufMetadata(source);
  cursor.expect(key_count, kSmallestKey);
  require_at_most(limits::kGgufKeys, key_count, source, "keys");
  for (std::uint64_t i = 0; i < key_count; ++i) file.metadata_.read_entry(cursor);
  cursor.expect(tensor_count, kSmallestTensor);
  require_at_most(limits::kTensors, tensor_count, source, "tensors");
  std::vector<PlacedTensor> entries;
  // NOLINTNEXTLINE(performance-inefficient-vector-operation): it grows only by what is there.
  for (std::uint64_t i = 0; i < tensor_count; ++i) entries.push_back(read_tensor(cursor));
  file.tensors_ = locate(std::move(entries), contents, cursor.position(), file.metadata_);
  file.sort_by_name();
  return file;
}

Gguf Gguf::open_parts(const Path& any, std::int64_t count, const FileOpener& opener) {
  require_at_most(limits::kShards, count, any.string(), "parts");
  const std::vector<Path> paths = gguf_parts(any);
  if (std::ssize(paths) != count) {
    fail(ErrorKind::InvalidFile, any, " is one of ", count,
         " parts; give them back their names, which end like -00001-of-00002.gguf.");
  }
  Gguf whole;
  for (std::int64_t i = 0; i < count; ++i) {
    const Path& path = paths[static_cast<std::size_t>(i)];
    const std::optional<InputFile> contents = opener(path);
    if (!contents) {
      fail(ErrorKind::Io, "The part ", path, " is missing; download or copy it into that folder.");
    }
    Gguf part = parse(*contents, path.string());
    if (part.metadata_.integer("split.no") != i || part.part_count() != count) {
      refuse_damaged(path.string(), "it is not part ", i + 1, " of ", count);
    }
    if (i == 0) {
      whole = std::move(part);
      continue;
    }
    whole.tensors_.insert(whole.tensors_.end(), part.tensors_.begin(), part.tensors_.end());
    whole.files_.push_back(part.files_.front());
    require_at_most(limits::kTensors, whole.tensors_.size(), whole.source_, "tensors");
  }
  const std::int64_t found = std::ssize(whole.tensors_);
  const std::int64_t expected = whole.metadata_.integer("split.tensors.count").value_or(found);
  if (found != expected) {
    refuse_damaged(whole.source_, "its parts hold ", found, " tensors instead of ", expected);
  }
  whole.sort_by_name();
  return whole;
}

GgufWriter::GgufWriter(const Path& path, const GgufMetadata& metadata,
                       std::span<const Entry> entries)
    : file_(path), alignment_(alignment_of(metadata)) {
  std::string header =
      concat(kMagic, gguf_bytes(kVersion), gguf_bytes<std::uint64_t>(entries.size()),
             gguf_bytes<std::uint64_t>(metadata.keys().size()), metadata.encode());
  std::set<std::string_view> names;
  std::uint64_t offset = 0;
  for (const auto& [name, type, shape] : entries) {
    require(names.insert(name).second, "The name ", name, " is taken in ", path,
            "; give each tensor its own.");
    const Geometry* geometry = geometry_with(&Geometry::name, type);
    const auto size = geometry ? byte_count(shape, *geometry) : std::nullopt;
    if (!size || shape.size() > kMostAxes) {
      fail(ErrorKind::InvalidArgument, "Cannot save ", name, ", since GGUF has no ", type,
           " tensor of shape ", shape, '.');
    }
    header += gguf_text(name) + gguf_bytes(static_cast<std::uint32_t>(shape.size()));
    for (std::size_t i = shape.size(); i-- > 0;) header += gguf_bytes(shape[i]);
    header += gguf_bytes(geometry->number) + gguf_bytes(offset);
    offset += round_up(*size, alignment_);
    if (*size > 0) bytes_left_.push_back(*size);
  }
  std::ranges::reverse(bytes_left_);
  append(bytes_of(header));
  align();
}

void GgufWriter::write(Bytes bytes) {
  while (!bytes.empty()) {
    require(!bytes_left_.empty(), "Cannot write ", bytes.size(),
            " bytes beyond the declared tensors.");
    const Bytes piece = bytes.first(std::min<std::uint64_t>(bytes.size(), bytes_left_.back()));
    append(piece);
    bytes = bytes.subspan(piece.size());
    bytes_left_.back() -= piece.size();
    if (bytes_left_.back() > 0) continue;
    bytes_left_.pop_back();
    align();
  }
}

void GgufWriter::commit() {
  require(bytes_left_.empty(), bytes_left_.size(),
          " declared tensors lack bytes; write them before the commit.");
  file_.commit();
}

void GgufWriter::append(Bytes bytes) {
  file_.write(bytes);
  size_ += bytes.size();
}

void GgufWriter::align() { append(std::vector<std::byte>(round_up(size_, alignment_) - size_)); }

}  // namespace weft
