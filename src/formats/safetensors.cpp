#include "formats/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <set>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "formats/diagnose.h"
#include "formats/json_file.h"
#include "formats/limits.h"

// A file is the length of its header in 8 bytes, the header in JSON, and the tensors' bytes, which
// follow one another without gaps.

namespace weft {
namespace {

static_assert(std::endian::native == std::endian::little, "Model files are little-endian.");

constexpr std::size_t kLengthSize = sizeof(std::uint64_t);
/// Enough of a file's start to tell what else it is.
constexpr std::uint64_t kGlanceBytes = 256;
constexpr std::string_view kMetadataKey = "__metadata__";

struct StoredType {
  std::string_view name;
  std::uint64_t bits;
};

constexpr auto kStoredTypes = std::to_array<StoredType>(
    {{"F32", 32},    {"F16", 16},    {"BF16", 16},       {"F64", 64},        {"C64", 64},
     {"BOOL", 8},    {"U8", 8},      {"I8", 8},          {"U16", 16},        {"I16", 16},
     {"U32", 32},    {"I32", 32},    {"U64", 64},        {"I64", 64},        {"F8_E4M3", 8},
     {"F8_E5M2", 8}, {"F8_E8M0", 8}, {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8}, {"F6_E2M3", 6},
     {"F6_E3M2", 6}, {"F4", 4}});

SharedBytes header_of(const InputFile& file, std::string_view source) {
  const SharedBytes glance = file.part(0, kGlanceBytes);
  const std::string_view start = text_of(glance.bytes());
  std::uint64_t length = 0;
  if (file.size() > kLengthSize) std::memcpy(&length, start.data(), kLengthSize);
  if (length == 0 || length > limits::kHeaderBytes) {
    refuse_lookalike(start, source);
    if (file.size() <= kLengthSize) refuse_cut_off(source, file.size(), kLengthSize + 2);
    if (start[kLengthSize] == '{' && length < file.size()) {
      require_at_most(limits::kHeaderBytes, length, source, "bytes of header");
    }
    fail(ErrorKind::InvalidFile, source,
         " is not a safetensors file; check the path, or get a fresh copy.");
  }
  if (start[kLengthSize] != '{') refuse_lookalike(start, source);
  if (length > file.size() - kLengthSize) refuse_cut_off(source, file.size(), kLengthSize + length);
  return file.part(kLengthSize, length);
}

PlacedTensor read_entry(const Json& entry, std::string_view source) {
  require_at_most(limits::kNameBytes, entry.key().size(), source, "bytes in a name");
  require_at_most(limits::kAxes, entry.at("shape").items().size(), source, "axes");
  StoredTensor tensor{entry.key(), entry.get<std::string>("dtype"), entry.get<Shape>("shape")};
  const auto type = std::ranges::find(kStoredTypes, tensor.type, &StoredType::name);
  if (type == kStoredTypes.end()) {
    fail(ErrorKind::Unsupported, "The tensor ", tensor.name, " in ", source,
         " has the unknown type ", tensor.type, "; use the model's f32, f16 or bf16 version.");
  }
  const auto offsets = entry.get<std::vector<std::uint64_t>>("data_offsets");
  const auto bits = bit_count(tensor.shape, type->bits);
  if (offsets.size() != 2 || offsets[1] < offsets[0] || !bits || *bits % 8 != 0 ||
      *bits / 8 != offsets[1] - offsets[0]) {
    refuse_damaged(source, "the shape ", tensor.shape, " of ", tensor.name,
                   " does not match its offsets");
  }
  return {std::move(tensor), offsets[0], offsets[1]};
}

/// Gives each tensor its bytes, once it is certain that together they fill the rest of the file.
std::vector<StoredTensor> locate(std::vector<PlacedTensor> entries, const InputFile& file,
                                 std::size_t data_start, std::string_view source) {
  sort_by_place(entries);
  std::uint64_t end = 0;
  for (const PlacedTensor& entry : entries) {
    if (entry.begin != end)
      refuse_damaged(source, entry.tensor.name, " overlaps a tensor or follows a gap");
    end = entry.end;
  }
  const std::uint64_t room = file.size() - data_start;
  if (end > room) refuse_cut_off(source, file.size(), data_start + end);
  if (end < room) refuse_damaged(source, room - end, " stray bytes follow its last tensor");

  std::vector<StoredTensor> tensors;
  for (PlacedTensor& entry : entries) {
    entry.tensor.place(file, data_start + entry.begin, entry.end - entry.begin);
    tensors.push_back(std::move(entry.tensor));
  }
  return tensors;
}

Path weights_in(const Path& folder, const FileOpener& opener) {
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (opener(folder / name)) return folder / name;
  }
  for (const char* name : {"pytorch_model.bin", "pytorch_model.bin.index.json"}) {
    if (is_file(folder / name)) refuse_pickle((folder / name).string());
  }
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (entry.path().extension() != ".gguf") continue;
    fail(ErrorKind::Io, folder, " holds GGUF instead of safetensors; name the file, such as ",
         entry.path(), '.');
  }
  fail(ErrorKind::Io, folder, " has neither model.safetensors nor model.safetensors.index.json; ",
       "name the folder that holds the model's weights.");
}

}  // namespace

Safetensors Safetensors::open(const Path& path, const FileOpener& opener) {
  const Path file = is_folder(path) ? weights_in(path, opener) : path;
  return file.extension() == ".json" ? open_shards(file, opener)
                                     : from_file(open_required(file, opener), file.string());
}

