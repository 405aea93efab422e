#pragma once

#include <weft/detail/export.h>
#include <weft/detail/handle.h>

#include <string_view>

namespace weft {

namespace grammar {
struct Language;
}  // namespace grammar

/// A set of texts, to which `GenerateOptions::grammar` holds a generation. It never changes; copies
/// are cheap, and threads may share one.
class WEFT_API Grammar {
 public:
  /// The JSON values that fit a JSON Schema, given as its text. "{}" takes any value. A keyword
  /// that Weft does not enforce is refused by name, and so is a schema that nothing fits.
  [[nodiscard]] static Grammar from_schema(std::string_view schema);

  /// Whether a generation could write just this text.
  [[nodiscard]] bool admits(std::string_view text) const;

  /// These two are private to Weft.
  explicit Grammar(grammar::Language language);
  [[nodiscard]] const grammar::Language& language() const { return *language_; }

 private:
  detail::Handle<const grammar::Language> language_;
};

}  // namespace weft
