#pragma once

#include <ctime>
#include <string_view>

#include "text/jinja/syntax.h"

namespace weft::jinja {

/// The part of Jinja that chat templates use, set up as transformers sets it up. Every error names
/// the line: `InvalidFile` for a fault or an exceeded limit, `Unsupported` for Jinja beyond this
/// part, and `InvalidArgument` for the template's own `raise_exception`.
class Template {
 public:
  explicit Template(std::string_view source);

  /// `now` is the time that `strftime_now` writes.
  [[nodiscard]] Text render(Variables variables, std::time_t now = std::time(nullptr)) const;

 private:
  Body body_;
};

}  // namespace weft::jinja
