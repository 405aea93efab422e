#pragma once

#include <cstdint>
#include <string_view>

#include "base/fail.h"

namespace weft {

/// If `contents` are one of the things that people mistake for the file they need (a Git LFS
/// pointer, a web page, a PyTorch pickle, GGUF), throws an error that says which, and what to do.
void refuse_lookalike(std::string_view contents, std::string_view source);

/// Throws the error for weights that exist only in PyTorch's format.
[[noreturn]] void refuse_pickle(std::string_view source);

template <class... Parts>
[[noreturn]] void refuse_damaged(std::string_view source, const Parts&... fault) {
  fail(ErrorKind::InvalidFile, source, " is damaged (", fault..., "); get a fresh copy.");
}

[[noreturn]] void refuse_cut_off(std::string_view source, std::uint64_t size, std::uint64_t needed);

/// Refuses `source` if it has more `things` than one of the `limits` allows.
void require_at_most(std::uint64_t limit, std::uint64_t count, std::string_view source,
                     std::string_view things);

/// Whether `name`, read from a file or a server, can only mean a file directly within a folder.
[[nodiscard]] bool is_plain_file_name(std::string_view name);

}  // namespace weft
