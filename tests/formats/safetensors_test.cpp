#include "formats/safetensors.h"

#include <cmath>
#include <cstring>

#include "base/fail.h"
#include "base/half.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

using Floats = std::vector<float>;
using Halves = std::vector<std::uint16_t>;

template <class T>
std::string raw(const std::vector<T>& values) {
  return std::string(text_of(std::as_bytes(std::span(values))));
}

std::string file_of(const std::string& header, const std::string& data) {
  return raw<std::uint64_t>({header.size()}) + header + data;
}

std::string entry(std::string_view name, std::string_view type, const Shape& shape,
                  std::uint64_t begin, std::uint64_t end) {
  return concat("\"", name, R"(":{"dtype":")", type, R"(","shape":)", shape, R"(,"data_offsets":[)",
                begin, ",", end, "]}");
}

/// With the one tensor "t".
std::string file_with(std::string_view type, const Shape& shape, const std::string& data) {
  return file_of("{" + entry("t", type, shape, 0, data.size()) + "}", data);
}

template <class T>
std::vector<T> values_of(const StoredTensor& tensor, DType dtype,
                         Orientation orientation = Orientation::AsStored) {
  std::vector<T> values(element_count(tensor.shape));
  tensor.read(dtype, std::as_writable_bytes(std::span(values)), orientation);
  return values;
}

template <class T>
std::vector<T> values_in(const std::string& file, DType dtype,
                         Orientation orientation = Orientation::AsStored) {
  return values_of<T>(Safetensors::from_memory(bytes_of(file)).at("t"), dtype, orientation);
}

testing::AssertionResult refuses(const std::string& file, std::string_view words,
                                 ErrorKind kind = ErrorKind::InvalidFile) {
  return fails([&] { (void)Safetensors::from_memory(bytes_of(file), "m.st"); }, kind,
               {"m.st", words});
}

void save(const Path& path, const std::vector<std::pair<std::string, float>>& scalars) {
  std::vector<SafetensorsWriter::Entry> entries;
  entries.reserve(scalars.size());
  for (const auto& [name, value] : scalars) entries.push_back({name, DType::F32, {}});
  SafetensorsWriter writer(path, entries);
  for (const auto& [name, value] : scalars) writer.write(bytes_of(raw<float>({value})));
  writer.commit();
}

TEST(Safetensors, ReadsOtherWritersFiles) {
  WEFT_NEEDS_TEST_DATA();
  const auto ints = Safetensors::open(data_path("containers/tensor-1d-int32.safetensors"));
  EXPECT_EQ(values_of<int>(ints.tensors().at(0), DType::I32), (std::vector{1, 2, 3}));
  for (const auto& [name, rank] :
       {std::pair{"2d-float64", 2U}, {"3d-float32", 3U}, {"4d-float32", 4U}}) {
    const auto file =
        Safetensors::open(data_path(concat("containers/tensor-", name, ".safetensors")));
    EXPECT_EQ(file.tensors().at(0).shape.size(), rank);
  }
}

TEST(Safetensors, ConvertsBetweenFloats) {
  const std::string bf16 = file_with("BF16", {3}, raw(Halves{0x3F80, 0xC049, 0x4780}));
  EXPECT_EQ(values_in<float>(bf16, DType::F32), (Floats{1, -3.140625F, 65536}));
  const std::string f16 = file_with("F16", {2}, raw(Halves{0x3C00, 0xFBFF}));
  EXPECT_EQ(values_in<float>(f16, DType::F32), (Floats{1, -65504}));
  const std::string f32 = file_with("F32", {2}, raw(Floats{-2, INFINITY}));
  EXPECT_EQ(values_in<std::uint16_t>(f32, DType::F16), (Halves{0xC000, 0x7C00}));

  EXPECT_TRUE(fails([&] { values_in<std::uint16_t>(bf16, DType::F16); }, ErrorKind::Numeric,
                    {"65536", "f32"}));
  const std::string i64 = file_with("I64", {1}, std::string(8, '\0'));
  EXPECT_TRUE(fails([&] { values_in<float>(i64, DType::F32); }, ErrorKind::Unsupported, {"I64"}));
}

TEST(Safetensors, ReadsDataAtEveryAlignment) {
  const std::string header =
      concat("{", entry("h", "F16", {1}, 0, 2), ",", entry("t", "F32", {1, 2}, 2, 10), "}");
  for (std::size_t padding = 0; padding < 8; ++padding) {
    const std::string file =
        file_of(header + std::string(padding, ' '), raw(Halves{0x4000}) + raw(Floats{1.5F, -7}));
    EXPECT_EQ(values_in<float>(file, DType::F32), (Floats{1.5F, -7}));
    EXPECT_EQ(values_in<std::uint16_t>(file, DType::F16, Orientation::Transposed),
              (Halves{0x3E00, 0xC700}));
    EXPECT_EQ(values_of<float>(Safetensors::from_memory(bytes_of(file)).at("h"), DType::F32),
              Floats{2});
  }
}

TEST(Safetensors, ConvertsAndTransposesALargeOddMatrix) {
  constexpr std::int64_t kRows = 1031;
  constexpr std::int64_t kColumns = 517;
  Floats stored(kRows * kColumns);
  Floats transposed(stored.size());
  for (std::int64_t i = 0; i < kRows * kColumns; ++i) {
    transposed[i % kColumns * kRows + i / kColumns] = stored[i] = static_cast<float>(i % 2039);
  }
  const auto widened = [](const Halves& halves) {
    Floats floats(halves.size());
    f16_to_f32(halves, floats);
    return floats;
  };
  const std::string file = file_with("F32", {kRows, kColumns}, raw(stored));
  EXPECT_TRUE(values_in<float>(file, DType::F32) == stored);
  EXPECT_TRUE(values_in<float>(file, DType::F32, Orientation::Transposed) == transposed);
  EXPECT_TRUE(widened(values_in<std::uint16_t>(file, DType::F16)) == stored);
  EXPECT_TRUE(widened(values_in<std::uint16_t>(file, DType::F16, Orientation::Transposed)) ==
              transposed);
}

TEST(Safetensors, ChecksEverySize) {
  const std::string four(4, '\0');
  EXPECT_TRUE(refuses(file_with("F32", {2}, four), "does not match"));
  EXPECT_TRUE(refuses(file_with("F32", {-1, -1}, four), "does not match"));
  EXPECT_TRUE(refuses(file_with("F32", {std::int64_t{1} << 62, 4}, ""), "does not match"));
  EXPECT_TRUE(refuses(file_with("F32", {0, std::int64_t{1} << 62, 4}, ""), "does not match"));
  EXPECT_TRUE(refuses(file_with("F32", {1}, four) + "xy", "2 stray bytes"));
  EXPECT_TRUE(refuses(file_with("Q7", {1}, four), "Q7", ErrorKind::Unsupported));
  const auto two = [&](std::string_view second, std::uint64_t begin) {
    return file_of(concat("{", entry("a", "F32", {1}, 0, 4), ",",
                          entry(second, "F32", {1}, begin, begin + 4), "}"),
                   four + four);
  };
  EXPECT_TRUE(refuses(two("b", 2), "overlaps"));
  EXPECT_TRUE(refuses(two("b", UINT64_MAX - 4), "gap"));
  EXPECT_TRUE(refuses(two("a", 4), "twice"));
  EXPECT_TRUE(
      values_in<float>(file_with("F32", {0, 5}, ""), DType::F32, Orientation::Transposed).empty());
}

TEST(Safetensors, EveryTruncationIsCalledCutOff) {
  const std::string file = file_with("F32", {2}, raw(Floats{1, 2}));
  for (std::size_t size = 0; size < file.size(); ++size) {
    EXPECT_TRUE(refuses(file.substr(0, size), "cut off")) << size;
  }
}

TEST(Safetensors, SaysWhatAFileIsInstead) {
  using namespace std::string_literals;
  EXPECT_TRUE(refuses("version https://git-lfs.github.com/spec/v1\noid sha256:", "git lfs pull"));
  EXPECT_TRUE(refuses("\n<!DOCTYPE html><html>", "HTML"));
  EXPECT_TRUE(refuses("PK\x03\x04\0\0\0\0\0\0\0\0"s, "PyTorch", ErrorKind::Unsupported));
  EXPECT_TRUE(refuses("GGUF\x03\0\0\0\0\0\0\0"s, "GGUF", ErrorKind::InvalidFile));
  EXPECT_TRUE(refuses("First Citizen: Before we proceed", "not a safetensors file"));

  const TempFolder folder;
  const auto open = [&] { (void)Safetensors::open(folder.path()); };
  EXPECT_TRUE(fails(open, ErrorKind::Io, {"model.safetensors"}));
  folder.write("pytorch_model.bin", "");
  EXPECT_TRUE(fails(open, ErrorKind::Unsupported, {"pytorch_model.bin", "save_pretrained"}));
}

TEST(Safetensors, TheIndexAloneDecidesAmongShards) {
  const TempFolder folder;
  save(folder / "1.safetensors", {{"a", 1}, {"b", -1}, {"unlisted", -1}});
  save(folder / "2.safetensors", {{"b", 2}});
  save(folder / "stray.safetensors", {{"a", -1}});
  const auto open = [&](std::string_view shard_of_b) {
    folder.write("model.safetensors.index.json",
                 concat(R"({"weight_map": {"b": ")", shard_of_b, R"(", "a": "1.safetensors"}})"));
    return Safetensors::open(folder.path());
  };
  const Safetensors model = open("2.safetensors");
  EXPECT_EQ(model.tensors().size(), 2U);
  EXPECT_EQ(values_of<float>(model.at("a"), DType::F32), Floats{1});
  EXPECT_EQ(values_of<float>(model.at("b"), DType::F32), Floats{2});

  EXPECT_TRUE(fails([&] { open("3.safetensors"); }, ErrorKind::Io, {"3.safetensors", "missing"}));
  EXPECT_TRUE(fails([&] { open("stray.safetensors"); }, ErrorKind::InvalidFile, {"no tensor b"}));
  EXPECT_TRUE(fails([&] { open("../2.safetensors"); }, ErrorKind::InvalidFile, {"same folder"}));
}

TEST(SafetensorsWriter, WritesTheSpecifiedLayout) {
  const TempFolder folder;
  const std::vector<SafetensorsWriter::Entry> entries{{"w", DType::F32, {1, 2}},
                                                      {"b", DType::F16, {1}}};
  SafetensorsWriter writer(folder / "m", entries, {{"step", "7"}});
  const std::string data = raw(Floats{1, 2}) + raw(Halves{0x3C00});
  writer.write(bytes_of(data).first(3));
  EXPECT_TRUE(fails([&] { writer.commit(); }, ErrorKind::InvalidArgument, {"lack 7 bytes"}));
  EXPECT_TRUE(
      fails([&] { writer.write(bytes_of(data)); }, ErrorKind::InvalidArgument, {"room for 7"}));
  writer.write(bytes_of(data).subspan(3));
  writer.commit();

  std::string header = R"({"__metadata__":{"format":"pt","step":"7"},)"
                       R"("w":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]},)"
                       R"("b":{"dtype":"F16","shape":[1],"data_offsets":[8,10]}})";
  while (header.size() % 8 != 0) header += ' ';
  EXPECT_EQ(read_file(folder / "m"), file_of(header, data));
  EXPECT_EQ(Safetensors::open(folder / "m").metadata().at("step"), "7");
  EXPECT_TRUE(fails([&] { save(folder / "m", {{"a", 1}, {"a", 2}}); }, ErrorKind::InvalidArgument,
                    {"taken"}));
}

TEST(Safetensors, RefusesToReadOrWriteWhatExceedsALimit) {
  const TempFolder folder;
  const auto exceeds = [](const Path& path, std::string_view limit) {
    return fails([&] { (void)Safetensors::open(path); }, ErrorKind::InvalidFile, {"limit", limit});
  };
  const std::vector<SafetensorsWriter::Entry> entries{{"t", DType::Bool, Shape(65, 1)},
                                                      {std::string(513, 't'), DType::Bool, {}}};
  for (const auto& wrong : entries) {
    const std::string header = "{" + entry(wrong.name, "BOOL", wrong.shape, 0, 1) + "}";
    EXPECT_TRUE(exceeds(folder.write("m", file_of(header, "1")),
                        wrong.shape.empty() ? "512 bytes" : "64 axes"));
    EXPECT_REFUSED(SafetensorsWriter(folder / "m", {&wrong, 1}), "at most");
  }

  std::filesystem::resize_file(folder.write("m", raw<std::uint64_t>({100'000'001}) + '{'),
                               100'000'009);
  EXPECT_TRUE(exceeds(folder / "m", "bytes of header"));

  std::string index = R"({"weight_map": {"t": "s")";
  for (int i = 0; i < 4096; ++i) index += concat(",\"t", i, "\":\"s", i, '"');
  EXPECT_TRUE(exceeds(folder.write("index.json", index + "}}"), "4096 shards"));
}

}  // namespace
}  // namespace weft::test
