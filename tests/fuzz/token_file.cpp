#include "formats/token_file.h"

#include <algorithm>

#include "fuzz/fuzz.h"

namespace weft::fuzz {
namespace {

using Ids = std::vector<std::int32_t>;

std::string file_of(const Ids& ids) {
  const Path path = scratch_folder() / "seed.bin";
  write_token_file(path, ids);
  return read_file(path);
}

std::vector<std::string> seeds() {
  return {file_of({1, 2, 65535}), file_of({70000, 0, 3}), file_of({}), "bare ids"};
}

void read(std::string_view input) {
  constexpr std::int64_t kVocabulary = 100'000;
  const TokenFile file(scratch_file("tokens.bin", input));
  expect(file.size() <= std::ssize(input) / 2, "every id lies in the file");
  Ids ids(file.size());
  file.read(0, ids);
  Ids tail(ids.size() / 2);
  file.read(file.size() - std::ssize(tail), tail);
  expect(std::equal(tail.rbegin(), tail.rend(), ids.rbegin()), "a part reads as in the whole");
  file.check_ids(kVocabulary);
  for (const std::int32_t id : ids) expect(id >= 0 && id < kVocabulary, "checked ids are in range");
}

const Parser parser("token_file", seeds, read);

}  // namespace
}  // namespace weft::fuzz
