#pragma once

#include <weft/tokenizer.h>

#include <cstdint>
#include <string>
#include <vector>

#include "train/data_files.h"
#include "train/records.h"
#include "train/token_cache.h"

namespace weft::train {

/// The files of the training data or of the validation data, which may be none.
struct Corpus {
  DataFiles files;
  std::string hash;
  /// Empty unless `read_examples` has been called. Their places point into `files`.
  std::vector<Record> records{};

  [[nodiscard]] static Corpus open(const std::vector<std::string>& paths,
                                   const std::vector<Path>& excluded, ThreadPool& pool,
                                   const Listener& listener, const Reading& reading = {});
  [[nodiscard]] bool is_text() const { return !files.empty() && files[0].kind != FileKind::Tokens; }
  /// Whether a file begins with a record that is more than a text.
  [[nodiscard]] bool has_replies() const;
  /// Whether it is all records, and few enough to be held in memory.
  [[nodiscard]] bool is_few_records() const;

  /// Fills `records`. A text file is one record.
  void read_examples(const Roles& roles, const Listener& listener);
};

/// The tokens of text, with an end of text between documents if the tokenizer has one. They are
/// cached under the hashes of the corpus and the tokenizer; a damaged cache is made again.
[[nodiscard]] TokenStream tokenise(const Corpus& corpus, const Tokenizer& tokenizer,
                                   const TokenCache& cache, ThreadPool& pool,
                                   const Listener& listener);

/// The tokens of token files. An id that is not below `vocabulary` is refused.
[[nodiscard]] TokenStream map_tokens(const DataFiles& files, std::int64_t vocabulary,
                                     const Listener& listener);

}  // namespace weft::train
