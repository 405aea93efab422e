#include <weft/io.h>
#include <weft/ops.h>

#include <limits>
#include <numeric>

#include "base/fail.h"
#include "oracle/answers.h"
#include "support/devices.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

const std::vector<double> signed_values{1, -2, 3, -4, 5, -128};
const std::vector<double> unsigned_values{1, 2, 3, 4, 5, 255};
const std::vector<double> truths{1, 0, 1, 0, 0, 1};

/// A file that NumPy or the safetensors package wrote.
std::string reference(const std::string& name) {
  const auto hex = answers("tensor_files").get<std::string>(name);
  std::string bytes;
  for (std::size_t i = 0; i < hex.size(); i += 2) {
    bytes += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
  }
  return bytes;
}

std::string npy_with(const std::string& header, const std::string& elements = "") {
  return concat("\x93NUMPY\1", '\0', static_cast<char>(header.size() % 256),
                static_cast<char>(header.size() / 256), header, elements);
}

void expect_matrix(const Tensor& x, DType dtype, const std::vector<double>& values) {
  EXPECT_EQ(x.dtype(), dtype);
  EXPECT_EQ(x.shape(), (Shape{2, 3}));
  EXPECT_EQ(x.to_vector<double>(), values);
}

class TensorFiles : public testing::Test {
 protected:
  Tensor npy(const std::string& contents, const char* name = "x.npy") {
    return load_npy(folder_.write(name, contents).string(), device());
  }
  NamedTensors safetensors(const std::string& contents) {
    return load_safetensors(folder_.write("x.safetensors", contents).string(), device());
  }

  TempFolder folder_;
  const std::string out_ = (folder_ / "out").string();
};

TEST_F(TensorFiles, NpyKeepsOrWidensEachType) {
  for (const auto& [code, dtype] : std::map<std::string, DType>{{"f2", DType::F16},
                                                                {"f4", DType::F32},
                                                                {"f8", DType::F64},
                                                                {"i1", DType::I32},
                                                                {"i2", DType::I32},
                                                                {"i4", DType::I32},
                                                                {"i8", DType::I64},
                                                                {"u1", DType::I32},
                                                                {"u2", DType::I32},
                                                                {"u4", DType::U32},
                                                                {"u8", DType::I64}}) {
    SCOPED_TRACE(code);
    expect_matrix(npy(reference(code)), dtype, code[0] == 'u' ? unsigned_values : signed_values);
  }
  expect_matrix(npy(reference("b1")), DType::Bool, truths);
  EXPECT_EQ(npy(reference("vector")).to_vector<std::int64_t>(),
            (std::vector<std::int64_t>{(1LL << 53) + 1, std::numeric_limits<std::int64_t>::min()}));
}

TEST_F(TensorFiles, NpyComesInEveryVersionAndOrder) {
  std::vector<double> counting(24);
  std::iota(counting.begin(), counting.end(), 0);
  for (const char* name :
       {"version_2", "version_3", "fortran", "big_endian", "fortran_big_endian"}) {
    const Tensor cube = npy(reference(name));
    EXPECT_EQ(cube.shape(), (Shape{2, 3, 4})) << name;
    EXPECT_EQ(cube.to_vector<double>(), counting) << name;
  }
  const std::string other_writer = R"({"shape":(2L,),"fortran_order":True,"descr":"b1"})";
  EXPECT_EQ(npy(npy_with(other_writer, "\1\7")).to_vector<std::int32_t>(), (std::vector{1, 1}));
}

TEST_F(TensorFiles, NpyIsWrittenAsNumPyWritesIt) {
  for (const char* name : {"f2", "f4", "f8", "i4", "u4", "i8", "b1", "scalar", "vector", "empty"}) {
    save_npy(out_, npy(reference(name)));
    EXPECT_EQ(read_file(out_), reference(name)) << name;
  }
  save_npy(out_, cast(npy(reference("f4")), DType::BF16));
  EXPECT_EQ(read_file(out_), reference("f4"));
}

TEST_F(TensorFiles, NpyOfOtherThingsIsRefusedByName) {
  for (const auto& [name, word] : {std::pair{"complex", "<c8"},
                                   {"records", "records"},
                                   {"objects", "pickled"},
                                   {"huge_u8", "9223372036854775808"}}) {
    const std::string file = reference(name);
    EXPECT_TRUE(fails([&] { npy(file); }, ErrorKind::Unsupported, {"x.npy", word}));
  }
  std::string newer = reference("f4");
  newer[6] = 4;
  EXPECT_TRUE(fails([&] { npy(newer); }, ErrorKind::Unsupported, {"version 4"}));
  EXPECT_TRUE(fails([&] { npy("PK\3\4", "x.npz"); }, ErrorKind::Unsupported, {"unzip"}));
  EXPECT_TRUE(fails([&] { npy("1,2,3\n"); }, ErrorKind::InvalidFile, {"not a .npy file"}));
  EXPECT_TRUE(fails([&] { static_cast<void>(load_npy(out_, device())); }, ErrorKind::Io, {out_}));
}

