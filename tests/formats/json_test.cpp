#include "formats/json.h"

#include <cmath>

#include "formats/json_file.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

Json parse(std::string_view text) { return Json::parse(text, "config.json"); }

testing::AssertionResult refuses(std::string_view text, std::string_view words) {
  return fails([&] { (void)parse(text); }, ErrorKind::InvalidFile, {"config.json", words});
}

template <class T>
testing::AssertionResult refuses_as(std::string_view value, std::string_view words) {
  const Json json = parse("{\"n\": " + std::string(value) + "}");
  return fails([&] { (void)json.get<T>("n"); }, ErrorKind::InvalidFile,
               {"config.json", "\"n", words});
}

TEST(Json, GetsTypedValues) {
  const Json json = parse(R"({"n": 1, "n": -12, "x": 1e-5, "whole": 1e3, "s": "\ud83d\ude00",
                              "on": true, "none": null, "ids": [1, 2]})");
  EXPECT_EQ(json.get<int>("n"), -12);
  EXPECT_EQ(json.get<double>("n"), -12.0);
  EXPECT_EQ(json.get<float>("x"), 1e-5F);
  EXPECT_EQ(json.get<unsigned>("whole"), 1000U);
  EXPECT_EQ(json.get<std::string>("s"), "\U0001F600");
  EXPECT_TRUE(json.get("on", false));
  EXPECT_EQ(json.get("none", 7), 7);
  EXPECT_EQ(json.get("absent", 8), 8);
  EXPECT_EQ(json.get<std::vector<int>>("ids"), (std::vector{1, 2}));
}

TEST(Json, AWrongValueIsNamedWithItsFileAndKey) {
  EXPECT_TRUE(refuses_as<int>("\"12\"", "whole number"));
  EXPECT_TRUE(refuses_as<int>("1.5", "whole number"));
  EXPECT_TRUE(refuses_as<int>("2147483648", "2147483647"));
  EXPECT_TRUE(refuses_as<std::int64_t>("9223372036854775808", "between"));
  EXPECT_TRUE(refuses_as<std::uint64_t>("-1", "between 0"));
  EXPECT_TRUE(refuses_as<std::uint64_t>("1e30", "between 0"));
  EXPECT_TRUE(refuses_as<float>("1e39", "between"));
  EXPECT_TRUE(refuses_as<bool>("0", "true or false"));
  EXPECT_TRUE(refuses_as<std::vector<int>>("[1, null]", "n[1]"));
  EXPECT_TRUE(fails([] { (void)parse("{}").at("n_layer"); }, ErrorKind::InvalidFile,
                    {"config.json", "n_layer"}));
  EXPECT_TRUE(fails([] { (void)parse("[]").find("n"); }, ErrorKind::InvalidFile, {"an object"}));
}

TEST(Json, BadTextIsDiagnosed) {
  EXPECT_TRUE(refuses("", "empty"));
  EXPECT_TRUE(refuses("{\"a\": [1,", "cut off"));
  EXPECT_TRUE(refuses("{\n  \"a\": 1,\n}", "line 3, column 1"));
  EXPECT_TRUE(refuses("{} x", "column 4"));
  EXPECT_TRUE(refuses("\"caf\xE9 \"", "not UTF-8"));
  EXPECT_TRUE(refuses("[1e999]", "column"));
  EXPECT_TRUE(refuses(std::string(100000, '['), "128 levels"));
  EXPECT_TRUE(refuses("<!DOCTYPE html>", "HTML"));
  EXPECT_TRUE(refuses("version https://git-lfs.github.com/spec/v1\n", "LFS"));
}

TEST(Json, AZeroByteIsNoEnd) {
  EXPECT_TRUE(refuses({"{}\0junk", 7}, "not UTF-8 at column 3"));
  EXPECT_TRUE(refuses({"{\0}\0", 4}, "not UTF-8 at column 2"));
}

TEST(Json, TooManyValuesAreRefusedBeforeAnyIsMade) {
  const std::string commas(4'000'000, ',');
  EXPECT_TRUE(refuses("[" + commas, "4000000 JSON values"));
  EXPECT_EQ(parse("\"\\\"" + commas + '"').as<std::string_view>().size(), commas.size() + 1);
}

TEST(Json, AFileIsReadAsPeopleSaveItUnlessItIsTooLarge) {
  using namespace std::string_view_literals;
  const TempFolder folder;
  for (const std::string_view text : {"[1]"sv, "\xEF\xBB\xBF[\r\n1\r\n]\r\n\r\n"sv,
                                      "\xFF\xFE[\0001\0]\0"sv, "\xFE\xFF\0[\0001\0]"sv}) {
    EXPECT_EQ(read_json_file(folder.write("é b.json", text)), Json::array({1}));
  }
  std::filesystem::resize_file(folder / "é b.json", 100'000'001);
  EXPECT_TRUE(fails([&] { (void)read_json_file(folder / "é b.json"); }, ErrorKind::InvalidFile,
                    {"b.json", "limit of 100000000 bytes"}));
}

TEST(Json, DumpsInOrder) {
  Json json = Json::object({{"z", 1}, {"a", Json::array({true, nullptr})}, {"e", Json::object()}});
  json.set("z", "\"\n\xFF");
  EXPECT_EQ(json.dump(), "{\"z\":\"\\\"\\n\uFFFD\",\"a\":[true,null],\"e\":{}}");
  EXPECT_EQ(Json::object({{"a", Json::array({1})}}).dump(2), "{\n  \"a\": [\n    1\n  ]\n}");
  EXPECT_EQ(Json::array({0.1F, 2.0, NAN, -HUGE_VAL}).dump(), "[0.1,2.0,null,null]");
}

TEST(Json, NumbersRoundTripExactly) {
  const auto round_trip = []<class T>(T value) {
    EXPECT_EQ(parse(Json(value).dump()).as<T>(), value);
  };
  for (const double value : {0.1 + 0.2, 5e-324, 1.7976931348623157e308, -1.0 / 3})
    round_trip(value);
  for (const float value : {1.0F / 3, 7.038531e-26F, 1e-45F, 3.4028235e38F}) round_trip(value);
  round_trip(UINT64_MAX);
  round_trip(INT64_MIN);
}

TEST(Json, ComparesByValue) {
  EXPECT_TRUE(parse(R"({"a": 1, "b": [2.0]})") == parse(R"({"b": [2], "a": 1})"));
  EXPECT_FALSE(parse(R"({"a": 1})") == parse(R"({"a": 1, "b": 1})"));
  EXPECT_FALSE(Json(-1) == Json(UINT64_MAX));
  EXPECT_FALSE(Json(0) == Json(false));
}

}  // namespace
}  // namespace weft::test
