#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "gpu/shader/value.h"

namespace weft::gpu::shader {

/// A variable of one thread. Reading it gives the value that it has at that point.
template <class V>
class Var {
 public:
  Var(std::string_view name, V initial)
      : declaration_(emit(Code::Declare, initial.type(), {initial})) {
    label(declaration_, name);
  }
  Var(Var&&) noexcept = default;

  [[nodiscard]] V get() const { return V(emit(Code::Read, declaration_.type(), {declaration_})); }
  operator V() const { return get(); }  // NOLINT(google-explicit-constructor)

  Var& operator=(V value) {
    emit(Code::Assign, {}, {declaration_, splat(value, declaration_.lanes())});
    return *this;
  }
  Var& operator+=(V value) { return *this = get() + value; }
  Var& operator*=(V value) { return *this = get() * value; }
  void set_lane(int index, Expr value) {
    emit(Code::AssignLane, {}, {declaration_, U32(index), value});
  }

 private:
  Expr declaration_;
};

void comment(std::string_view text);
void when(Bool condition, const std::function<void()>& body);
/// for (i = begin; i < end; i += step). A loop that provably runs once is only its body, so
/// `leave_loop` needs one that may run more often.
void loop(U32 begin, U32 end, std::int64_t step, const std::function<void(U32)>& body);
void leave_loop();

/// Issues the loads that `body` makes from read-only memory, but none of the arithmetic on them,
/// which would wait for them. Equal loads later on are then already under way.
void prefetch(const std::function<void()>& body);

/// This thread's index in its workgroup.
[[nodiscard]] U32 thread();
[[nodiscard]] int thread_count();
/// A constant that the compiler does not know, and so keeps in a register.
[[nodiscard]] U32 in_register(std::uint32_t bits);

}  // namespace weft::gpu::shader
