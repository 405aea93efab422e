#include <weft/tokenizer.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "base/fail.h"
#include "base/utf8.h"
#include "formats/gguf.h"
#include "fuzz/fuzz.h"
#include "text/byte_spelling.h"
#include "text/gguf_tokenizer.h"
#include "text/hugging_face.h"

namespace weft::fuzz {
namespace {

using Ids = std::vector<std::int32_t>;

/// An input is a text and then these files. An empty one is absent.
constexpr std::array kFiles{"tokenizer.json",      "tokenizer_config.json",  "vocab.json",
                            "merges.txt",          "added_tokens.json",      "model.gguf",
                            "chat_template.jinja", "special_tokens_map.json"};

constexpr const char* kText = "<s> ab  a<x>ba\n12 é</s>";

constexpr std::string_view kLikeLlama2 = R"({
"added_tokens":[{"id":0,"content":"<unk>","special":true},
  {"id":1,"content":"<s>","special":true,"normalized":true},
  {"id":2,"content":"</s>","special":true,"rstrip":true},{"id":11,"content":"<x>","lstrip":true}],
"normalizer":{"type":"Sequence","normalizers":[{"type":"NFC"},{"type":"Prepend","prepend":"▁"},
  {"type":"Replace","pattern":{"String":" "},"content":"▁"}]},
"decoder":{"type":"Sequence","decoders":[{"type":"Metaspace"},{"type":"ByteFallback"}]},
"model":{"unk_token":"<unk>","fuse_unk":true,"byte_fallback":true,
  "vocab":{"<unk>":0,"<s>":1,"</s>":2,"<0x0A>":3,"▁":4,"a":5,"b":6,"é":7,"ab":8,"▁ab":9,"▁▁":10},
  "merges":["a b","▁ ab","▁ ▁"]}})";

constexpr std::string_view kWithPatterns = R"json({
"pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"Metaspace","prepend_scheme":"first"},
  {"type":"Digits"},
  {"type":"Split","behavior":"Isolated","pattern":{"Regex":"(?i:a|b)+|\\p{N}{1,3}|\\s+(?!\\S)"}}]},
"model":{"unk_token":"?","ignore_merges":true,"vocab":{"?":0,"▁":1,"a":2,"b":3,"ab":4,"ba":5},
  "merges":[["a","b"]]}})json";

constexpr const char* kVocabulary = R"({"a":0,"b":1,"Ġ":2,"ab":3,"Ġab":4,"<|endoftext|>":5})";
constexpr const char* kMerges = "#version: 0.2\na b\nĠ ab\n";

std::string as_json(const Tokenizer& tokenizer) {
  return join({kText, text::write_tokenizer(tokenizer.definition()).dump(),
               text::write_config(tokenizer.definition()).dump()});
}

std::string as_gguf(const Tokenizer& tokenizer, const std::string& text) {
  GgufMetadata metadata;
  write_gguf_metadata(tokenizer, tokenizer.size() + 1, metadata);
  const Path path = scratch_folder() / "seed.gguf";
  GgufWriter(path, metadata, {}).commit();
  return join({text, "", "", "", "", "", read_file(path)});
}

std::vector<std::string> seeds() {
  const Tokenizer llama = Tokenizer::from_json(
      kLikeLlama2,
      R"({"bos_token":"<s>","add_bos_token":true,"end_of_turn_ids":[11],"chat_template":"a"})");
  const char* config = R"({"add_prefix_space":true,"eos_token":{"content":"<e>"},
      "added_tokens_decoder":{"7":{"content":"<e>"}},
      "chat_template":[{"name":"default","template":"a"}]})";
  return {as_json(llama),
          as_json(Tokenizer::from_json(kWithPatterns)),
          as_json(Tokenizer::characters(kText, true)),
          as_json(Tokenizer::train_bpe(kText, 260)),
          as_gguf(llama, kText),
          as_gguf(Tokenizer::from_merges(kVocabulary, kMerges), "ab ab"),
          join({"ab ab", "", config, kVocabulary, kMerges, R"({"ba":6})", "", "b",
                R"({"pad_token":"<|endoftext|>"})"})};
}

/// Whether it works on bytes, and no stage changes, drops or renames any.
bool is_lossless(const text::Definition& definition) {
  const auto keeps_text = [&](const text::AddedToken& token) {
    return !token.strip_left && !token.strip_right &&
           (token.id >= std::ssize(definition.spellings) ||
            text::spelled_bytes(definition.spellings[token.id]) == token.text);
  };
  return definition.alphabet == text::Alphabet::Bytes && definition.normalizers.empty() &&
         definition.prefix_space == text::PrefixSpace::Never && !definition.fallback.unknown &&
         !definition.fallback.bytes && std::ranges::all_of(definition.added, keeps_text);
}

void check_ids(const Tokenizer& tokenizer, const Ids& ids) {
  TextStream stream(tokenizer);
  std::string streamed;
  std::string bytes;
  for (const std::int32_t id : ids) {
    expect(id >= 0 && id < tokenizer.size(), "ids are within the vocabulary");
    streamed += stream.push(id);
    bytes += tokenizer.token(id);
  }
  expect(streamed + stream.finish() == utf8::replace_invalid(bytes), "a stream gives the text");
}

void check_text(const Tokenizer& tokenizer, std::string_view text) {
  const std::array trusted{TextRange{text.size() / 4, text.size() / 2}};
  for (const Ids& ids : {tokenizer.encode(text), tokenizer.encode(text, SpecialTokens::Parse),
                         tokenizer.encode(text, trusted), tokenizer.encode_continuation(text)}) {
    check_ids(tokenizer, ids);
    if (is_lossless(tokenizer.definition())) {
      expect(tokenizer.decode(ids) == text, "bytes come back as they were");
    }
  }
  check_ids(tokenizer, tokenizer.encode_prompt(text));
}

void read(std::string_view input) {
  const std::vector<std::string_view> parts = split(input, 1 + kFiles.size());
  for (std::size_t i = 0; i < kFiles.size(); ++i) {
    if (!parts[i + 1].empty()) scratch_file(kFiles[i], parts[i + 1]);
  }
  const Path gguf = scratch_folder() / "model.gguf";
  const Tokenizer tokenizer = Tokenizer::load((is_file(gguf) ? gguf : scratch_folder()).string());
  check_ids(tokenizer, tokenizer.end_ids());
  (void)tokenizer.named_tokens();
  (void)tokenizer.fingerprint();
  (void)text::write_tokenizer(tokenizer.definition());
  (void)text::write_config(tokenizer.definition());

  check_text(tokenizer, parts[0]);
  // Its own tokens reach the merges that no fuzzed text would.
  Ids first(std::min(tokenizer.size(), 32));
  std::iota(first.begin(), first.end(), 0);
  std::erase_if(first, [&](std::int32_t id) { return tokenizer.definition().added_token(id); });
  check_text(tokenizer, tokenizer.decode(first));

  try {
    GgufMetadata metadata;
    write_gguf_metadata(tokenizer, tokenizer.size(), metadata);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unsupported) throw;  // GGUF cannot describe every seed.
  }
}

const Parser parser("tokenizer", seeds, read);

}  // namespace
}  // namespace weft::fuzz
