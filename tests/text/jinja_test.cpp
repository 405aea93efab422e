// Bad templates, the limits, and the origin of text. chat_template_test.cpp has the good templates.

#include "base/fail.h"
#include "support/expect_error.h"
#include "text/jinja/template.h"

namespace weft::test {
namespace {

using jinja::Origin;

jinja::Text render(const std::string& source) {
  return jinja::Template(source).render({{"x", jinja::Text(" a,B\n", Origin::Content)}});
}

testing::AssertionResult is_faulty(const std::string& source, std::string_view words) {
  return fails([&] { render(source); }, ErrorKind::InvalidFile, {words});
}

testing::AssertionResult is_unsupported(const std::string& source, std::string_view words) {
  return fails([&] { render(source); }, ErrorKind::Unsupported, {"Line 1 ", words});
}

std::string times(int count, std::string_view part) {
  std::string text;
  while (count-- > 0) text += part;
  return text;
}

/// The output, with a # for each byte that came from the content.
std::string masked(const std::string& source) {
  const jinja::Text text = render(source);
  std::string bytes = text.bytes();
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (text.origin(i) == Origin::Content) bytes[i] = '#';
  }
  return bytes;
}

TEST(Jinja, KeepsTheOriginOfEveryByte) {
  EXPECT_EQ(masked("<{{ x }}>"), "<#####>");
  EXPECT_EQ(masked("{{ ('<' + x ~ '>')[::-1] }}"), ">#####<");
  EXPECT_EQ(masked("{{ (x | trim | upper) * 2 }}"), "######");
  EXPECT_EQ(masked("{{ x.split(',') | join('-') }}|{{ x.replace(',', '+') }}"), "##-##|##+##");
  EXPECT_EQ(masked("{{ 'a-b'.replace('-', x) }}"), "a#####b");
  EXPECT_EQ(masked("{{ {x: x} | tojson }}{{ [x] }}"), "{\"######\": \"######\"}['######']");
  EXPECT_EQ(masked("{% for c in x %}{{ c }}.{% endfor %}"), "#.#.#.#.#.");
  EXPECT_EQ(
      masked("{% macro f(s) %}({{ s }}){% endmacro %}{% set y %}{{ f(x) }}{% endset %}{{ y }}"),
      "(#####)");
}

TEST(Jinja, NamesTheLineOfAFault) {
  EXPECT_TRUE(
      is_faulty("a\n\n{{ 1 +\n}}", "Line 4 of the chat template has '}}' in place of a value"));
  EXPECT_TRUE(is_faulty("{# a\nb #}\n{{ 'c' + none }}", "Line 3 "));
  EXPECT_TRUE(is_faulty("{% macro f() %}\n{{ y.z }}{% endmacro %}\n{{ f() }}", "Line 2 "));
  EXPECT_TRUE(is_faulty("\r\n{{ 'a\n\n", "Line 2 "));
  EXPECT_TRUE(is_faulty("\n{% for c in x %}\n{% if c %}{% endif %}", "'endfor' for line 2"));
}

TEST(Jinja, RefusesBadSyntax) {
  EXPECT_TRUE(is_faulty("{{ x", "never closes"));
  EXPECT_TRUE(is_faulty("{# x", "comment"));
  EXPECT_TRUE(is_faulty("{{ x ? }}", "unexpected '?'"));
  EXPECT_TRUE(is_faulty("{{ [1 2] }}", "'2' in place of ']'"));
  EXPECT_TRUE(is_faulty("{{ '\\ud800' }}", "escape"));
  EXPECT_TRUE(is_faulty("{{ 1e999 }}", "number"));
  EXPECT_TRUE(is_faulty("{% if x %}{% endfor %}", "'endfor' that belongs to nothing"));
  EXPECT_TRUE(is_faulty("{% break %}", "outside a loop"));
  EXPECT_TRUE(is_faulty("\ncaf\xE9", "Line 2 of the chat template is not saved as UTF-8"));
  EXPECT_TRUE(is_faulty(std::string("{\0{\0", 4), "UTF-8"));
}

TEST(Jinja, RefusesBadValues) {
  EXPECT_TRUE(is_faulty("{{ 'a' + y }}", "'+' to a string and the undefined 'y'"));
  EXPECT_TRUE(is_faulty("{{ y.z }}", "the undefined 'y'"));
  EXPECT_TRUE(is_faulty("{{ y.strip() }}", "the undefined 'y'"));
  EXPECT_TRUE(is_faulty("{{ f() }}", "the undefined 'f'"));
  EXPECT_TRUE(is_faulty("{{ 1 % 0 }}", "zero"));
  EXPECT_TRUE(is_faulty("{{ x[::0] }}", "zero"));
  EXPECT_TRUE(is_faulty("{{ range(1, 2, 0) }}", "zero"));
  EXPECT_TRUE(is_faulty("{{ x.split('') }}", "empty separator"));
  EXPECT_TRUE(is_faulty("{{ x < 1 }}", "compares a string with an integer"));
  EXPECT_TRUE(is_faulty("{{ x | trim(1, 2) }}", "too many"));
  EXPECT_TRUE(is_faulty("{{ x | tojson(width=1) }}", "named argument"));
  EXPECT_TRUE(is_faulty("{% for a in none %}{% endfor %}", "needs a list but has none"));
  EXPECT_TRUE(is_faulty("{% set a, b = [1] %}", "unpacks 1 values into 2"));
  EXPECT_TRUE(is_faulty("{% set x.a = 1 %}", "needs a namespace"));
  EXPECT_TRUE(
      is_faulty("{% set n = namespace() %}{% set n.n = n %}{{ n }}", "a namespace as text"));
}

TEST(Jinja, NamesWhatItLacks) {
  EXPECT_TRUE(is_unsupported("{% include 'other' %}", "the tag 'include'"));
  EXPECT_TRUE(is_unsupported("{{ x | wordwrap }}", "the filter 'wordwrap'"));
  EXPECT_TRUE(is_unsupported("{{ x is escaped }}", "the test 'escaped'"));
  EXPECT_TRUE(is_unsupported("{{ [].append(1) }}", "the method 'append' of a list"));
  EXPECT_TRUE(is_unsupported("{{ 1 < 2 < 3 }}", "chain"));
  EXPECT_TRUE(is_unsupported("{{ 9223372036854775808 }}", "64 bits"));
  EXPECT_TRUE(is_unsupported("{{ 9223372036854775807 + 1 }}", "64 bits"));
  EXPECT_TRUE(is_unsupported("{{ (-9223372036854775807 - 1) // -1 }}", "64 bits"));
  EXPECT_EQ(render("{% if false %}{{ x | wordwrap }}{% endif %}unused").bytes(), "unused");
}

TEST(Jinja, PassesOnTheTemplatesOwnRefusal) {
  EXPECT_TRUE(fails([] { render("\n{{ raise_exception('Take turns') }}"); },
                    ErrorKind::InvalidArgument, {"Line 2 ", "\"Take turns\""}));
  EXPECT_TRUE(fails([] { render("{{ raise_exception('a' * 9999) }}"); }, ErrorKind::InvalidArgument,
                    {'"' + std::string(1000, 'a') + '"'}));
}

TEST(Jinja, LimitsTheDepth) {
  constexpr int kMany = 2000;
  for (const char* opening : {"(", "[", "-", "not ", "1 + ", "x.", "x | ", "f(", "1 if 1 else "}) {
    EXPECT_TRUE(is_faulty("{{ " + times(kMany, opening) + "x }}", "128 levels")) << opening;
  }
  EXPECT_TRUE(is_faulty(times(kMany, "{% if x %}"), "128 levels"));
  EXPECT_TRUE(is_faulty("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "128 levels"));
  EXPECT_TRUE(
      is_faulty("{% set n = namespace() %}{% for i in range(999) %}{% set n.a = [n.a] %}"
                "{% endfor %}",
                "128 levels"));
}

TEST(Jinja, LimitsSizes) {
  const auto doubling = [](const std::string& step) {
    return "{% set n = namespace(a=x) %}{% for i in range(99) %}{% set n.a = " + step +
           " %}{% endfor %}";
  };
  for (const char* step : {"n.a + n.a", "[n.a, n.a]", "n.a.replace('a', n.a ~ n.a)"}) {
    EXPECT_TRUE(is_faulty(doubling(step), "MiB")) << step;
  }
  EXPECT_TRUE(is_faulty("{{ range(99) | tojson(indent=x * 99999) }}", "MiB"));
  EXPECT_TRUE(is_faulty("{{ x * 9223372036854775807 }}", "MiB"));
  EXPECT_TRUE(is_faulty("{{ range(9223372036854775807) }}", "MiB"));
  EXPECT_TRUE(
      is_faulty("{% set a = x * 9999 %}{% for i in range(999) %}{{ a }}{% endfor %}", "MiB"));
  EXPECT_TRUE(is_faulty(std::string((256 << 10) + 1, 'a'), "KiB"));
}

TEST(Jinja, LimitsTheSteps) {
  EXPECT_TRUE(is_faulty(times(9, "{% for i in range(99) %}") + times(9, "{% endfor %}"), "steps"));
  EXPECT_TRUE(is_faulty(
      "{% set a = x * 99999 %}{% for i in range(9999) %}{{ 'z' in a }}{% endfor %}", "steps"));
}

TEST(Jinja, ChargesForWorkThatMakesLittleOrNoText) {
  for (const char* work : {"a | upper", "[a] | string", "([[0]] * 9999) | map(attribute=a[:99999])",
                           "a[:9999] ~ '1' in a"}) {
    EXPECT_TRUE(is_faulty(concat("{% set a = '0' * 5000000 %}{% set b = ", work, " %}"), "steps"))
        << work;
  }
}

}  // namespace
}  // namespace weft::test
