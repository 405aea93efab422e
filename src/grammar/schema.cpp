#include "grammar/schema.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/fail.h"
#include "grammar/numbers.h"
#include "grammar/pattern.h"
#include "grammar/schema_keywords.h"
#include "grammar/string_formats.h"

namespace weft::grammar {
namespace {

/// A model may lay out its JSON as it likes, but cannot write white space without end.
constexpr std::int64_t kDeepestIndent = 24;

/// Where a value stands, which decides how it is written.
enum class Place : std::uint8_t { Arguments, Argument, Elsewhere };

class Compiler {
 public:
  Compiler(Expressions& out, const Json& root, const SchemaOptions& options)
      : out_(out),
        document_(root, options.is_strict),
        options_(options),
        notation_(options.notation) {
    if (!notation_.quote.empty()) return;
    const Expr indent = out.repeat(out.one_of(" \t"), 0, kDeepestIndent);
    space_ =
        out.optional(out.either({out.literal(" "), out.sequence({out.literal("\n"), indent})}));
  }

  Expr value(const std::vector<const Json*>& schemas, Place place = Place::Elsewhere) {
    Conjunction conjunction = document_.with(schemas);
    if (place == Place::Arguments) conjunction.types &= types::kObject;
    return value(conjunction, place);
  }

 private:
  /// The expressions around the members of an object.
  struct Frame {
    Expr open, before_key, after_key, after_value, separator, close;
    Spelling keys;
  };

  /// A conjunction that is met again while it is being compiled becomes a rule.
  Expr value(const Conjunction& own, Place place) {
    out_.spend(16 * (1 + std::ssize(own.schemas)));
    const auto [entry, is_new] = compiled_.try_emplace({own, place});
    std::optional<Expr>& known = entry->second;
    if (!is_new) return known ? *known : known.emplace(out_.declare_rule());

    if (++depth_ > kDeepestNesting) refuse_nesting();
    const Expr body = own.open_choices.empty() ? without_choices(own, place) : choose(own, place);
    --depth_;
    if (known) out_.define_rule(*known, body);
    return known ? *known : known.emplace(body);
  }

  Expr choose(Conjunction own, Place place) {
    const Json& choices = *own.open_choices.back();
    own.open_choices.pop_back();
    if (choices.key() == "oneOf" && !document_.are_disjoint(choices)) {
      document_.cannot_enforce("oneOf",
                               " where a value might fit two choices, as \"anyOf\" allows");
    }
    std::vector<Expr> all;
    for (const Json& choice : choices.items()) {
      all.push_back(value(document_.with({&choice}, own), place));
    }
    return out_.either(all);
  }

  Expr without_choices(const Conjunction& own, Place place) {
    if (const auto listed = own.listed_values()) return one_listed(own, *listed, place);
    return out_.either({scalar(own, place), (own.types & types::kArray) ? array(own) : kNothing,
                        (own.types & types::kObject) ? object(own, place) : kNothing});
  }

  Expr scalar(const Conjunction& own, Place place) {
    const auto has = [&](unsigned type) { return (own.types & type) != 0; };
    return out_.either({has(types::kNull) ? constant(nullptr) : kNothing,
                        has(types::kBoolean) ? constant(true) : kNothing,
                        has(types::kBoolean) ? constant(false) : kNothing,
                        has(types::kInteger) ? number(own) : kNothing,
                        has(types::kString) ? string(own, place) : kNothing});
  }

  Expr one_listed(const Conjunction& own, const std::vector<const Json*>& listed, Place place) {
    const bool is_bounded = !bounds_of(own).empty();
    const Expr numbers = is_bounded ? number(own) : kAnything;
    const Expr texts = text(own, Spelling::Verbatim);
    std::vector<Expr> choices;
    for (const Json* value : listed) {
      if ((type_of(*value) & own.types) == 0) continue;
      if (value->is_string() && !out_.matches(texts, value->as<std::string_view>())) continue;
      if (value->kind() == Json::Kind::Number && !out_.matches(numbers, value->dump())) continue;
      if (value->is_array() || value->is_object()) require_no_shape(own);
      choices.push_back(constant(*value, place));
    }
    return out_.either(choices);
  }

