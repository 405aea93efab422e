#include "chat/formats.h"

#include <algorithm>

namespace weft::chat {

const ReasoningFormat& reasoning_format_of(std::string_view template_source) {
  static const std::vector<ReasoningFormat> all{
      // gpt-oss, whose reply is several messages on different channels.
      {.sign = "<|channel|>analysis",
       .open = "<|channel|>analysis<|message|>",
       .close = "<|end|><|start|>assistant",
       .answer = "<|channel|>final<|message|>",
       .ignored = {"<|end|>", "<|start|>assistant", "<|channel|>final<|message|>",
                   "<|channel|>commentary<|message|>"}},
      // Gemma 4.
      {.sign = "<|channel>thought", .open = "<|channel>thought", .close = "<channel|>"},
      // Mistral.
      {.sign = "[THINK]", .open = "[THINK]", .close = "[/THINK]"},
      // Granite 3.3.
      {.sign = "<response></response>",
       .open = "<think>",
       .close = "</think>",
       .ignored = {"<response>", "</response>"}},
      // Qwen, SmolLM3, LFM2 and DeepSeek.
      {.sign = "</think>", .open = "<think>", .close = "</think>"},
      {},
  };
  return *std::ranges::find_if(all, [&](const ReasoningFormat& format) {
    return template_source.find(format.sign) != std::string_view::npos;
  });
}

std::span<const ToolFormat> tool_formats() {
  using Layout = grammar::Notation::Layout;
  constexpr std::string_view kBeforeName = R"({"name": ")";
  constexpr std::string_view kAfterName = R"(", "arguments": )";
  static const std::vector<ToolFormat> all{
      // Hermes, Qwen2.5, Qwen3 and SmolLM3.
      {.forms = {{"<tool_call>", kAfterName}},
       .before_name = "\n{\"name\": \"",
       .after_arguments = "}\n</tool_call>",
       .separator = "\n<tool_call>"},
      // Qwen3-Coder and Qwen3.5.
      {.forms = {{"<tool_call>", ">"}},
       .before_name = "\n<function=",
       .after_arguments = "\n</tool_call>",
       .separator = "\n<tool_call>",
       .notation = {.arguments = Layout{.before_key = "\n<parameter=",
                                        .after_key = ">\n",
                                        .after_value = "\n</parameter>",
                                        .close = "\n</function>"},
                    .has_bare_strings = true}},
      // Gemma 4.
      {.forms = {{"<|tool_call>", ""}},
       .before_name = "call:",
       .after_arguments = "<tool_call|>",
       .separator = "<|tool_call>",
       .notation = {.arguments =
                        Layout{.open = "{", .after_key = ":", .separator = ",", .close = "}"},
                    .quote = "<|\"|>"}},
      // Llama 3.
      {.forms = {{kBeforeName, R"(", "parameters": )"},
                 {R"(<|python_tag|>{"name": ")", R"(", "parameters": )"},
                 {R"({"type": "function", "name": ")", R"(", "parameters": )"},
                 {R"(<|python_tag|>{"type": "function", "name": ")", R"(", "parameters": )"}},
       .after_arguments = "}",
       .leads = true},
      // Ministral 3.
      {.forms = {{"[TOOL_CALLS]", "[ARGS]"}}, .separator = "[TOOL_CALLS]"},
      // Mistral Nemo and earlier ones.
      {.forms = {{"[TOOL_CALLS]", kAfterName}},
       .list_open = "[",
       .before_name = kBeforeName,
       .after_arguments = "}",
       .separator = ", ",
       .list_close = "]",
       .has_ids = true},
      // gpt-oss.
      {.forms = {{" to=functions.", "<|channel|>commentary json<|message|>"},
                 {"<|channel|>commentary to=functions.", " <|constrain|>json<|message|>"}},
       .leads = true},
      // Granite 3. Version 3.1 spells the marker out.
      {.forms = {{"<|tool_call|>", kAfterName}, {"<tool_call>", kAfterName}},
       .list_open = "[",
       .before_name = kBeforeName,
       .after_arguments = "}",
       .separator = ", ",
       .list_close = "]",
       .sign = "<|tool_call|>"},
      // LFM2.
      {.forms = {{"<|tool_call_start|>", ""}},
       .list_open = "[",
       .separator = ", ",
       .list_close = "]<|tool_call_end|>",
       .notation = {.arguments =
                        Layout{.open = "(", .after_key = "=", .separator = ", ", .close = ")"}},
       .sign = "List of tools: "},
  };
  return all;
}

}  // namespace weft::chat
