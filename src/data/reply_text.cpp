#include "data/reply_text.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "base/ascii.h"

namespace weft::data {
namespace {

using jinja::Origin;
using jinja::Text;

std::size_t shared_prefix(std::string_view a, std::string_view b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

/// Where the template's own text begins that ends at `end`.
std::size_t start_of_markup(const Text& text, std::size_t end) {
  while (end > 0 && text.origin(end - 1) == Origin::Template) --end;
  return end;
}

/// Whether `text` has all characters of `part` but its white space, in order.
bool keeps(std::string_view text, std::string_view part) {
  for (const char c : part) {
    if (ascii::trim({&c, 1}).empty()) continue;
    const std::size_t found = text.find(c);
    if (found == std::string_view::npos) return false;
    text.remove_prefix(found + 1);
  }
  return true;
}

/// `content` without a first tag, such as "<think>", with which the prompt has ended already.
std::string_view after_opened_tag(std::string_view content, std::string_view opening) {
  const std::string_view text = ascii::trim(content);
  const std::string_view tag = text.substr(0, text.find_first_of(">]") + 1);
  const bool is_opened = !tag.empty() && ascii::trim(opening).ends_with(tag);
  return is_opened ? ascii::trim(text.substr(tag.size())) : content;
}

class Layouts {
 public:
  Layouts(const ChatTemplate& chat, std::span<const Message> messages, RenderOptions options)
      : chat_(chat), messages_(messages), options_(std::move(options)) {
    options_.add_generation_prompt = false;
    whole_ = chat.lay_out(messages, options_);
  }

  [[nodiscard]] ReplyText cut() const {
    const auto before = messages_.first(messages_.size() - 1);
    if (before.empty()) return cut_at(start_of_content());
    RenderOptions prompting = options_;
    prompting.add_generation_prompt = true;
    const Text prompt = chat_.lay_out(before, prompting);
    const std::string_view sent = prompt.bytes();
    const std::string_view markup = sent.substr(start_of_markup(prompt, sent.size()));

    const std::size_t start = whole_.bytes().starts_with(sent) ? sent.size() : start_after(prompt);
    Text reply = whole_.part(start, whole_.size());
    const std::string& content = messages_.back().content;
    if (!keeps(std::string(markup) + reply.bytes(), content)) {
      reply = Text(after_opened_tag(content, markup), Origin::Content);
      reply.append(closing());
    }
    return {prompt, reply};
  }

 private:
  [[nodiscard]] ReplyText cut_at(std::size_t start) const {
    return {whole_.part(0, start), whole_.part(start, whole_.size())};
  }

  /// The conversation with another reply, which has nothing but that content.
  [[nodiscard]] Text with_reply(const char* content) const {
    std::vector<Message> messages(messages_.begin(), messages_.end());
    messages.back() = {messages.back().role, content};
    RenderOptions options = options_;
    options.message_fields.resize(messages.size() - 1);
    return chat_.lay_out(messages, options);
  }

  /// The first byte of the finished conversation that depends on the reply.
  [[nodiscard]] std::size_t start_of_content() const {
    return std::min(shared_prefix(with_reply("a").bytes(), whole_.bytes()),
                    shared_prefix(with_reply("s").bytes(), whole_.bytes()));
  }

  /// What the template writes after a reply's content.
  [[nodiscard]] Text closing() const {
    const Text text = with_reply("a");
    const std::size_t content = shared_prefix(text.bytes(), with_reply("s").bytes());
    return text.part(std::min(content + 1, text.size()), text.size());
  }

  /// Where the finished conversation goes on from a prompt that does not begin it. The prompt ends
  /// with an opening of the reply. If the finished turn has the same opening, the model writes all
  /// after that, and otherwise it begins with the content.
  [[nodiscard]] std::size_t start_after(const Text& prompt) const {
    const Text unopened = chat_.lay_out(messages_.first(messages_.size() - 1), options_);
    const std::string_view sent = prompt.bytes();
    const std::size_t markup = start_of_markup(prompt, sent.size());
    const std::size_t shared = shared_prefix(sent, unopened.bytes());
    const std::string_view opening =
        sent.substr(shared > markup && shared < sent.size() ? shared : markup);

    const std::size_t content = start_of_content();
    const std::size_t found = std::string_view(whole_.bytes()).substr(0, content).rfind(opening);
    const bool is_found =
        found != std::string_view::npos && found >= start_of_markup(whole_, content);
    return is_found ? found + opening.size() : content;
  }

  const ChatTemplate& chat_;
  std::span<const Message> messages_;
  RenderOptions options_;
  Text whole_;
};

}  // namespace

ReplyText reply_text(const ChatTemplate& chat, std::span<const Message> messages,
                     RenderOptions options) {
  return Layouts(chat, messages, std::move(options)).cut();
}

}  // namespace weft::data
