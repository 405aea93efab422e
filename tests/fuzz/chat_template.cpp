#include <weft/chat.h>

#include "fuzz/fuzz.h"
#include "oracle/answers.h"

namespace weft::fuzz {
namespace {

/// An input is a template, its variables, and what the user says last.
std::vector<std::string> seeds() {
  const Json& stored = test::answers("chat_templates");
  std::vector<std::string> inputs{
      join({"{{ bos_token }}{% generation %}{{ strftime_now('%d %b') }}{% endgeneration %}"
            "{% if not messages %}{{ raise_exception('None') }}{% endif %}",
            "", "<|endoftext|>"})};
  for (const Json& each : stored.at("templates").members()) {
    const auto source = each.get<std::string>("source");
    const bool has_variables = source.find("kit") != std::string::npos;
    inputs.push_back(join({source, has_variables ? stored.at("variables").dump() : "", "Why?"}));
  }
  return inputs;
}

void read(std::string_view input) {
  static const Tokenizer tokenizer = Tokenizer::train_bpe("user assistant", 260);
  const std::vector<std::string_view> parts = split(input, 3);
  const ChatTemplate chat_template(tokenizer, parts[0]);
  RenderOptions options{.variables = std::string(parts[1]), .now = 0};
  std::vector<Message> messages{{"system", " Weave well.\u00A0\n"},
                                {"user", "Is \"é\" \U0001F600?"},
                                {"assistant", "<mull>\nHm.\n</mull>\n\nNo."},
                                {"user", std::string(parts[2])}};
  const std::string text = chat_template.render(messages, options);
  expect(tokenizer.decode(chat_template.encode(messages, options)) == text,
         "the ids are those of the text");

  messages.erase(messages.begin());
  messages.push_back({"assistant", "\xFF"});
  options.add_generation_prompt = false;
  (void)chat_template.render(messages, options);
}

const Parser parser("chat_template", seeds, read);

}  // namespace
}  // namespace weft::fuzz
