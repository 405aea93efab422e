#include <weft/chat.h>

#include "chat/calls.h"
#include "chat/expectation.h"
#include "fuzz/fuzz.h"

namespace weft::fuzz {
namespace {

/// An input is a byte that chooses the format of calls, a template's source, and a model's reply.
std::vector<std::string> seeds() {
  return {
      join({"0", "</think>",
            "<think>a</think>b<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": "
            "[1]}}\n</tool_call>"}),
      join({"1", "",
            "<tool_call>\n<function=f>\n<parameter=n>\n12\n</parameter>\n</function>\n</"
            "tool_call>"}),
      join({"2", "<|channel>thought",
            "<|channel>thought\na<channel|><|tool_call>call:f{n:{a:<|\"|>b<|\"|>}}<tool_call|>"}),
      join({"5", "[THINK]",
            R"([THINK]a[/THINK][TOOL_CALLS][{"name": "f", "arguments": {}, "id": "123456789"}])"}),
      join({"6", "<|channel|>analysis",
            "<|channel|>analysis<|message|>a<|end|><|start|>assistant "
            "to=functions.f<|channel|>commentary json<|message|>{}"}),
      join({"8", "<response></response>",
            "<response>a</response><|tool_call_start|>[f(n=None), f()]<|tool_call_end|>"})};
}

void read(std::string_view input) {
  const std::vector<std::string_view> parts = split(input, 3);
  const std::span formats = chat::tool_formats();
  const auto choice = static_cast<unsigned char>(parts[0].empty() ? 0 : parts[0][0] - '0');
  const chat::ReasoningFormat& reasoning = chat::reasoning_format_of(parts[1]);
  ReplyReader whole(
      {.reasoning = &reasoning,
       .opening = reasoning.open.empty() ? chat::Opening::Answer : chat::Opening::Free,
       .format = &formats[choice % formats.size()],
       .tools = {{"f", "", R"({"properties": {"n": {"type": "integer"}}})"}}});
  ReplyReader bytewise = whole;
  whole.push(parts[2]);
  whole.finish();
  for (const char byte : parts[2]) bytewise.push({&byte, 1});
  bytewise.finish();

  const Message& a = whole.message();
  const Message& b = bytewise.message();
  expect(a.content == b.content && a.reasoning == b.reasoning &&
             a.tool_calls.size() == b.tool_calls.size(),
         "a reply reads the same wherever it is cut");
}

const Parser parser("reply", seeds, read);

}  // namespace
}  // namespace weft::fuzz
