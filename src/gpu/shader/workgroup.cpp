#include "gpu/shader/workgroup.h"

#include <algorithm>

#include "gpu/shader/builder.h"
#include "gpu/shader/control.h"

namespace weft::gpu::shader {
namespace {

/// How many values a thread combines per round through shared memory.
constexpr int kRadix = 16;

/// The subgroup's size if this workgroup may use it, else 1.
int usable_subgroup() {
  const int size = Builder::current().device().subgroup_size;
  return size > 0 && thread_count() % size == 0 ? size : 1;
}

Expr butterfly(Code combine, Expr value, int size, int stride) {
  for (int mask = stride; mask < size * stride; mask *= 2) {
    value = apply(combine, value, emit(Code::ShuffleXor, value.type(), {value}, mask));
  }
  return value;
}

/// Whole subgroups each hold one value: they publish it, and every subgroup combines all of them.
Expr across_subgroups(Code combine, Expr value, int count, int subgroup) {
  const Shared exchange("exchange", value.type(), thread_count() / subgroup);
  const U32 own = thread() / subgroup;
  barrier();
  when(equal(thread() % subgroup, 0), [&] { exchange.store(own, value); });
  barrier();
  return butterfly(combine, exchange.load((own / count * count) + (thread() % count)), count, 1);
}

Expr through_shared(Code combine, Expr value, int size, int stride) {
  const Shared exchange("exchange", value.type(), thread_count());
  barrier();
  exchange.store(thread(), value);
  barrier();
  const U32 first = (thread() / (size * stride) * (size * stride)) + (thread() % stride);
  Var<Expr> result("combined", exchange.load(first));
  loop(1, size, 1,
       [&](U32 i) { result = apply(combine, result, exchange.load(first + i * stride)); });
  return result;
}

}  // namespace

Shared::Shared(std::string_view name, Type type, int count) {
  // Arrays of one name and type are one array.
  const std::vector<Memory>& memories = Builder::current().module().memories;
  const auto found = std::find_if(memories.begin(), memories.end(), [&](const Memory& memory) {
    return memory.space == Memory::Space::Shared && memory.name == name && memory.type == type;
  });
  memory_ = found != memories.end()
                ? static_cast<int>(found - memories.begin())
                : Builder::current().add_memory({std::string(name), Memory::Space::Shared, type});
  reserve(count);
}

void Shared::reserve(int count) const {
  int& reserved = Builder::current().module().memories[memory_].count;
  reserved = std::max(reserved, count);
}

Expr Shared::load(U32 index) const {
  return emit(Code::Load, Builder::current().module().memories[memory_].type, {index}, memory_);
}

void Shared::store(U32 index, Expr value) const { emit(Code::Store, {}, {index, value}, memory_); }

void barrier() { emit(Code::Barrier, {}); }

U32 Team::member() const { return thread() / stride % size; }

Expr Team::reduce(Code combine, Expr value) const {
  const int subgroup = usable_subgroup();
  int done = std::clamp(subgroup / stride, 1, size);
  value = butterfly(combine, value, done, stride);
  if (stride == 1 && done < size && size / done <= subgroup) {
    return across_subgroups(combine, value, size / done, subgroup);
  }
  while (done < size) {
    const int round = std::min(size / done, kRadix);
    value = through_shared(combine, value, round, stride * done);
    done *= round;
  }
  return value;
}

std::vector<F32> Team::sums(const std::vector<F32>& values) const {
  std::vector<F32> results;
  for (auto next = values.begin(); next != values.end();) {
    const auto end = next + std::min<std::ptrdiff_t>(4, values.end() - next);
    const F32 totals = sum(F32::of({next, end}));
    for (int i = 0; i < totals.lanes(); ++i) results.push_back(totals[i]);
    next = end;
  }
  return results;
}

Bool uniform(Bool value) {
  const Shared agreed("agreed", {Element::U32, 1}, 1);
  when(equal(thread(), 0), [&] { agreed.store(0, U32::from(value)); });
  return not_equal(U32(emit(Code::LoadUniform, {}, {U32(0)}, agreed.memory())), 0);
}

}  // namespace weft::gpu::shader
