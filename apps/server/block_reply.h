#pragma once

#include <string>
#include <vector>

#include "server/order.h"
#include "server/reply.h"

namespace weft::server {

/// A reply that is a list of blocks, as those of OpenAI's Responses and of Anthropic's Messages
/// are. A stream opens each block, adds to it and closes it, in events that each protocol words
/// itself.
class BlockReply : public Reply {
 public:
  explicit BlockReply(Order order) : order_(std::move(order)) {}

  void stream(const Progress& progress, const Write& write) override;
  void end_stream(const Write& write) override;
  void add(const Progress& progress) override;
  void write_whole(const Write& write) override { write(whole().dump()); }
  [[nodiscard]] Usage usage() const override { return usage_; }

 protected:
  struct Block {
    enum class Kind : std::uint8_t { Reasoning, Text, Call };
    Kind kind = Kind::Text;
    std::string text{};  ///< For a call, its arguments.
    std::string call_id{};
    std::string tool{};
  };
  using Events = std::vector<Json>;

  // Each event is an object with a "type". The three in the middle are about the last block.
  [[nodiscard]] virtual Events on_start() = 0;
  [[nodiscard]] virtual Events on_open() = 0;
  [[nodiscard]] virtual Events on_text(std::string_view text) = 0;
  [[nodiscard]] virtual Events on_close() = 0;
  [[nodiscard]] virtual Events on_end() = 0;
  [[nodiscard]] virtual Json whole() const = 0;

  [[nodiscard]] static std::string text_of(const Json& event);

  [[nodiscard]] const Order& order() const { return order_; }
  [[nodiscard]] const std::vector<Block>& blocks() const { return blocks_; }
  /// Only its `finish_reason` and its `stop` are set.
  [[nodiscard]] const Generation& ending() const { return ending_; }
  [[nodiscard]] std::int64_t reasoning_tokens() const { return reasoning_tokens_; }

 private:
  /// `write` is null unless the reply streams.
  void take(const Progress& progress, const Write* write);
  void take(const Message& part, const Write* write);
  void open(Block block, const Write* write);
  void append(std::string_view text, const Write* write);
  static void emit(const Events& events, const Write& write);

  Order order_;
  std::vector<Block> blocks_;
  bool has_begun_ = false;
  Usage usage_;
  std::int64_t reasoning_tokens_ = 0;
  Generation ending_;
};

}  // namespace weft::server
