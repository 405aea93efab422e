#pragma once

#include <weft/language_model.h>

#include <map>
#include <span>
#include <string>
#include <vector>

namespace weft::models {

/// Several adapters of one base as the parameters of a single one; see `nn::AdapterChoice`. Each is
/// padded with zeros to the largest rank and to the layers of all, and its scale is moved into B.
class AdapterStack {
 public:
  /// Throws unless each of `adapted` is `base` with an adapter. Both must outlive this.
  AdapterStack(const LanguageModel& base, std::span<const LanguageModel> adapted);

  [[nodiscard]] const nn::LoraConfig& config() const { return config_; }
  [[nodiscard]] Tensor read(const nn::ParameterSpec& spec) const;

 private:
  struct Member {
    const nn::LoraConfig* config;
    std::map<std::string, Tensor> values;  ///< Of its own parameters.
  };

  [[nodiscard]] Tensor matrix_of(const Member& member, const nn::ParameterSpec& spec) const;
  [[nodiscard]] Tensor token_rows_of(const Member& member, const std::string& name) const;

  const LanguageModel& base_;
  std::vector<Member> members_;
  std::int64_t experts_ = 1;
  nn::LoraConfig config_{.rank = 1};
};

}  // namespace weft::models