Safetensors Safetensors::from_memory(Bytes bytes, std::string source) {
  return from_file(InputFile(bytes), std::move(source));
}

Safetensors Safetensors::from_file(const InputFile& file, std::string source) {
  Safetensors result;
  result.files_.push_back(file);
  const SharedBytes header_bytes = header_of(file, source);
  const std::string_view header_text = text_of(header_bytes.bytes());
  const Json header = Json::parse(header_text, "the header of " + source);
  result.header_bytes_ = header_text.size();
  std::vector<PlacedTensor> entries;
  for (const Json& entry : header.members()) {
    if (entry.key() != kMetadataKey) entries.push_back(read_entry(entry, source));
    require_at_most(limits::kTensors, entries.size(), source, "tensors");
  }
  if (const Json* metadata = header.find(kMetadataKey)) {
    for (const Json& item : metadata->members())
      result.metadata_[item.key()] = item.as<std::string>();
  }
  result.tensors_ = locate(std::move(entries), file, kLengthSize + header_text.size(), source);
  result.source_ = std::move(source);
  result.sort_by_name();
  return result;
}

Safetensors Safetensors::open_shards(const Path& index, const FileOpener& opener) {
  Safetensors result;
  result.source_ = index.string();
  std::map<std::string, Safetensors> shards;
  for (const auto& [tensor, file] : read_shard_index(index)) {
    auto shard = shards.find(file);
    if (shard == shards.end()) {
      const Path path = index.parent_path() / file;
      const std::optional<InputFile> contents = opener(path);
      if (!contents) {
        fail(ErrorKind::Io, "The shard ", file, ", which ", index,
             " lists, is missing; download or copy it into that folder.");
      }
      shard = shards.emplace(file, from_file(*contents, path.string())).first;
      // Links could make one large header count as every shard's.
      result.header_bytes_ += shard->second.header_bytes_;
      require_at_most(limits::kHeaderBytes, result.header_bytes_, result.source_,
                      "bytes in the headers of its shards");
      result.files_.push_back(shard->second.files_.front());
      result.metadata_.merge(shard->second.metadata_);
    }
    result.tensors_.push_back(shard->second.at(tensor));
  }
  return result;
}

std::map<std::string, std::string> read_shard_index(const Path& path) {
  const Json index = read_json_file(path);
  const std::vector<Json>& entries = index.at("weight_map").members();
  require_at_most(limits::kTensors, entries.size(), path.string(), "tensors");
  std::map<std::string, std::string> files;
  std::set<std::string_view> shards;
  for (const Json& entry : entries) {
    if (!is_plain_file_name(entry.as<std::string_view>())) {
      entry.reject("the name of a file in the same folder");
    }
    files[entry.key()] = entry.as<std::string>();
    shards.insert(entry.as<std::string_view>());
  }
  require_at_most(limits::kShards, shards.size(), path.string(), "shards");
  return files;
}

SafetensorsWriter::SafetensorsWriter(const Path& path, std::span<const Entry> entries,
                                     const Metadata& metadata)
    : file_(path) {
  require(entries.size() <= limits::kTensors, "Cannot save ", entries.size(), " tensors in ", path,
          ", since a file holds at most ", limits::kTensors, "; use several files.");
  Json notes = Json::object({{"format", "pt"}});
  for (const auto& [key, value] : metadata) {
    key == "format" ? notes.set(key, value) : notes.add(key, value);
  }
  Json header = Json::object({{kMetadataKey, notes}});

  std::set<std::string_view> names{kMetadataKey};
  for (const auto& [name, dtype, shape] : entries) {
    require(names.insert(name).second, "The name ", name, " is taken in ", path,
            "; give each tensor its own.");
    require(name.size() <= limits::kNameBytes && shape.size() <= limits::kAxes, "Cannot save ",
            name, ", since a tensor has at most ", limits::kNameBytes, " bytes in its name and ",
            limits::kAxes, " axes; rename or reshape it.");
    const auto bits = bit_count(shape, 8 * stored_size_of(dtype));
    require(bits.has_value(), "Cannot save ", name, ", since no tensor has the shape ", shape, ".");
    const std::uint64_t begin = std::exchange(bytes_left_, bytes_left_ + *bits / 8);
    header.add(name, Json::object({{"dtype", stored_type_of(dtype)},
                                   {"shape", Json::array(shape)},
                                   {"data_offsets", Json::array({begin, bytes_left_})}}));
  }

  // Spaces pad the header, so that readers find the data aligned.
  std::string text = header.dump();
  text.resize(round_up(text.size(), kLengthSize), ' ');
  const std::uint64_t length = text.size();
  require(length <= limits::kHeaderBytes, "The header of ", path, " would exceed the limit of ",
          limits::kHeaderBytes, " bytes; save less metadata.");
  file_.write(std::as_bytes(std::span(&length, 1)));
  file_.write(text);
}

void SafetensorsWriter::write(Bytes bytes) {
  require(bytes.size() <= bytes_left_, "Cannot write ", bytes.size(),
          " bytes where the declared tensors have room for ", bytes_left_, ".");
  file_.write(bytes);
  bytes_left_ -= bytes.size();
}

void SafetensorsWriter::commit() {
  require(bytes_left_ == 0, "The declared tensors lack ", bytes_left_,
          " bytes; write them before the commit.");
  file_.commit();
}

}  // namespace weft
