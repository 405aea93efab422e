#pragma once

#include <weft/language_model.h>

#include <variant>

#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "models/placement.h"

namespace weft::models {

/// Marks that Weft leaves in the metadata of a file, in either format, for what its weights no
/// longer show. Each is a text, and counts if it is there.
namespace marks {
/// The f16 matrices were quantised before, so nothing says that the model fits f16's range.
inline constexpr const char* kDecoded = "weft.decoded";
/// An adapter was merged in, whose small changes a careless rounding could undo.
inline constexpr const char* kMerged = "weft.merged";
/// That was done over a quantised base, so the weights still lie close to its grid.
inline constexpr const char* kMergedOverBlocks = "weft.merged_over_blocks";
}  // namespace marks

/// A model on disk or in memory, in either format. It gives each parameter as transformers has it.
class ModelFile {
 public:
  /// A Hugging Face folder or a GGUF file. An adapter's folder gives its base alone.
  [[nodiscard]] static ModelFile open(const Path& model);
  /// Either refuses a tensor that the network would leave unused, unless its family `may_skip` it.
  /// A stored head that differs from the embedding is untied, as it is in transformers.
  ModelFile(ModelConfig config, Safetensors weights);
  explicit ModelFile(Gguf file);

  [[nodiscard]] const ModelConfig& config() const { return config_; }
  /// Null for safetensors.
  [[nodiscard]] const Gguf* gguf() const { return std::get_if<Gguf>(&file_); }

  [[nodiscard]] bool has_mark(std::string_view mark) const;

  /// How a parameter is stored. Throws if it is missing, or has another
  /// shape, or a type that Weft lacks.
  [[nodiscard]] Encoding encoding_of(const nn::ParameterSpec& spec) const;
  /// A parameter in its `held_shape`. Its bytes may be the file's. `order` is as in
  /// `HostTensor::recode`.
  [[nodiscard]] HostTensor read(const nn::ParameterSpec& spec, const Encoding& encoding,
                                ThreadPool& pool, std::optional<nn::ColumnOrder> order = {}) const;
  [[nodiscard]] Placement placement_of(const nn::ParameterSpec& spec) const {
    return locate(spec).placement;
  }
  /// Gives back the memory that reading a parameter has taken.
  void evict(const nn::ParameterSpec& spec) const;

 private:
  [[nodiscard]] const TensorFile& tensors() const;
  /// The tensors that hold a parameter.
  struct Found {
    Placement placement;
    std::vector<const StoredTensor*> tensors;  ///< Empty if it is missing.
  };

  [[nodiscard]] Found search(const nn::ParameterSpec& spec) const;
  /// Throws unless they are there, in the right shapes.
  [[nodiscard]] Found locate(const nn::ParameterSpec& spec) const;
  void refuse_unused_tensors(std::string_view remedy) const;

  ModelConfig config_;
  std::variant<Safetensors, Gguf> file_;
};

}  // namespace weft::models
