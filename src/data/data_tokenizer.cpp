#include "data/data_tokenizer.h"

#include <functional>
#include <string>
#include <vector>

#include "base/ascii.h"
#include "base/utf8.h"
#include "data/documents.h"
#include "text/bpe_trainer.h"

namespace weft::data {
namespace {

using text::BpeTrainer;

/// Passes on all text of `corpus`, with a conversation as the plain template will lay it out.
/// Returns whether an end of text is needed.
bool read_text_of(const Corpus& corpus, const Listener& listener, std::string_view work,
                  const std::function<void(std::string_view)>& take) {
  for (const Record& record : corpus.records) {
    take(record.text);
    for (const Message& message : record.messages) {
      const char capital = static_cast<char>(message.role[0] - 'a' + 'A');
      take(record.kind == Record::Kind::Completion
               ? message.content
               : concat(capital, message.role.substr(1), ": ", message.content, '\n'));
    }
  }
  if (!corpus.records.empty()) return true;

  const Listener without_notices{.on_progress = listener.on_progress};  // `tokenise` gives them.
  std::int64_t documents = 0;
  read_documents(corpus.files, without_notices, work, [&](const Piece& piece) {
    documents += piece.starts_document ? 1 : 0;
    take(piece.text);
  });
  return documents > 1;
}

Tokenizer character_tokenizer(const Corpus& training, const Corpus& validation,
                              const Listener& listener) {
  constexpr char32_t kCodePoints = 0x110000;
  std::vector<bool> seen(kCodePoints);
  std::string characters;
  const auto add = [&](std::string_view text) {
    while (!text.empty()) {
      const utf8::Character next = utf8::first_character(text);
      if (!seen[next.code]) characters += text.substr(0, next.size);
      seen[next.code] = true;
      text.remove_prefix(next.size);
    }
  };
  bool needs_end = false;
  for (const Corpus* corpus : {&training, &validation}) {
    needs_end |= read_text_of(*corpus, listener, "Finding the characters", add);
  }
  require(!characters.empty(), "The data is empty; give `data` some text.");
  return Tokenizer::characters(characters, needs_end);
}

Tokenizer bpe_tokenizer(const Corpus& corpus, std::int32_t size, const Listener& listener) {
  BpeTrainer trainer;
  read_text_of(corpus, listener, "Counting the words",
               [&](std::string_view text) { trainer.add(text); });
  Tokenizer tokenizer(trainer.train(size));
  if (tokenizer.size() < size) {
    listener.notice("The tokenizer has ", tokenizer.size(), " tokens and not ", size,
                    ", since each word of the data is one token by then");
  }
  return tokenizer;
}

}  // namespace

std::optional<std::int32_t> bpe_size(std::string_view name) {
  const bool is_bare = name == "bpe" && !is_folder(Path(name));
  if (!name.starts_with("bpe:") && !is_bare) return std::nullopt;
  const std::int32_t size = is_bare ? 0 : ascii::parse<std::int32_t>(name.substr(4)).value_or(0);
  require(size >= BpeTrainer::kLeastSize && size <= BpeTrainer::kMostSize, "`tokenizer` ", name,
          " needs a size from ", BpeTrainer::kLeastSize, " to ", BpeTrainer::kMostSize,
          ", as in bpe:4096.");
  return size;
}

Tokenizer make_tokenizer(std::string_view name, const Corpus& training, const Corpus& validation,
                         const Listener& listener) {
  require(training.is_text(), "`tokenizer` ", name, " needs text, and `data` names token files.");
  const std::optional<std::int32_t> size = bpe_size(name);
  return size ? bpe_tokenizer(training, *size, listener)
              : character_tokenizer(training, validation, listener);
}

}  // namespace weft::data
