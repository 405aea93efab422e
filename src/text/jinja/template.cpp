#include "text/jinja/template.h"

#include "base/fail.h"
#include "base/utf8.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/parser.h"

namespace weft::jinja {
namespace {

[[noreturn]] void explain(const Error& error, int line) {
  // A template chooses some of the words.
  constexpr std::size_t kLongest = 1000;
  std::string_view words = error.what();
  if (words.size() > kLongest)
    words = words.substr(0, utf8::complete_prefix(words.substr(0, kLongest)));
  const std::string place = concat("Line ", line, " of the chat template ");
  if (error.kind() == ErrorKind::InvalidArgument) {
    fail(error.kind(), place, "refuses these messages with \"", words, "\"; change them.");
  }
  fail(error.kind(), place, words, "; ",
       error.kind() == ErrorKind::Unsupported ? "rewrite the template without it."
                                              : "correct the template.");
}

}  // namespace

Template::Template(std::string_view source) {
  int line = 1;
  try {
    body_ = parse(source, line);
  } catch (const Error& error) {
    explain(error, line);
  }
}

Text Template::render(Variables variables, std::time_t now) const {
  int line = 1;
  try {
    return evaluate(body_, std::move(variables), now, line);
  } catch (const Error& error) {
    explain(error, line);
  }
}

}  // namespace weft::jinja
