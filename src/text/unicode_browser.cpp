// unicode.h through the browser's regular expressions and strings: apps/web/weft/worker/unicode.ts.

#include <cstdint>
#include <cstring>

#include "base/fail.h"
#include "base/javascript.h"
#include "text/unicode.h"

namespace weft::unicode {
namespace {

class BrowserPattern final : public Pattern {
 public:
  explicit BrowserPattern(std::string_view pattern)
      : handle_(javascript::call("compilePattern", pattern)) {
    if (handle_ == 0) {
      fail(ErrorKind::Unsupported, "This browser rejects the tokenizer's split pattern ", pattern,
           "; use another model, or the native program.");
    }
  }

  void split(std::string_view text, Effort& /*effort*/, const Visitor& visit) const override {
    const std::string sizes = javascript::call_for_bytes("splitText", handle_, text);
    for (std::size_t i = 0; i < sizes.size(); i += sizeof(std::uint32_t)) {
      std::uint32_t size = 0;
      std::memcpy(&size, &sizes[i], sizeof size);
      visit(text.substr(0, size));
      text.remove_prefix(size);
    }
  }

 private:
  double handle_;
};

}  // namespace

std::unique_ptr<Pattern> compile(std::string_view pattern, bool /*is_linear*/) {
  return std::make_unique<BrowserPattern>(pattern);
}

std::string composed(std::string_view text) { return javascript::call_for_bytes("compose", text); }

std::string decomposed(char32_t code) { return javascript::call_for_bytes("decompose", code); }

Category category(char32_t code) {
  return static_cast<Category>(static_cast<int>(javascript::call("category", code)));
}

char32_t to_upper(char32_t code) { return static_cast<char32_t>(javascript::call("upper", code)); }
char32_t to_lower(char32_t code) { return static_cast<char32_t>(javascript::call("lower", code)); }
bool is_visible(char32_t code) { return javascript::call("isVisible", code) != 0; }

}  // namespace weft::unicode
