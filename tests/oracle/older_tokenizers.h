#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/ascii.h"
#include "oracle/answers.h"

namespace weft::test {

/// The contents, by name, of the files of "sentence_piece" or "byte_level" in older_tokenizers.py.
inline std::map<std::string, std::string> vocabulary_files(std::string_view vocabulary) {
  std::map<std::string, std::string> files;
  for (const Json& file : answers("older_tokenizers").at(vocabulary).members()) {
    const auto digits = file.as<std::string_view>();
    for (std::size_t i = 0; i < digits.size(); i += 2) {
      files[file.key()] +=
          static_cast<char>(ascii::parse<int>(digits.substr(i, 2), 16).value_or(0));
    }
  }
  return files;
}

}  // namespace weft::test
