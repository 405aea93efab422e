#include "formats/token_file.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <vector>

#include "base/fail.h"
#include "formats/diagnose.h"

namespace weft {
namespace {

/// llm.c's header.
struct Header {
  std::int32_t magic = 0;
  std::int32_t version = 0;
  std::uint32_t count = 0;
  std::array<std::int32_t, 253> unused{};
};

struct Layout {
  std::int32_t magic;
  std::int32_t version;
  std::size_t id_size;
};

constexpr Layout kNarrow{20240520, 1, sizeof(std::uint16_t)};
constexpr Layout kWide{20240801, 7, sizeof(std::uint32_t)};

/// The ids that are checked or written at a time.
constexpr std::size_t kChunk = std::size_t{1} << 16U;

template <class Id>
void widen(Bytes stored, std::span<std::int32_t> ids) {
  for (std::size_t i = 0; i < ids.size(); ++i) {
    Id id = 0;
    std::memcpy(&id, &stored[i * sizeof(Id)], sizeof(Id));
    ids[i] = static_cast<std::int32_t>(id);
  }
}

template <class Id>
void write_as(AtomicWriter& file, std::span<const std::int32_t> ids) {
  for (std::size_t first = 0; first < ids.size(); first += kChunk) {
    const auto chunk = ids.subspan(first, std::min(kChunk, ids.size() - first));
    const std::vector<Id> stored(chunk.begin(), chunk.end());
    file.write(std::as_bytes(std::span(stored)));
  }
}

}  // namespace

TokenFile::TokenFile(const Path& path) : path_(path), file_(path), ids_(file_.bytes()) {
  Header header;
  if (!ids_.empty())
    std::memcpy(static_cast<void*>(&header), ids_.data(), std::min(ids_.size(), sizeof(header)));
  if (header.magic != kNarrow.magic && header.magic != kWide.magic) {
    refuse_lookalike(text_of(ids_), path.string());
    if (text_of(ids_).starts_with("\x93NUMPY")) {
      fail(ErrorKind::InvalidFile, path, " is a .npy file, whose header would be read as ids; ",
           "write the array with NumPy's astype(\"<u2\").tofile.");
    }
    if (ids_.size() % id_size_ != 0) {
      fail(ErrorKind::InvalidFile, path,
           " has an odd number of bytes, so it is cut off or does not ",
           "hold 16-bit token ids; make it again with `weft tokenize --out`.");
    }
    return;
  }

  const Layout& layout = header.magic == kWide.magic ? kWide : kNarrow;
  const std::uint64_t size = sizeof(header) + std::uint64_t{header.count} * layout.id_size;
  if (ids_.size() >= sizeof(header) && header.version != layout.version) {
    fail(ErrorKind::Unsupported, path, " is a token file of the unknown version ", header.version,
         "; make it again with `weft tokenize --out`.");
  }
  if (ids_.size() != size) {
    fail(ErrorKind::InvalidFile, path, ids_.size() < size ? " is cut off" : " is damaged",
         ": it has ", ids_.size(), " bytes, but its header promises ", size,
         "; make or copy it again.");
  }
  ids_ = ids_.subspan(sizeof(header));
  id_size_ = layout.id_size;
}

std::int64_t TokenFile::size() const { return static_cast<std::int64_t>(ids_.size() / id_size_); }

void TokenFile::read(std::int64_t first, std::span<std::int32_t> ids) const {
  require(first >= 0 && first <= size() - std::ssize(ids), "Cannot read ", ids.size(),
          " tokens from position ", first, " of ", path_, ", which has ", size(), ".");
  const Bytes stored = ids_.subspan(static_cast<std::size_t>(first) * id_size_);
  // The first check keeps the copy out of pages that are gone, and the second sees a write during
  // it.
  file_.require_unchanged();
  id_size_ == kWide.id_size ? widen<std::uint32_t>(stored, ids) : widen<std::uint16_t>(stored, ids);
  file_.require_unchanged();
}

void TokenFile::check_ids(std::int64_t vocabulary_size) const {
  std::vector<std::int32_t> ids;
  for (std::int64_t first = 0; first < size(); first += std::ssize(ids)) {
    ids.resize(static_cast<std::size_t>(std::min<std::int64_t>(kChunk, size() - first)));
    read(first, ids);
    const auto beyond =
        std::ranges::find_if(ids, [&](std::int32_t id) { return id < 0 || id >= vocabulary_size; });
    if (beyond == ids.end()) continue;
    fail(ErrorKind::InvalidFile, path_, " has the id ", static_cast<std::uint32_t>(*beyond),
         " at position ", first + (beyond - ids.begin()), ", beyond the vocabulary of ",
         vocabulary_size, "; tokenize the text with this model's tokenizer.");
  }
}

void write_token_file(const Path& path, std::span<const std::int32_t> ids) {
  constexpr std::size_t kMostIds = std::numeric_limits<std::int32_t>::max();
  require(ids.size() <= kMostIds, "A token file holds at most ", kMostIds, " tokens, not ",
          ids.size(), "; split the text into several files.");
  bool wide = false;
  for (const std::int32_t id : ids) {
    require(id >= 0, "Cannot write the negative token id ", id, " to ", path, ".");
    wide |= id > std::numeric_limits<std::uint16_t>::max();
  }
  const Layout& layout = wide ? kWide : kNarrow;
  const Header header{layout.magic, layout.version, static_cast<std::uint32_t>(ids.size())};

  AtomicWriter file(path);
  file.write(std::as_bytes(std::span(&header, 1)));
  wide ? write_as<std::uint32_t>(file, ids) : write_as<std::uint16_t>(file, ids);
  file.commit();
}

}  // namespace weft