  void require_no_shape(const Conjunction& own) const {
    for (const char* keyword : {"properties", "required", "additionalProperties", "propertyNames",
                                "items", "prefixItems", "minItems", "maxItems"}) {
      if (!own.all(keyword).empty()) document_.cannot_enforce(keyword, " beside listed values");
    }
  }

  Expr constant(const Json& value, Place place = Place::Elsewhere) {
    if (value.is_string()) {
      return quoted(out_.literal(spelled(value.as<std::string_view>(), spelling_at(place))), place);
    }
    if (value.is_array() || value.is_object()) {
      const Frame frame = value.is_array() ? brackets("[", "]") : frame_at(place);
      std::vector<Expr> parts{frame.open};
      for (const Json& child : value.is_array() ? value.items() : value.members()) {
        if (parts.size() > 1) parts.push_back(frame.separator);
        const Expr own = constant(child, within(place));
        parts.push_back(value.is_array() ? own : member(frame, key(frame, child.key()), own));
      }
      parts.push_back(frame.close);
      return out_.sequence(parts);
    }
    const Expr as_json = out_.literal(value.dump());
    if (!notation_.arguments || value.kind() == Json::Kind::Number) return as_json;
    if (value.is_null()) return out_.either({as_json, out_.literal("None")});
    return out_.either({as_json, out_.literal(value.as<bool>() ? "True" : "False")});
  }

  static std::vector<NumberBound> bounds_of(const Conjunction& own) {
    std::vector<NumberBound> bounds;
    for (const Json* schema : own.schemas) {
      for (const bool is_upper : {false, true}) {
        const Json* exclusive = schema->find(is_upper ? "exclusiveMaximum" : "exclusiveMinimum");
        // In draft 4 that is a switch on the other bound.
        const bool is_switch = exclusive && exclusive->kind() == Json::Kind::Bool;
        if (exclusive && !is_switch) bounds.push_back({exclusive, is_upper, true});
        if (const Json* bound = schema->find(is_upper ? "maximum" : "minimum")) {
          bounds.push_back({bound, is_upper, is_switch && exclusive->as<bool>()});
        }
      }
    }
    for (const NumberBound& bound : bounds) std::ignore = bound.value->as<double>();
    return bounds;
  }

  Expr number(const Conjunction& own) {
    return numbers_within(out_, bounds_of(own), (own.types & types::kFraction) == 0);
  }

  [[nodiscard]] bool is_bare(Place place) const {
    return place == Place::Argument && notation_.has_bare_strings;
  }

  [[nodiscard]] Spelling spelling_at(Place place) const {
    return is_bare(place) || !notation_.quote.empty() ? Spelling::Verbatim : Spelling::Escaped;
  }

  Expr quoted(Expr inside, Place place) {
    if (is_bare(place)) return out_.both({inside, out_.without(notation_.arguments->after_value)});
    if (notation_.quote.empty())
      return out_.sequence({out_.literal("\""), inside, out_.literal("\"")});
    const Expr quote = out_.literal(notation_.quote);
    return out_.sequence({quote, out_.both({inside, out_.without(notation_.quote)}), quote});
  }

  Expr string(const Conjunction& own, Place place) {
    const Spelling spelling = spelling_at(place);
    const bool is_free = own.all("pattern").empty() && own.all("format").empty();
    if (spelling == Spelling::Verbatim || !is_free) return quoted(text(own, spelling), place);
    return quoted(
        out_.repeat(any_json_character(out_), own.least("minLength"), own.most("maxLength")),
        place);
  }

