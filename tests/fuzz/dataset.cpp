// An input is a file's name and its contents, which go as far as a batch.

#include "data/dataset.h"

#include <algorithm>
#include <fstream>

#include "base/utf8.h"
#include "data/corpus.h"
#include "data/documents.h"
#include "fuzz/fuzz.h"
#include "support/files.h"

namespace weft::fuzz {
namespace {

using namespace std::string_literals;
using data::Corpus;

constexpr std::int64_t kContext = 24;
constexpr std::string_view kCacheIndex = "index.json";

/// A token for each byte, and the end of text.
const Tokenizer& tokenizer() {
  static const Tokenizer bytes = data::with_plain_template(Tokenizer::train_bpe("", 257));
  return bytes;
}

ThreadPool& pool() {
  static ThreadPool one(1);
  return one;
}

std::vector<std::string> seeds() {
  const std::string text = "The warp is held taut,\r\nand the weft goes over and under: voilà.\n";
  const std::string record = R"({"text": "The warp is held taut, and the weft goes over \u00e9."})";
  std::string wide = "\xFF\xFE";
  for (const char c : record) wide += {c, '\0'};
  std::vector<std::string> inputs{
      join({"a.txt", "\xEF\xBB\xBF" + text + "<|endoftext|>café"}),
      join({"a.txt", wide}),
      join({"a.jsonl", record + "\r\n\r\n" + record}),
      join({"a.json", "[\n" + record + ",\n" + record + "\n]\n"}),
      join({"a.json", "{\n" + record.substr(1) + "\n{\n" + record.substr(1)}),
      join({"a.csv", "Title\r\n\r\nQuestion;Answer\r\n\"a;\n\"\"b\";c\r\n;\r\nd;e"}),
      join({"a.jsonl", R"({"prompt": "Q", "chosen": "A", "rejected": "B"})"}),
      join({"a.jsonl", R"({"tools": [{"name": "t"}], "messages": [{"role": "assistant", )"
                       R"("reasoning": "R", "tool_calls": [{"name": "t", "arguments": {}}]}]})"
                       "\n" +
                           record}),
      join({"a.bin", std::string(64, '\0') + "\1\0\2\0"s}),
      join({std::string(kCacheIndex), R"({"shards":1,"tokens":6})"})};
  constexpr const char* kRichChat =
      R"({"system": "S", "messages": [{"role": "user", "content": [{"text": "Q"}]},)"
      R"( {"role": "assistant", "content": "A", "weight": 1, "tool_calls": []},)"
      R"( {"role": "customer", "content": "R"}, {"role": "assistant", "content": 4}]})";
  for (
      const std::string line :
      {kRichChat,
       R"({"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}]})",
       R"([{"role": "developer", "content": "Q"}, {"role": "assistant", "content": "A"}])",
       R"({"prompt": "Q", "completion": "A"})",
       R"({"prompt": "Q", "completion": "A<|endoftext|>", "documents": "[{}]", "label": true, "id": 1})",
       R"({"prompt": [{"role": "user", "content": "Q"}], "response": "A"})",
       R"({"instruction": "Q", "input": "I", "output": "A", "history": [["a", "b"]]})"}) {
    inputs.push_back(join({"a.jsonl", concat(line, '\n', record, '\n', line)}));
  }
  return inputs;
}

void check(const data::Batch& batch) {
  const auto is_id = [](std::int32_t id) { return id >= 0 && id < tokenizer().size(); };
  const auto is_target = [&](std::int32_t id) { return id == data::Batch::kNoTarget || is_id(id); };
  const auto is_position = [](std::int32_t position) { return position < kContext; };
  expect(std::ranges::all_of(batch.ids, is_id) && std::ranges::all_of(batch.targets, is_target),
         "a batch holds only the tokenizer's ids");
  expect(std::ranges::all_of(batch.positions, is_position), "positions lie within the context");
}

void use(const data::Dataset& data) {
  for (const std::int64_t step : {std::int64_t{1}, data.rows_per_epoch + 1}) {
    const data::Batch batch = data.batch(step, 1);
    expect(batch.target_count() > 0, "every row has something to learn");
    check(batch);
  }
  check(data.validation);
  expect(data.shown.size() >= 2 && !data.shown.is_target[0], "the example shown is a whole one");
}

void read_stream(const Corpus& corpus) {
  if (corpus.is_text()) {
    const auto check_piece = [](const data::Piece& piece) {
      expect(!piece.text.empty() && utf8::is_valid(piece.text), "a piece is whole characters");
    };
    data::read_documents(corpus.files, {}, "", check_piece, 16);
  }
  data::Batching settings{.context = kContext, .seed = 0};
  use(data::stream_dataset(corpus.is_text()
                               ? tokenise(corpus, tokenizer(), {scratch_folder()}, pool(), {})
                               : map_tokens(corpus.files, tokenizer().size(), {}),
                           std::nullopt, settings, {}));
}

void read_examples(Corpus& corpus) {
  static const data::ExampleEncoder encoder(tokenizer(), ChatTemplate(tokenizer()), 0, kContext);
  corpus.read_examples(data::Roles({"customer=user"}), {});
  data::Batching settings{.seed = 0};
  use(data::example_dataset({corpus.records, nullptr, encoder, kContext}, settings, pool(), {}));
}

/// Whatever its index says, a cache gives the tokens of its text.
void read_cache(std::string_view index) {
  static const test::TempFolder folder;
  static const Corpus corpus =
      Corpus::open({folder.write("a.txt", "abcdef").string()}, {}, pool(), {});
  const auto tokens = [] {
    const auto stream = tokenise(corpus, tokenizer(), {folder / "cache", 2}, pool(), {});
    return stream.read(0, stream.size());
  };
  static const std::vector<std::int32_t> expected = tokens();
  std::ofstream(data::list_folder(folder / "cache").at(0) / kCacheIndex, std::ios::binary) << index;
  expect(tokens() == expected, "a damaged cache is made again");
}

void read(std::string_view input) {
  const std::vector<std::string_view> parts = split(input, 2);
  if (parts[0] == kCacheIndex) return read_cache(parts[1]);
  const bool is_known =
      parts[0] == "a.json" || parts[0] == "a.bin" || parts[0] == "a.txt" || parts[0] == "a.csv";
  const Path file = scratch_file(is_known ? parts[0] : "a.jsonl", parts[1]);
  Corpus corpus = Corpus::open({file.string()}, {}, pool(), {});
  if (corpus.files[0].kind == data::FileKind::Records) read_examples(corpus);
  if (!corpus.has_replies()) read_stream(corpus);
}

const Parser parser("dataset", seeds, read);

}  // namespace
}  // namespace weft::fuzz
