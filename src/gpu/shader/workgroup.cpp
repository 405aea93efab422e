#include "gpu/shader/workgroup.h"

#include <algorithm>

#include "base/fail.h"
#include "gpu/shader/builder.h"
#include "gpu/shader/control.h"

namespace weft::gpu::shader {
namespace {

/// How many values a thread combines per round through shared memory.
constexpr int kRadix = 16;

/// The subgroup's size if this workgroup may use it for these values, else 1. Shuffles of 64 bits
/// would need one more optional feature.
int usable_subgroup(const std::vector<Expr>& values) {
  const auto is_too_wide = [](Expr value) { return is_wide(value.type().element); };
  if (std::any_of(values.begin(), values.end(), is_too_wide)) return 1;
  const int size = Builder::current().device().subgroup_size;
  return size > 0 && thread_count() % size == 0 ? size : 1;
}

Expr butterfly(Code combine, Expr value, int size, int stride) {
  const Capabilities& device = Builder::current().device();
  if (size > 1 && size == device.subgroup_size && !device.subgroups_may_be_wider) {
    return emit(Code::SubgroupReduce, value.type(), {value}, static_cast<std::uint32_t>(combine));
  }
  for (int mask = stride; mask < size * stride; mask *= 2) {
    value = apply(combine, value, emit(Code::ShuffleXor, value.type(), {value}, mask));
  }
  return value;
}

/// Each thread that `writes` puts its values at `place` of as many arrays.
std::vector<Shared> publish(const std::vector<Expr>& values, int count, U32 place, Bool writes) {
  std::vector<Shared> arrays;
  arrays.reserve(values.size());
  for (const Expr value : values) {
    arrays.emplace_back(concat("exchange", arrays.size()), value.type(), count);
  }
  barrier();
  when(writes, [&] {
    for (std::size_t i = 0; i < values.size(); ++i) arrays[i].store(place, values[i]);
  });
  barrier();
  return arrays;
}

/// Whole subgroups each hold one value: they publish it, and every subgroup combines all of them.
void across_subgroups(Code combine, std::vector<Expr>& values, int count, int subgroup) {
  const U32 own = thread() / subgroup;
  const std::vector<Shared> arrays =
      publish(values, thread_count() / subgroup, own, equal(thread() % subgroup, 0));
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] =
        butterfly(combine, arrays[i].load(own / count * count + thread() % count), count, 1);
  }
}

void through_shared(Code combine, std::vector<Expr>& values, int size, int stride) {
  const std::vector<Shared> arrays = publish(values, thread_count(), thread(), true);
  const U32 first = thread() / (size * stride) * (size * stride) + thread() % stride;
  std::vector<Var<Expr>> results;
  results.reserve(values.size());
  for (const Shared& array : arrays) results.emplace_back("combined", array.load(first));
  loop(1, size, 1, [&](U32 other) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      results[i] = apply(combine, results[i], arrays[i].load(first + other * stride));
    }
  });
  values.assign(results.begin(), results.end());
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

Type Shared::type() const { return Builder::current().module().memories[memory_].type; }

Expr Shared::load(U32 index) const { return emit(Code::Load, type(), {index}, memory_); }

void Shared::store(U32 index, Expr value) const { emit(Code::Store, {}, {index, value}, memory_); }

void barrier() { emit(Code::Barrier, {}); }

U32 Team::member() const { return thread() / stride % size; }

std::vector<Expr> Team::reduce(Code combine, std::vector<Expr> values) const {
  const int subgroup = usable_subgroup(values);
  int done = std::clamp(subgroup / stride, 1, size);
  for (Expr& value : values) value = butterfly(combine, value, done, stride);
  if (stride == 1 && done < size && size / done <= subgroup) {
    across_subgroups(combine, values, size / done, subgroup);
    return values;
  }
  while (done < size) {
    const int round = std::min(size / done, kRadix);
    through_shared(combine, values, round, stride * done);
    done *= round;
  }
  return values;
}

// Four at a time, through one array, since shared memory is scarce where there are many.
std::vector<F32> Team::sums(const std::vector<F32>& values) const {
  const int subgroup = usable_subgroup({});
  const bool takes_a_place_per_thread = size > subgroup * subgroup;
  std::vector<F32> results;
  for (auto next = values.begin(); next != values.end();) {
    const auto end = next + std::min<std::ptrdiff_t>(4, values.end() - next);
    std::vector<F32> group(next, end);
    // A shorter vector would get an array of its own.
    if (takes_a_place_per_thread && !results.empty() && group.size() > 1) group.resize(4, 0.0F);
    const F32 totals = sum(F32::of(group));
    for (int i = 0; next != end; ++next) results.push_back(totals[i++]);
  }
  return results;
}

Bool uniform(Bool value) {
  const Shared agreed("agreed", {Element::U32, 1}, 1);
  when(equal(thread(), 0), [&] { agreed.store(0, U32::from(value)); });
  return not_equal(U32(emit(Code::LoadUniform, {}, {U32(0)}, agreed.memory())), 0);
}

}  // namespace weft::gpu::shader
