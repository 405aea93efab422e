#pragma once

// In a browser: calls from WebAssembly to the functions in apps/web/weft/worker, by name. Numbers
// pass as doubles, and a string or a span as its address and then its size in bytes.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>

// WebAssembly's imports, which apps/web/engine/imports.js defines.
extern "C" {
double weft_call(const char* name, const double* arguments, std::size_t count);
double weft_await(const char* name, const double* arguments, std::size_t count);
}

namespace weft::javascript {
namespace detail {

template <class... Arguments>
double invoke(bool waits, const char* name, const Arguments&... arguments) {
  std::array<double, 2 * sizeof...(Arguments)> numbers{};
  std::size_t count = 0;
  [[maybe_unused]] const auto add = [&]<class T>(const T& argument) {
    if constexpr (std::is_arithmetic_v<T>) {
      numbers[count++] = static_cast<double>(argument);
    } else {
      const std::span items(argument);
      numbers[count++] = static_cast<double>(reinterpret_cast<std::uintptr_t>(items.data()));
      numbers[count++] = static_cast<double>(items.size_bytes());
    }
  };
  (add(arguments), ...);
  return waits ? weft_await(name, numbers.data(), count) : weft_call(name, numbers.data(), count);
}

}  // namespace detail

/// `name` must be a literal, since its address stands for it after the first call.
template <class... Arguments>
double call(const char* name, const Arguments&... arguments) {
  return detail::invoke(false, name, arguments...);
}

/// Calls an async function, and lets the worker's event loop run until that has ended.
template <class... Arguments>
double wait_for(const char* name, const Arguments&... arguments) {
  return detail::invoke(true, name, arguments...);
}

/// Calls a function that returns a string or an array.
template <class... Arguments>
[[nodiscard]] std::string call_for_bytes(const char* name, const Arguments&... arguments) {
  std::string bytes(static_cast<std::size_t>(call(name, arguments...)), '\0');
  call("takeResult", bytes);
  return bytes;
}

}  // namespace weft::javascript
