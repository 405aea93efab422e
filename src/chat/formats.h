#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "grammar/notation.h"

// How each family of models marks its reasoning and its tool calls. The grammar that holds a reply,
// the reader that takes it apart and the history that repeats it all follow from these tables.

namespace weft::chat {

struct ReasoningFormat {
  std::string_view sign{};  ///< A text by which a template's source shows this format.
  std::string_view open{};  ///< Empty for a model that does not reason.
  std::string_view close{};
  std::string_view answer{};                ///< What precedes an answer, if anything does.
  std::vector<std::string_view> ignored{};  ///< Markers that are dropped from an answer.
};

[[nodiscard]] const ReasoningFormat& reasoning_format_of(std::string_view template_source);

/// A reply's calls read:
///
///     opening  list_open  call  separator  call  …  list_close
///
/// where each call is `before_name`, the name, `after_name`, the arguments and `after_arguments`.
struct ToolFormat {
  struct Form {
    std::string_view opening, after_name;
  };

  std::vector<Form> forms;  ///< The template writes the first, and the model any of them.
  std::string_view list_open{};
  std::string_view before_name{};
  std::string_view after_arguments{};
  std::string_view separator{};  ///< Empty if a reply has only one call.
  std::string_view list_close{};
  grammar::Notation notation{};
  bool leads = false;    ///< Whether a call can only begin an answer, and not follow text.
  bool has_ids = false;  ///< Whether `kBeforeId` and nine letters or digits follow the arguments.
  /// For a template that describes tools but writes no calls: a text by which its prompt shows this
  /// format.
  std::string_view sign{};
};

inline constexpr std::string_view kBeforeId = R"(, "id": ")";
inline constexpr int kIdLength = 9;

[[nodiscard]] std::span<const ToolFormat> tool_formats();

/// The one for templates that have none. It is that of Hermes and Qwen, which most models have met.
[[nodiscard]] inline const ToolFormat& plain_tool_format() { return tool_formats().front(); }

}  // namespace weft::chat
