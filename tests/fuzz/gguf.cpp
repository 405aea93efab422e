// An input is a file, or the two parts of a split one.

#include "formats/gguf.h"

#include <algorithm>

#include "fuzz/fuzz.h"
#include "fuzz/tiny_model.h"
#include "models/convert.h"
#include "models/gguf_adapter.h"
#include "quant/types.h"

namespace weft::fuzz {
namespace {

std::string model_of(const ModelConfig& config, const ModelOptions& weights = {}) {
  const Path path = scratch_folder() / "seed.gguf";
  models::write_random(config, 1, path, {.weights = weights, .threads = 1});
  return read_file(path);
}

/// Each of the two parts has a block of every second type.
std::string part_of(std::size_t number) {
  GgufMetadata metadata;
  metadata.set_integer("split.no", static_cast<std::int64_t>(number));
  metadata.set_integer("split.count", 2);
  metadata.set_texts("texts", std::vector<std::string>{"a", "bc"});
  metadata.set_numbers("numbers", std::vector{1.0F, 2.0F});
  metadata.set_flag("flag", true);
  std::vector<GgufWriter::Entry> entries;
  std::string data;
  for (std::size_t i = number; i < quant::all_types().size(); i += 2) {
    const quant::TypeInfo& info = quant::all_types()[i];
    entries.push_back({std::string(info.name), stored_type_of(info.type), {1, info.block_size}});
    data.append(info.block_bytes, '1');
  }
  const Path path = scratch_folder() / "seed.gguf";
  GgufWriter writer(path, metadata, entries);
  writer.write(bytes_of(data));
  writer.commit();
  return read_file(path);
}

const LanguageModel& adapted_base() {
  static const LanguageModel model = load_on_cpu(
      models::ModelFile(Gguf::open(scratch_file("base.gguf", model_of(tiny_configs().at(1))))));
  return model;
}

std::string adapter_seed() {
  const Path& folder = scratch_folder();
  adapted_base()
      .with_lora({.rank = 1, .base = (folder / "base.gguf").string()})
      .save((folder / "adapter").string());
  models::convert_adapter(folder / "adapter", folder / "adapter.gguf");
  return read_file(folder / "adapter.gguf");
}

std::vector<std::string> seeds() {
  std::vector<std::string> files{join({part_of(0), part_of(1)})};
  for (const ModelConfig& config : tiny_configs()) files.push_back(model_of(config));
  ModelConfig wide = tiny_configs().at(1);
  wide.width = 32;
  files.push_back(model_of(wide, {.quantization = Quantization::Q4_0}));
  files.push_back(adapter_seed());
  return files;
}

/// All that `weft inspect` shows, and the values of each quantised tensor.
void look_through(const Gguf& file, std::size_t file_bytes) {
  for (const std::string& key : file.metadata().keys()) {
    const std::string value = file.metadata().describe(key);
    if (value.starts_with("string[")) (void)file.metadata().texts(key);
    if (value.starts_with("f32[") || value.starts_with("i32[")) (void)file.metadata().numbers(key);
  }
  ThreadPool pool(1);
  std::size_t bytes = 0;
  for (const StoredTensor& stored : file.tensors()) {
    models::HostTensor tensor(stored);
    bytes += tensor.bytes().size();
    if (quant::type_named(stored.type) && !tensor.bytes().empty()) tensor.recode(DType::F32, pool);
  }
  expect(bytes <= file_bytes, "no two tensors share bytes");
}

void read(std::string_view input) {
  const std::vector<std::string_view> parts = split(input, 2);
  if (!parts[1].empty()) {
    scratch_file("m-00001-of-00002.gguf", parts[0]);
    look_through(Gguf::open(scratch_file("m-00002-of-00002.gguf", parts[1])), input.size());
    return;
  }
  // A part at a time, as in a browser. Each then has its own allocation, whose ends ASan watches.
  const InputFile contents(input.size(), [input](std::uint64_t offset, std::span<std::byte> bytes) {
    expect(offset + bytes.size() <= input.size(), "nothing is read beyond the file");
    std::ranges::copy(bytes_of(input).subspan(offset, bytes.size()), bytes.begin());
  });
  const Gguf file = Gguf::from_file(contents, "model.gguf");
  look_through(file, input.size());
  if (models::is_gguf_adapter(file.metadata()))
    return score_some_ids(adapted_base().with_adapter(scratch_file("lora.gguf", input).string()));
  score_some_ids(load_on_cpu(models::ModelFile(file)));
}

const Parser parser("gguf", seeds, read);

}  // namespace
}  // namespace weft::fuzz
