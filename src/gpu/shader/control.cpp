#include "gpu/shader/control.h"

#include "gpu/shader/builder.h"

namespace weft::gpu::shader {

void comment(std::string_view text) { label(emit(Code::Comment, {}), text); }

void when(Bool condition, const std::function<void()>& body) {
  if (const auto bits = condition.constant()) {
    if (*bits != 0) body();
    return;
  }
  emit(Code::If, {}, {condition});
  body();
  emit(Code::End, {});
}

void loop(U32 begin, U32 end, std::int64_t step, const std::function<void(U32)>& body) {
  if (Builder::current().known(end.id()).most <= static_cast<std::uint64_t>(step)) {
    when(begin < end, [&] { body(assume_below(begin, end)); });
    return;
  }
  const Expr counter = emit(Code::For, {}, {begin, end}, static_cast<std::uint32_t>(step));
  label(counter, "i");
  body(U32(counter));
  emit(Code::End, {});
}

void leave_loop() { emit(Code::Break, {}); }

void prefetch(const std::function<void()>& body) {
  Builder& builder = Builder::current();
  const auto first = static_cast<Id>(builder.module().code.size());
  body();
  builder.keep_only_loads(first);
}

U32 thread() { return U32(emit(Code::Thread, {})); }

// Grids have two axes, so the index along the third is zero.
U32 in_register(std::uint32_t bits) { return U32(emit(Code::Group, {}, {}, 2)) + bits; }

int thread_count() { return Builder::current().module().threads; }

}  // namespace weft::gpu::shader
