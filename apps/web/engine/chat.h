#pragma once

#include <weft/chat.h>

#include "loaded_model.h"

namespace weft::web {

/// A conversation. Parameters and results are those of ../weft/protocol.ts.
class Chat {
 public:
  Chat(const LoadedModel& model, const Json& parameters);

  void send(const Json& parameters);
  [[nodiscard]] Json next(bool cancel);
  [[nodiscard]] Json messages() const;

 private:
  GenerateOptions defaults_;
  Conversation conversation_;
  std::size_t given_ids_ = 0;
};

}  // namespace weft::web
