#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::hub {

/// A model on the hub: owner/name, owner/name:FILE.gguf or owner/name:TAG, perhaps after "hf.co/".
struct HubName {
  std::string repository;
  std::string file{};
  std::string tag{};  ///< The type in the name of a GGUF file, such as Q4_K_M.

  /// Nothing if `text` has none of those forms, and is no name from before models had owners.
  [[nodiscard]] static std::optional<HubName> parse(std::string_view text);
};

/// Whether `name` is that of a GGUF file within a repository, perhaps in a folder.
[[nodiscard]] bool is_gguf_name(std::string_view name);

/// The name of the first part of a split file, and any other name as it is.
[[nodiscard]] std::string first_gguf_part(const std::string& name);

/// The model among `files` that has the name's tag, in any letter case. It is empty if there is
/// none, and throws if there are several.
[[nodiscard]] std::string file_with_tag(const std::vector<std::string>& files, const HubName& name);

}  // namespace weft::hub
