#include "data/token_stream.h"

#include <algorithm>

#include "base/fail.h"

namespace weft::data {

TokenStream::TokenStream(std::vector<std::int32_t> ids) : end_(std::ssize(ids)) {
  parts_->push_back({end_, std::move(ids)});
}

TokenStream::TokenStream(const std::vector<TokenFile>& files) {
  for (const TokenFile& file : files) {
    end_ += file.size();
    parts_->push_back({end_, file});
  }
}

TokenStream TokenStream::slice(std::int64_t begin, std::int64_t end) const {
  TokenStream result = *this;
  result.begin_ = begin_ + begin;
  result.end_ = begin_ + end;
  return result;
}

void TokenStream::read(std::int64_t first, std::span<std::int32_t> ids) const {
  require(first >= 0 && first + std::ssize(ids) <= size(), "Cannot read ", ids.size(),
          " tokens from position ", first, " of ", size(), '.');
  std::int64_t position = begin_ + first;
  while (!ids.empty()) {
    const auto part = std::ranges::upper_bound(*parts_, position, {}, &Part::end);
    const std::int64_t offset = position - (part == parts_->begin() ? 0 : std::prev(part)->end);
    const std::int64_t count = std::min<std::int64_t>(std::ssize(ids), part->end - position);
    if (const auto* file = std::get_if<TokenFile>(&part->tokens)) {
      file->read(offset, ids.first(count));
    } else {
      std::copy_n(std::get<1>(part->tokens).begin() + offset, count, ids.begin());
    }
    ids = ids.subspan(count);
    position += count;
  }
}

std::vector<std::int32_t> TokenStream::read(std::int64_t first, std::int64_t count) const {
  std::vector<std::int32_t> ids(count);
  read(first, ids);
  return ids;
}

}  // namespace weft::data
