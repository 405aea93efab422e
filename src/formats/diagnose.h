#pragma once

#include <string_view>

namespace weft {

/// If `contents` are one of the things that people mistake for the file they need (a Git LFS
/// pointer, a web page, a PyTorch pickle, GGUF), throws an error that says which, and what to do.
void refuse_lookalike(std::string_view contents, std::string_view source);

/// Throws the error for weights that exist only in PyTorch's format.
[[noreturn]] void refuse_pickle(std::string_view source);

/// Throws the error for a GGUF file.
[[noreturn]] void refuse_gguf(std::string_view source);

/// Whether `name`, read from a file or a server, can only mean a file directly within a folder.
[[nodiscard]] bool is_plain_file_name(std::string_view name);

}  // namespace weft