  /// The inside of a string.
  Expr text(const Conjunction& own, Spelling spelling) {
    std::vector<Expr> conditions{
        out_.repeat(any_character(out_, spelling), own.least("minLength"), own.most("maxLength"))};
    for (const Json* pattern : own.all("pattern")) {
      try {
        conditions.push_back(strings_with(out_, pattern->as<std::string_view>(), spelling));
      } catch (const Error&) {
        if (options_.is_strict) throw;
      }
    }
    for (const Json* format : own.all("format")) {
      if (const auto pattern = pattern_of_format(format->as<std::string_view>())) {
        conditions.push_back(strings_with(out_, *pattern, spelling));
      } else if ((own.types & types::kString) != 0) {
        document_.cannot_enforce("format", concat(" of ", format->dump().substr(0, 40)));
      }
    }
    return out_.both(conditions);
  }

  Frame brackets(std::string_view open, std::string_view close) {
    const Expr quote = out_.literal("\"");
    return {
        .open = out_.sequence({out_.literal(open), space_}),
        .before_key = quote,
        .after_key = out_.sequence({quote, out_.literal(":"), out_.optional(out_.literal(" "))}),
        .after_value = kEmpty,
        .separator = out_.sequence({out_.literal(","), space_}),
        .close = out_.sequence({space_, out_.literal(close)}),
        .keys = Spelling::Escaped};
  }

  Frame frame_at(Place place) {
    if (!notation_.arguments || (place != Place::Arguments && notation_.quote.empty())) {
      return brackets("{", "}");
    }
    const Notation::Layout& own = *notation_.arguments;
    return {out_.literal(own.open),      out_.literal(own.before_key),
            out_.literal(own.after_key), out_.literal(own.after_value),
            out_.literal(own.separator), out_.literal(own.close),
            Spelling::Verbatim};
  }

  static Place within(Place place) {
    return place == Place::Arguments ? Place::Argument : Place::Elsewhere;
  }

  Expr key(const Frame& frame, std::string_view name) {
    return out_.literal(spelled(name, frame.keys));
  }

  Expr member(const Frame& frame, Expr name, Expr own) {
    return out_.sequence({frame.before_key, name, frame.after_key, own, frame.after_value});
  }

  Expr array(const Conjunction& own) {
    const std::int64_t least = own.least("minItems");
    const std::int64_t most = own.most("maxItems");
    std::int64_t fixed = 1;  // The first item has no separator, and some have schemas of their own.
    for (const char* keyword : {"prefixItems", "items"}) {
      for (const Json* list : own.all(keyword)) {
        if (list->is_array()) fixed = std::max<std::int64_t>(fixed, std::ssize(list->items()));
      }
    }
    if (least > most) return kNothing;
    fixed = std::min(fixed, most);

    const Frame frame = brackets("[", "]");
    Expr items = out_.repeat(out_.sequence({frame.separator, value(own.of_item(fixed))}),
                             std::max<std::int64_t>(least - fixed, 0),
                             most == kUnbounded ? most : most - fixed);
    for (std::int64_t i = fixed; i-- > 0;) {
      items = out_.sequence({i > 0 ? frame.separator : kEmpty, value(own.of_item(i)), items});
      if (i >= least) items = out_.optional(items);
    }
    return out_.sequence({frame.open, items, frame.close});
  }

  static std::vector<std::string_view> property_names(const Conjunction& own) {
    std::vector<std::string_view> names;
    const auto add = [&](std::string_view name) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
      if (names.size() <= kMostProperties) return;
      fail(ErrorKind::Unsupported, "An object of the schema has more than ", kMostProperties,
           " properties; split it.");
    };
    for (const Json* properties : own.all("properties")) {
      for (const Json& property : properties->members()) add(property.key());
    }
    for (const Json* required : own.all("required")) {
      for (const Json& name : required->items()) add(name.as<std::string_view>());
    }
    return names;
  }