TEST_F(TensorFiles, NpySizesAreCheckedAgainstTheFile) {
  std::string many_axes;
  for (int i = 0; i < 65; ++i) many_axes += "1,";
  for (const std::string shape :
       {"2,", "", "-1,", "1000000000000,", "4294967296, 4294967296", "0, 4611686018427387904",
        "99999999999999999999,", "1 1", ",", many_axes.c_str()}) {
    const std::string file =
        npy_with("{'descr': '>i2', 'fortran_order': True, 'shape': (" + shape + ")}", "abc");
    EXPECT_TRUE(fails([&] { npy(file); }, ErrorKind::InvalidFile, {"x.npy"})) << shape;
  }
  const std::string whole = reference("version_2");
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_TRUE(fails([&] { npy(whole.substr(0, size)); }, ErrorKind::InvalidFile)) << size;
  }
}

TEST_F(TensorFiles, NoChangeOfAnNpyHeaderDoesWorseThanThrow) {
  const std::string whole = reference("fortran_big_endian");
  for (std::size_t at = 0; at < 80; ++at) {
    for (const char byte : {'\0', '\xFF', '\'', '9', ')', '['}) {
      std::string changed = whole;
      changed[at] = byte;
      try {
        EXPECT_EQ(npy(changed).count(), 24);
      } catch (const Error& error) {
        EXPECT_TRUE(error.kind() == ErrorKind::InvalidFile ||
                    error.kind() == ErrorKind::Unsupported);
      }
    }
  }
}

TEST_F(TensorFiles, SafetensorsAreReadAndWrittenAsThePackageDoes) {
  const NamedTensors own = safetensors(reference("own_types"));
  ASSERT_EQ(own.size(), 8U);
  expect_matrix(own.at("a"), DType::I64, signed_values);
  expect_matrix(own.at("b"), DType::F64, signed_values);
  expect_matrix(own.at("c"), DType::F32, signed_values);
  expect_matrix(own.at("d"), DType::U32, unsigned_values);
  expect_matrix(own.at("e"), DType::I32, signed_values);
  expect_matrix(own.at("f"), DType::BF16, signed_values);
  expect_matrix(own.at("g"), DType::F16, signed_values);
  expect_matrix(own.at("h"), DType::Bool, truths);
  save_safetensors(out_, own);
  EXPECT_EQ(read_file(out_), reference("own_types"));

  const NamedTensors narrow = safetensors(reference("narrow_types"));
  expect_matrix(narrow.at("i8"), DType::I32, signed_values);
  expect_matrix(narrow.at("i16"), DType::I32, signed_values);
  expect_matrix(narrow.at("u8"), DType::I32, unsigned_values);
  EXPECT_TRUE(fails([&] { safetensors(reference("f8_weight")); }, ErrorKind::Unsupported,
                    {"weight", "F8_E4M3"}));
}

TEST_F(TensorFiles, SafetensorsHoldViewsEmptyTensorsAndMetadata) {
  const Tensor x = reshape(arange(6, DType::F32, device()), {2, 3});
  save_safetensors(
      out_,
      {{"mask", x > 2}, {"none", slice(x, 0, 0, 0)}, {"sum", sum(x)}, {"turned", transpose(x)}},
      {{"step", "7"}});
  const NamedTensors loaded = load_safetensors(out_, device());
  EXPECT_EQ(loaded.at("mask").to_vector<bool>(),
            (std::vector{false, false, false, true, true, true}));
  EXPECT_EQ(loaded.at("none").shape(), (Shape{0, 3}));
  EXPECT_EQ(loaded.at("sum").item<float>(), 15);
  EXPECT_TRUE(all_close(loaded.at("turned"), {0, 3, 1, 4, 2, 5}, 0));
  EXPECT_EQ(safetensors_metadata(out_).at("step"), "7");
}

TEST_F(TensorFiles, AFailedSaveLeavesTheOldFile) {
  WEFT_NEEDS_POSIX("limit on a file's size");
  const Tensor large = zeros({1000}, DType::F32, device());
  write_file(out_, "old");
  EXPECT_TRUE(fails([&] { save_safetensors(out_, {{"bias", Tensor()}}); },
                    ErrorKind::InvalidArgument, {"bias"}));
  {
    const FullDisk disk(1000);
    EXPECT_TRUE(fails([&] { save_npy(out_, large); }, ErrorKind::Io));
    EXPECT_TRUE(fails([&] { save_safetensors(out_, {{"x", large}}); }, ErrorKind::Io));
  }
  EXPECT_EQ(read_file(out_), "old");
}

}  // namespace
}  // namespace weft::test
