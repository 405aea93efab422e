#pragma once

#include <weft/tensor.h>

#include <map>
#include <string>

// Tensors in files that NumPy, PyTorch and others read and write. Saving replaces a file all at
// once: after a failure the old one is as it was. Loading trusts nothing that a file says. It keeps
// each type that Weft has; integers of 8 and 16 bits become i32, and u64 becomes i64 if it fits.

namespace weft {

/// Tensors by their names in a file.
using NamedTensors = std::map<std::string, Tensor>;

/// Computes `tensors` and writes them as one safetensors file, with any free text in `metadata`.
WEFT_API void save_safetensors(const std::string& path, const NamedTensors& tensors,
                               const std::map<std::string, std::string>& metadata = {});
/// Every tensor of a file, of an index of shards, or of a folder's `model.safetensors`.
[[nodiscard]] WEFT_API NamedTensors load_safetensors(const std::string& path, const Device& device);
/// The free text that such a file holds beside its tensors.
[[nodiscard]] WEFT_API std::map<std::string, std::string> safetensors_metadata(
    const std::string& path);

/// Writes a `.npy` file. NumPy has no bf16, so that is saved as f32, which holds it exactly.
WEFT_API void save_npy(const std::string& path, const Tensor& tensor);
/// The array of a `.npy` file.
[[nodiscard]] WEFT_API Tensor load_npy(const std::string& path, const Device& device);

}  // namespace weft
