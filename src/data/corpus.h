#pragma once

#include <weft/tokenizer.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "data/data_files.h"
#include "data/examples.h"
#include "data/records.h"
#include "data/token_cache.h"

namespace weft::data {

/// The files of the training data or of the validation data, which may be none.
struct Corpus {
  DataFiles files;
  std::string hash;
  /// Empty unless `read_examples` has been called. Their places point into `files`.
  std::vector<Record> records{};

  [[nodiscard]] static Corpus open(const std::vector<std::string>& paths,
                                   const std::vector<Path>& excluded, ThreadPool& pool,
                                   const Listener& listener, const Reading& reading = {},
                                   Use use = Use::Training);
  [[nodiscard]] bool is_text() const { return !files.empty() && files[0].kind != FileKind::Tokens; }
  /// Whether a file begins with a record that is more than a text.
  [[nodiscard]] bool has_replies() const;

  /// Fills `records`. A text file is one record.
  void read_examples(const Roles& roles, const Listener& listener);
  /// The same only if it is all records, and few enough to be held in memory.
  [[nodiscard]] bool read_if_few_records(const Roles& roles);
  /// Whether any of `records` is of this kind.
  [[nodiscard]] bool holds(Record::Kind kind) const {
    return std::ranges::count(records, kind, &Record::kind) > 0;
  }
};

/// The encoder for the records of these corpora. If they have conversations and `tokenizer` has no
/// chat template, it gets a plain one, which the encoder's own tokenizer then has.
[[nodiscard]] ExampleEncoder encoder_for(std::initializer_list<const Corpus*> corpora,
                                         Tokenizer tokenizer, std::time_t now, std::int64_t context,
                                         const Listener& listener);

/// The tokens of text, with an end of text between documents if the tokenizer has one. They are
/// cached under the hashes of the corpus and the tokenizer; a damaged cache is made again.
[[nodiscard]] TokenStream tokenise(const Corpus& corpus, const Tokenizer& tokenizer,
                                   const TokenCache& cache, ThreadPool& pool,
                                   const Listener& listener);

/// The tokens of token files. An id that is not below `vocabulary` is refused.
[[nodiscard]] TokenStream map_tokens(const DataFiles& files, std::int64_t vocabulary,
                                     const Listener& listener);

}  // namespace weft::data
