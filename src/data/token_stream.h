#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "formats/token_file.h"

namespace weft::data {

/// A sequence of tokens, in mapped files or in memory. Copies and slices share them.
class TokenStream {
 public:
  TokenStream() = default;
  explicit TokenStream(std::vector<std::int32_t> ids);
  /// The files, one after another.
  explicit TokenStream(const std::vector<TokenFile>& files);

  [[nodiscard]] std::int64_t size() const { return end_ - begin_; }
  [[nodiscard]] TokenStream slice(std::int64_t begin, std::int64_t end) const;

  /// Fills `ids` with the tokens from `first` on.
  void read(std::int64_t first, std::span<std::int32_t> ids) const;
  [[nodiscard]] std::vector<std::int32_t> read(std::int64_t first, std::int64_t count) const;

 private:
  struct Part {
    std::int64_t end;
    std::variant<TokenFile, std::vector<std::int32_t>> tokens;
  };

  std::shared_ptr<std::vector<Part>> parts_ = std::make_shared<std::vector<Part>>();
  std::int64_t begin_ = 0;
  std::int64_t end_ = 0;
};

}  // namespace weft::data
