#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "data/data_files.h"

namespace weft::data {

/// A part of a document: of a text file, or of the `text` of one record.
struct Piece {
  std::string text;  ///< Valid UTF-8, and never empty. The lines of a text file end in LF.
  bool starts_document;
  const Path* file;
};

inline constexpr std::size_t kPieceBytes = 256 << 10;

/// Passes the documents of `files` to `take` in pieces of at most `piece_bytes`, so that a file may
/// be larger than memory. A piece ends at the end of a word, where no token can continue.
/// `work` is what the listener's progress calls it.
void read_documents(const DataFiles& files, const Listener& listener, std::string_view work,
                    const std::function<void(Piece)>& take, std::size_t piece_bytes = kPieceBytes);

}  // namespace weft::data
