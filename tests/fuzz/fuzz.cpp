// libFuzzer's entry points. It leaves flags that start with two dashes to us:
//
//   weft_fuzz --parser=NAME [LIBFUZZER FLAGS...] CORPUS   adds the seeds to that folder, and fuzzes
//   weft_fuzz --parser=NAME FILE                          replays one input

#include "fuzz/fuzz.h"

#include <weft/error.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <map>
#include <span>

#include "base/fail.h"
#include "support/files.h"

namespace weft::fuzz {
namespace {

constexpr std::string_view kSeparator = "\n<<next file>>\n";

struct Functions {
  Parser::Seeds seeds = nullptr;
  Parser::Read read = nullptr;
};

std::map<std::string_view, Functions>& parsers() {
  static std::map<std::string_view, Functions> all;
  return all;
}

Functions chosen;
bool scratch_is_used = false;

const Path& scratch_root() {
  static const test::TempFolder folder;
  return folder.path();
}

void read_afresh(std::string_view input) {
  if (std::exchange(scratch_is_used, false)) {
    for (const auto& entry : std::filesystem::directory_iterator(scratch_root())) {
      std::filesystem::remove_all(entry);
    }
  }
  chosen.read(input);
}

/// A seed that is refused would leave the fuzzer at the parser's first check, so that throws.
void plant_seeds(const Path& corpus) {
  int count = 0;
  for (const std::string& seed : chosen.seeds()) {
    read_afresh(seed);
    write_file(corpus / concat("seed-", count++), seed);
  }
}

void start(std::span<char*> arguments) {
  constexpr std::string_view kFlag = "--parser=";
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(kFlag)) chosen = parsers()[argument.substr(kFlag.size())];
  }
  if (!chosen.read) {
    std::cerr << "Choose --parser=NAME from:";
    for (const auto& [name, functions] : parsers()) {
      if (functions.read) std::cerr << ' ' << name;
    }
    std::cerr << '\n';
    std::exit(2);
  }
  if (is_folder(arguments.back())) plant_seeds(arguments.back());
}

}  // namespace

Parser::Parser(std::string_view name, Seeds seeds, Read read) { parsers()[name] = {seeds, read}; }

const Path& scratch_folder() {
  scratch_is_used = true;
  return scratch_root();
}

// Not `write_file`, which would wait for the disk at every input.
Path scratch_file(std::string_view name, std::string_view contents) {
  Path path = scratch_folder() / name;
  create_folder(path.parent_path());
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

std::string join(const std::vector<std::string>& parts) {
  std::string input;
  for (const std::string& part : parts) input += concat(part, kSeparator);
  return input;
}

std::vector<std::string_view> split(std::string_view input, std::size_t count) {
  std::vector<std::string_view> parts(count);
  for (std::string_view& part : parts) {
    part = input.substr(0, input.find(kSeparator));
    input.remove_prefix(std::min(input.size(), part.size() + kSeparator.size()));
  }
  return parts;
}

void expect(bool promise, std::string_view what) {
  if (promise) return;
  std::cerr << "Broken promise: " << what << '\n';
  std::abort();
}

}  // namespace weft::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer and the sanitizers choose these names.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  weft::fuzz::start({*arguments, static_cast<std::size_t>(*count)});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    weft::fuzz::read_afresh({reinterpret_cast<const char*>(data), size});
  } catch (const weft::Error& error) {
    weft::fuzz::expect(*error.what() != '\0', "a refusal gives its reason");
  }
  return 0;
}

// ASan's own store of freed memory would otherwise count a quarter of the 1 GiB.
extern "C" const char* __asan_default_options() { return "quarantine_size_mb=32"; }
// NOLINTEND(readability-identifier-naming)