  /// The keys that "propertyNames" allows.
  Expr allowed_keys(const Conjunction& own, Spelling spelling) {
    const Conjunction names = document_.with(own.all("propertyNames"));
    if (!names.open_choices.empty()) document_.cannot_enforce("propertyNames", " with choices");
    if ((names.types & types::kString) == 0) return kNothing;
    const auto listed = names.listed_values();
    if (!listed) return text(names, spelling);
    std::vector<Expr> keys;
    for (const Json* name : *listed) {
      if (name->is_string())
        keys.push_back(out_.literal(spelled(name->as<std::string>(), spelling)));
    }
    return out_.both({out_.either(keys), text(names, spelling)});
  }

  Expr object(const Conjunction& own, Place place) {
    const Frame frame = frame_at(place);
    const Expr allowed = allowed_keys(own, frame.keys);
    std::vector<std::pair<Expr, bool>> members;  // Each with whether it is required.
    std::vector<Expr> keys;
    for (const std::string_view name : property_names(own)) {
      keys.push_back(key(frame, name));
      const Expr entry = member(frame, keys.back(), value(own.of_property(name), within(place)));
      members.emplace_back(out_.matches(allowed, spelled(name, frame.keys)) ? entry : kNothing,
                           own.is_required(name));
    }

    const bool is_closed = options_.is_for_tool && (!keys.empty() || place == Place::Arguments) &&
                           own.all("additionalProperties").empty() &&
                           own.all("patternProperties").empty();
    if (!is_closed) {
      const Expr shape = frame.keys == Spelling::Escaped
                             ? kAnything
                             : strings_with(out_, R"(^[^\s"(),:<=>\[\]{}]+$)", frame.keys);
      const Expr other =
          member(frame, out_.both({allowed, shape, out_.other_than(out_.either(keys))}),
                 value(own.of_property({}), within(place)));
      members.emplace_back(
          out_.sequence({other, out_.repeat(out_.sequence({frame.separator, other}))}), false);
    }
    const Expr inside = options_.is_for_tool ? in_any_order(members, frame.separator)
                                             : in_order(members, frame.separator);
    return out_.sequence({frame.open, inside, frame.close});
  }

  Expr in_order(const std::vector<std::pair<Expr, bool>>& members, Expr separator) {
    // The members from some place on: if none has come before them, and if one has.
    Expr as_first = kEmpty;
    Expr as_later = kEmpty;
    for (const auto& [own, is_required] : std::views::reverse(members)) {
      as_first = out_.either({out_.sequence({own, as_later}), is_required ? kNothing : as_first});
      const Expr separated = out_.sequence({separator, own});
      as_later = out_.sequence({is_required ? separated : out_.optional(separated), as_later});
    }
    return as_first;
  }

  Expr in_any_order(const std::vector<std::pair<Expr, bool>>& members, Expr separator) {
    std::vector<Expr> required;
    std::vector<Expr> others;
    for (const auto& [own, is_required] : members) (is_required ? required : others).push_back(own);
    const Expr some = out_.any_order(required, others, separator);
    return required.empty() ? out_.optional(some) : some;
  }

  Expressions& out_;
  SchemaDocument document_;
  const SchemaOptions& options_;
  const Notation& notation_;
  Expr space_ = kEmpty;
  std::map<std::pair<Conjunction, Place>, std::optional<Expr>> compiled_;
  int depth_ = 0;
};

}  // namespace

Json parse_schema(std::string_view text, std::string name) {
  require(text.size() <= kLongestSchema, "A schema may take ", bytes_text(kLongestSchema), ", and ",
          name, " takes ", bytes_text(text.size()), "; shorten it.");
  return Json::parse(text, std::move(name));
}

Expr values_of(Expressions& out, const Json& schema, const SchemaOptions& options) {
  const Place place = options.is_for_tool ? Place::Arguments : Place::Elsewhere;
  const Expr values = out.settle(Compiler(out, schema, options).value({&schema}, place));
  require(values != kNothing, "No ", options.is_for_tool ? "object" : "value",
          " fits the schema; check its types, its bounds and what it requires.");
  return values;
}

}  // namespace weft::grammar
