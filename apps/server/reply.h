#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "formats/json.h"
#include "server/api_error.h"
#include "server/scheduler.h"

namespace weft::server {

/// Takes the next piece of a body.
using Write = std::function<void(std::string_view)>;

/// The reply to one order, in one protocol. It takes either `stream`s or `add`s.
class Reply {
 public:
  virtual ~Reply() = default;

  /// Writes the events that the progress brings, if any.
  virtual void stream(const Progress& progress, const Write& write) = 0;
  /// Writes the events after all others.
  virtual void end_stream(const Write& write) = 0;
  /// The event that ends a stream which has failed.
  [[nodiscard]] virtual std::string error_event(const ApiError& error) = 0;

  virtual void add(const Progress& progress) = 0;
  /// Whether all that was added takes megabytes.
  [[nodiscard]] virtual bool is_large() const { return false; }
  /// Writes all that was added.
  virtual void write_whole(const Write& write) = 0;

  struct Usage {
    std::int64_t prompt = 0;
    std::int64_t cached = 0;  ///< Of the prompt.
    std::int64_t completion = 0;
  };
  /// In tokens.
  [[nodiscard]] virtual Usage usage() const = 0;
};

}  // namespace weft::server
