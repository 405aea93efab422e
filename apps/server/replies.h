#pragma once

// What the server says, in OpenAI's shapes.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/json.h"
#include "server/api_error.h"
#include "server/requests.h"

namespace weft::server {

[[nodiscard]] Json error_json(const ApiError& error);
/// `created` is in seconds since 1970.
[[nodiscard]] Json model_json(const ServedModel& model, std::int64_t created);

/// The reply to one order. It takes either `chunk`s or `add`s.
class Reply {
 public:
  Reply(Order order, const ServedModel& model);

  /// The next chunk of a stream, or nothing if the progress has nothing to show.
  [[nodiscard]] std::optional<Json> chunk(const Progress& progress);
  /// The chunk after all others, if the order asks for one.
  [[nodiscard]] std::optional<Json> usage_chunk() const;

  void add(const Progress& progress);
  /// All that was added.
  [[nodiscard]] Json whole();

  /// Such as "12 + 30 tokens (8 cached)".
  [[nodiscard]] std::string summary() const;

 private:
  struct Choice {
    Generation total;  ///< Its text and its predictions only if they were added.
    bool has_begun = false;
    bool has_text = false;
    std::int64_t characters = 0;  ///< Up to the next token, with the prompt's if that is echoed.
  };

  struct Usage {
    std::size_t prompt = 0;
    std::int64_t cached = 0;
    std::size_t completion = 0;
  };

  void count(const Progress& progress);
  [[nodiscard]] Usage usage() const;
  [[nodiscard]] Json usage_json() const;
  [[nodiscard]] Json envelope(Json choices) const;
  [[nodiscard]] Json choice_json(std::size_t index, const Generation& part);
  [[nodiscard]] Json chat_choice(std::size_t index, const Generation& part);
  [[nodiscard]] Json completion_choice(std::size_t index, const Generation& part);

  Order order_;
  const ServedModel& model_;
  std::string id_;
  std::int64_t created_;
  std::vector<Choice> choices_;
};

}  // namespace weft::server
