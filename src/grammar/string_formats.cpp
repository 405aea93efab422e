#include "grammar/string_formats.h"

#include <map>

#include "base/fail.h"

namespace weft::grammar {
namespace {

/// RFC 3339. A year is a leap year if its last two digits are a multiple of four, or if they are
/// zero and its first two are such a multiple.
std::string date() {
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  return concat(
      R"(((\d\d\d[1-9]|\d\d[1-9]0|\d[1-9]00|[1-9]000)-)",
      R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))",
      R"(|(\d\d)", fourth, '|', fourth, "00)-02-29)");
}

/// RFC 3339, appendix A: units in falling order, with none left out between two others.
std::string duration() {
  const std::string clock = R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))";
  return concat(R"(P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)()", clock, ")?|", clock, R"(|\d+W))");
}

/// RFC 4291: eight groups, or at most seven around one "::".
std::string ipv6() {
  const auto up_to = [](int most, bool exactly) -> std::string {
    constexpr std::string_view kGroup = "[0-9a-fA-F]{1,4}";
    if (most == 0) return "";
    return concat('(', kGroup, "(:", kGroup, "){", exactly ? "" : "0,", most - 1, "})",
                  exactly ? "" : "?");
  };
  std::string pattern = up_to(8, true);
  for (int before = 0; before < 8; ++before) {
    pattern += concat('|', up_to(before, true), "::", up_to(7 - before, false));
  }
  return concat('(', pattern, ')');
}

std::map<std::string_view, std::string> patterns() {
  const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = concat(minute, R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])", minute, ')');
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string label = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";
  const std::string atom = R"([\w!#$%&'*+/=?^`{|}~-]+)";
  const std::string hex = "[0-9a-fA-F]";
  // RFC 3986.
  const std::string plain = concat(R"(([\w.~!$&'()*+,;=-]|%)", hex, hex, ')');
  const std::string segment = concat('(', plain, "|[:@])");
  const std::string query = concat('(', segment, "|[/?])*");
  const std::string uri =
      concat("[a-zA-Z][a-zA-Z0-9+.-]*:(//((", plain, "|:)*@)?", plain, R"(*(:\d*)?(/)", segment,
             "*)*|/?(", segment, "+(/", segment, R"(*)*)?)(\?)", query, ")?(#", query, ")?");
  return {
      {"date", date()},
      {"time", time},
      {"date-time", concat(date(), 'T', time)},
      {"duration", duration()},
      {"email", concat(atom, R"((\.)", atom, ")*@", label, R"((\.)", label, ")+")},
      {"hostname", concat("(?=.{1,253}$)", label, R"((\.)", label, ")*")},
      {"ipv4", concat(octet, R"((\.)", octet, "){3}")},
      {"ipv6", ipv6()},
      {"uri", uri},
      {"uuid", concat(hex, "{8}(-", hex, "{4}){3}-", hex, "{12}")},
  };
}

}  // namespace

std::optional<std::string> pattern_of_format(std::string_view name) {
  static const std::map<std::string_view, std::string> all = patterns();
  const auto found = all.find(name);
  if (found == all.end()) return std::nullopt;
  return concat('^', found->second, '$');
}

}  // namespace weft::grammar
