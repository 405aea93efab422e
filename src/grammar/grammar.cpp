#include <weft/grammar.h>

#include "grammar/schema.h"

namespace weft {

Grammar::Grammar(grammar::Language language)
    : language_(std::make_shared<grammar::Language>(std::move(language))) {}

Grammar Grammar::from_schema(std::string_view schema) {
  grammar::Language language;
  grammar::Expressions& out = language.expressions;
  const grammar::Expr values = values_of(out, grammar::parse_schema(schema, "the schema"));
  // Most tokens that begin a word or a value begin with a space.
  language.start = out.sequence({out.optional(out.literal(" ")), values});
  return Grammar(std::move(language));
}

bool Grammar::admits(std::string_view text) const {
  grammar::Expressions expressions = language_->expressions;
  expressions.renew_steps();
  return expressions.matches(language_->start, text);
}

}  // namespace weft
