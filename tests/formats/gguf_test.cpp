#include "formats/gguf.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "formats/gguf_encoding.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

using Texts = std::vector<std::string_view>;
using Entries = std::vector<GgufWriter::Entry>;

std::vector<float> floats_of(const StoredTensor& tensor) {
  std::vector<float> values(static_cast<std::size_t>(element_count(tensor.shape)));
  tensor.read(DType::F32, std::as_writable_bytes(std::span(values)));
  return values;
}

std::string u32(std::uint32_t value) { return gguf_bytes(value); }
std::string u64(std::uint64_t value) { return gguf_bytes(value); }

/// The parts of a file as the specification lays them out, for tests to alter.
struct Handmade {
  std::uint32_t version = 3;
  std::uint64_t tensor_count = 1;
  std::uint64_t key_count = 1;
  std::string keys = gguf_text("key") + u32(8) + gguf_text("value");
  std::string tensors = vector_at("x", 0);

  static std::string vector_at(std::string_view name, std::uint64_t offset,
                               std::uint64_t length = 3, std::uint32_t type = 0) {
    return gguf_text(name) + u32(1) + u64(length) + u32(type) + u64(offset);
  }

  [[nodiscard]] std::string bytes() const {
    std::string file = "GGUF" + u32(version) + u64(tensor_count) + u64(key_count) + keys + tensors;
    file.resize((file.size() + 31) / 32 * 32);
    return file + gguf_bytes(1.0F) + gguf_bytes(2.0F) + gguf_bytes(3.0F);
  }
};

testing::AssertionResult refuses(const std::string& bytes, std::string_view word,
                                 ErrorKind kind = ErrorKind::InvalidFile) {
  return fails([&] { (void)Gguf::from_memory(bytes_of(bytes), "m.gguf"); }, kind, {"m.gguf", word});
}

TEST(Gguf, ReadsEveryKindOfValueFromAnotherWriter) {
  WEFT_NEEDS_TEST_DATA();
  const Gguf file = Gguf::open(data_path("containers/dummy.gguf"));
  const GgufMetadata& metadata = file.metadata();
  const auto key = [](const char* name) { return concat("some.parameter.", name); };
  EXPECT_EQ(metadata.keys().size(), 15U);
  EXPECT_EQ(metadata.integer(key("uint8")), 0x12);
  EXPECT_EQ(metadata.integer(key("int8")), -0x13);
  EXPECT_EQ(metadata.integer(key("uint16")), 0x1234);
  EXPECT_EQ(metadata.integer(key("int16")), -0x1235);
  EXPECT_EQ(metadata.integer(key("uint32")), 0x12345678);
  EXPECT_EQ(metadata.integer(key("int32")), -0x12345679);
  EXPECT_EQ(metadata.integer(key("uint64")), 0x123456789ABCDEF0);
  EXPECT_EQ(metadata.integer(key("int64")), -0x123456789ABCDEF1);
  EXPECT_EQ(metadata.number(key("float32")), static_cast<double>(0.123456789F));
  EXPECT_EQ(metadata.number(key("float64")), 0.1234567890123456789);
  EXPECT_EQ(metadata.flag(key("bool")), true);
  EXPECT_EQ(metadata.text(key("string")), "hello world");
  EXPECT_EQ(metadata.integers(key("arr.i16")), (std::vector<std::int64_t>{1, 2, 3, 4}));
  EXPECT_EQ(metadata.numbers(key("arr.f32")).at(1), static_cast<double>(2.718F));
  EXPECT_EQ(metadata.texts(key("arr.str")), (Texts{"hello", "world", "!"}));
  EXPECT_EQ(metadata.describe(key("arr.str")), "string[3]");

  ASSERT_EQ(file.tensors().size(), 10U);
  EXPECT_EQ(file.at("tensor_0").shape, (Shape{4, 6, 8, 7}));
  float expected = 100;
  for (const StoredTensor& tensor : file.tensors()) {
    for (const float value : floats_of(tensor)) ASSERT_EQ(value, expected) << tensor.name;
    ++expected;
  }
}

