#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace weft::server {

/// Ends a request with an error in the shape of OpenAI's.
struct ApiError : std::runtime_error {
  ApiError(int status, const std::string& message, std::string param = {}, std::string code = {})
      : std::runtime_error(message),
        status(status),
        param(std::move(param)),
        code(std::move(code)) {}

  int status;
  std::string param;  ///< The field at fault, if one is.
  std::string code;   ///< For programs that react to it, such as "context_length_exceeded".
};

}  // namespace weft::server
