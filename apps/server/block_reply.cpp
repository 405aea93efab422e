#include "server/block_reply.h"

#include <utility>

#include "base/fail.h"

namespace weft::server {

std::string BlockReply::text_of(const Json& event) {
  return concat("event: ", event.get<std::string_view>("type"), "\ndata: ", event.dump(), "\n\n");
}

void BlockReply::emit(const Events& events, const Write& write) {
  for (const Json& event : events) write(text_of(event));
}

void BlockReply::stream(const Progress& progress, const Write& write) { take(progress, &write); }

void BlockReply::add(const Progress& progress) { take(progress, nullptr); }

void BlockReply::end_stream(const Write& write) {
  emit(on_close(), write);
  emit(on_end(), write);
}

void BlockReply::take(const Progress& progress, const Write* write) {
  const Generation& added = progress.added;
  usage_.prompt = std::ssize(order_.tasks.prompts[0]);
  usage_.cached = added.reused_tokens;
  if (!std::exchange(has_begun_, true) && write) emit(on_start(), *write);
  usage_.completion += std::ssize(added.ids);
  take(order_.reader->push(added.text), write);
  if (!added.finish_reason) return;
  ending_ = {.finish_reason = added.finish_reason, .stop = added.stop};
  take(order_.reader->finish(), write);
  if (blocks_.empty()) open({}, write);
}

void BlockReply::take(const Message& part, const Write* write) {
  using enum Block::Kind;
  if (!part.reasoning.empty()) reasoning_tokens_ = usage_.completion;
  for (const auto& [kind, text] : {std::pair{Reasoning, &part.reasoning}, {Text, &part.content}}) {
    if (text->empty()) continue;
    if (blocks_.empty() || blocks_.back().kind != kind) open({kind}, write);
    append(*text, write);
  }
  for (const ToolCall& call : part.tool_calls) {
    open({.kind = Call, .call_id = call.id, .tool = call.name}, write);
    append(call.arguments, write);
  }
}

void BlockReply::open(Block block, const Write* write) {
  if (write && !blocks_.empty()) emit(on_close(), *write);
  blocks_.push_back(std::move(block));
  if (write) emit(on_open(), *write);
}

void BlockReply::append(std::string_view text, const Write* write) {
  blocks_.back().text += text;
  if (write) emit(on_text(text), *write);
}

}  // namespace weft::server