TEST(Gguf, AnIdOfAllOnesMeansNoToken) {
  WEFT_NEEDS_TEST_DATA();
  const Gguf file = Gguf::open(data_path("stories260K.gguf"));
  EXPECT_EQ(file.metadata().token_id("tokenizer.ggml.eos_token_id"), 2);
  EXPECT_EQ(file.metadata().token_id("tokenizer.ggml.padding_token_id"), std::nullopt);
}

TEST(Gguf, ReadsVersionsTwoAndThreeAtAnyAddress) {
  for (const std::uint32_t version : {2U, 3U}) {
    const std::string shifted = ' ' + Handmade{.version = version}.bytes();
    const Gguf file = Gguf::from_memory(bytes_of(shifted).subspan(1));
    EXPECT_EQ(file.metadata().text("key"), "value");
    EXPECT_EQ(floats_of(file.at("x")), (std::vector<float>{1, 2, 3}));
  }
  EXPECT_TRUE(refuses(Handmade{.version = 1}.bytes(), "version 1", ErrorKind::Unsupported));
  EXPECT_TRUE(
      refuses(Handmade{.version = 3U << 24U}.bytes(), "big-endian", ErrorKind::Unsupported));
}

TEST(Gguf, NamesTypesThatItCannotComputeWith) {
  const auto type_of = [](std::uint32_t number) {
    const std::string bytes = Handmade{.tensors = Handmade::vector_at("x", 0, 256, number)}.bytes();
    return Gguf::from_memory(bytes_of(bytes + std::string(64, 0))).at("x").type;
  };
  EXPECT_EQ(type_of(16), "IQ2_XXS");
  EXPECT_EQ(type_of(999), "type 999");
}

TEST(Gguf, AValueOfTheWrongKindIsNamed) {
  GgufMetadata metadata("m.gguf");
  metadata.set_text("text", "7");
  metadata.set_integers("list", std::vector<std::int32_t>{1, 2});
  EXPECT_TRUE(fails([&] { (void)metadata.integer("text"); }, ErrorKind::InvalidFile,
                    {"text", "m.gguf", "an integer"}));
  EXPECT_TRUE(fails([&] { (void)metadata.integer("list"); }, ErrorKind::InvalidFile, {"i32[2]"}));
  EXPECT_EQ(metadata.integer("absent"), std::nullopt);
}

TEST(Gguf, SaysWhatElseAFileIs) {
  EXPECT_TRUE(refuses("version https://git-lfs.github.com/spec/v1\n", "Git LFS"));
  EXPECT_TRUE(refuses("<!DOCTYPE html>", "HTML"));
  EXPECT_TRUE(refuses("ggjt and so on", "not a GGUF file"));
}

TEST(Gguf, EveryPrefixIsCutOff) {
  const std::string whole = Handmade().bytes();
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_TRUE(refuses(whole.substr(0, size), "cut off")) << size;
  }
}

TEST(Gguf, ChecksEveryCountAndSize) {
  constexpr std::uint64_t kHuge = std::uint64_t{1} << 62U;
  const std::string key = gguf_text("key");
  const auto array_of = [](std::uint32_t type, std::uint64_t count) {
    return u32(type) + u64(count);
  };
  const std::vector<Handmade> damaged{
      {.tensor_count = kHuge},
      {.key_count = kHuge},
      {.keys = u64(~std::uint64_t{0})},
      {.keys = key + u32(13)},
      {.keys = key + u32(9) + array_of(4, kHuge)},
      {.keys = key + u32(9) + array_of(8, kHuge)},
      {.key_count = 2, .keys = Handmade().keys + Handmade().keys},
      {.keys = gguf_text("general.alignment") + u32(4) + u32(0)},
      {.keys = gguf_text("general.alignment") + u32(4) + u32(12)},
      {.tensors = Handmade::vector_at("x", 0, kHuge)},
      {.tensors = Handmade::vector_at("x", 0, ~std::uint64_t{0})},
      {.tensors = Handmade::vector_at("x", ~std::uint64_t{31})},
      {.tensors = Handmade::vector_at("x", 4, 1)},
      {.tensors = Handmade::vector_at("x", 0, 3, 8)},
      {.tensor_count = 2, .tensors = Handmade().tensors + Handmade::vector_at("y", 0)},
      {.tensor_count = 2, .tensors = Handmade().tensors + Handmade::vector_at("x", 0, 0)},
  };
  for (std::size_t i = 0; i < damaged.size(); ++i) {
    EXPECT_TRUE(refuses(damaged[i].bytes(), "damaged")) << i;
  }
}

TEST(Gguf, RefusesWhatExceedsALimitWithoutReadingIt) {
  const auto exceeds = [](const Handmade& parts, std::string_view limit) {
    const std::string start = parts.bytes();
    const InputFile huge(std::uint64_t{1} << 40U, [&](auto offset, std::span<std::byte> bytes) {
      ASSERT_TRUE(offset == 0 && bytes.size() <= 1U << 16U);
      std::memcpy(bytes.data(), start.data(), std::min(start.size(), bytes.size()));
    });
    return fails([&] { (void)Gguf::from_file(huge, "m.gguf"); }, ErrorKind::InvalidFile,
                 {"m.gguf", "limit", limit});
  };
  const std::string array = gguf_text("key") + u32(9);
  std::string nested = array;
  for (int i = 0; i < 100; ++i) nested += u32(9) + u64(1);
  EXPECT_TRUE(exceeds({.tensor_count = 400'001}, "400000 tensors"));
  EXPECT_TRUE(exceeds({.key_count = 65'537}, "65536 keys"));
  EXPECT_TRUE(exceeds({.keys = gguf_text("key") + u32(8) + u64(1U << 30U)}, "bytes of header"));
  EXPECT_TRUE(exceeds({.keys = array + u32(0) + u64(20'000'000)}, "items in an array"));
  EXPECT_TRUE(exceeds({.keys = nested}, "8 levels"));
  EXPECT_TRUE(exceeds({.keys = gguf_text(std::string(513, 'k'))}, "512 bytes in a name"));
  EXPECT_TRUE(exceeds({.tensors = gguf_text(std::string(513, 'x'))}, "512 bytes in a name"));
  EXPECT_TRUE(exceeds({.tensors = gguf_text("x") + u32(1U << 30U)}, "4 axes"));
}

TEST(Gguf, TakesAnyAlignmentThatIsAMultipleOfEight) {
  // The header has 90 bytes, so the data start at 96 with either alignment.
  const std::string bytes =
      Handmade{.keys = gguf_text("general.alignment") + u32(4) + u32(24)}.bytes();
  EXPECT_EQ(floats_of(Gguf::from_memory(bytes_of(bytes)).at("x")), (std::vector<float>{1, 2, 3}));
}

TEST(GgufWriter, WritesWhatTheSpecificationDescribes) {
  const TempFolder folder;
  GgufMetadata metadata;
  metadata.set_text("key", "value");
  GgufWriter writer(folder / "m.gguf", metadata, Entries{{"x", "F32", {3}}});
  writer.write(std::as_bytes(std::span<const float>(std::vector<float>{1, 2, 3})));
  writer.commit();
  EXPECT_EQ(read_file(folder / "m.gguf"), Handmade().bytes() + std::string(20, 0));
}

TEST(Gguf, ReadsOnlyWhatIsAskedForFromAFileThatIsNotInMemory) {
  constexpr std::uint64_t kFar = std::uint64_t{5} << 30U;
  const std::string value(100000, 'v');
  const std::string start = Handmade{.keys = gguf_text("key") + u32(8) + gguf_text(value),
                                     .tensors = Handmade::vector_at("x", kFar)}
                                .bytes();
  const std::string tensor = start.substr(start.size() - 12);
  const std::uint64_t tensor_at = start.size() - tensor.size() + kFar;
  std::uint64_t bytes_read = 0;
  const InputFile sparse(tensor_at + tensor.size(), [&](auto offset, std::span<std::byte> bytes) {
    bytes_read += bytes.size();
    for (std::byte& byte : bytes) {
      const char before = offset < start.size() ? start[offset] : '\0';
      byte = static_cast<std::byte>(offset < tensor_at ? before : tensor[offset - tensor_at]);
      ++offset;
    }
  });

  const Gguf file = Gguf::from_file(sparse, "m.gguf");
  EXPECT_EQ(file.metadata().text("key"), value);
  EXPECT_EQ(floats_of(file.at("x")), (std::vector<float>{1, 2, 3}));
  EXPECT_LT(bytes_read, 5 * start.size());
}

TEST(GgufWriter, AlignsTensorsThatComeInAnyPieces) {
  const TempFolder folder;
  GgufMetadata metadata;
  metadata.set_integer("general.alignment", 128);
  metadata.set_texts("words", std::vector<std::string>{"a", "", "bc"});
  const std::string data = std::string(68, 'q') + std::string(6, 'h');
  GgufWriter writer(folder / "m.gguf", metadata,
                    Entries{{"q", "Q8_0", {2, 32}}, {"h", "F16", {3}}});
  for (std::size_t at = 0; at < data.size(); at += 7) writer.write(bytes_of(data.substr(at, 7)));
  writer.commit();

  const Gguf file = Gguf::open(folder / "m.gguf");
  EXPECT_EQ(file.metadata().texts("words"), (Texts{"a", "", "bc"}));
  EXPECT_EQ(file.at("q").shape, (Shape{2, 32}));
  EXPECT_EQ(file.at("h").bytes.data() - file.at("q").bytes.data(), 128);
  file.evict(file.at("q").bytes);
  EXPECT_EQ(concat(text_of(file.at("q").bytes), text_of(file.at("h").bytes)), data);
}

TEST(GgufWriter, AnUnfinishedFileLeavesTheOldOne) {
  const TempFolder folder;
  const Path path = folder.write("m.gguf", "old");
  GgufWriter writer(path, GgufMetadata(), Entries{{"x", "F32", {3}}});
  writer.write(bytes_of("four"));
  EXPECT_TRUE(fails([&] { writer.commit(); }, ErrorKind::InvalidArgument, {"lack"}));
  EXPECT_EQ(read_file(path), "old");
}

class SplitGguf : public testing::Test {
 protected:
  SplitGguf() {
    write_part(first, 0, "b");
    write_part(second, 1, "a");
  }

  static void write_part(const Path& path, int number, const std::string& tensor) {
    GgufMetadata metadata;
    if (number == 0) metadata.set_text("general.name", "whole");
    metadata.set_integer("split.no", number);
    metadata.set_integer("split.count", 2);
    metadata.set_integer("split.tensors.count", 2);
    GgufWriter writer(path, metadata, Entries{{tensor, "I8", {1}}});
    writer.write(bytes_of(tensor));
    writer.commit();
  }

  static testing::AssertionResult refused(const Path& path, ErrorKind kind, std::string_view word) {
    return fails([&] { (void)Gguf::open(path); }, kind, {word});
  }

  const TempFolder folder;
  const Path first = folder / "m-00001-of-00002.gguf";
  const Path second = folder / "m-00002-of-00002.gguf";
};

TEST_F(SplitGguf, AnyPartOpensTheWhole) {
  for (const Path& path : {first, second}) {
    const Gguf file = Gguf::open(path);
    EXPECT_EQ(file.metadata().text("general.name"), "whole");
    EXPECT_EQ(concat(text_of(file.at("a").bytes), text_of(file.at("b").bytes)), "ab");
  }
}

TEST_F(SplitGguf, NamesAPartThatIsWrongMissingOrRenamed) {
  write_part(second, 0, "a");
  EXPECT_TRUE(refused(first, ErrorKind::InvalidFile, "not part 2 of 2"));
  std::filesystem::rename(second, folder / "m.gguf");
  EXPECT_TRUE(refused(first, ErrorKind::Io, "m-00002-of-00002.gguf"));
  EXPECT_TRUE(refused(folder / "m.gguf", ErrorKind::InvalidFile, "one of 2 parts"));
  EXPECT_TRUE(refuses(read_file(first), "one of 2 parts"));
}

}  // namespace
}  // namespace weft::test
