#include "compiler/memory_plan.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace weft::compiler {
namespace {

/// The times at which a buffer is taken: the first kernel of each tenant, by its last.
using Bookings = std::map<int, int>;

bool is_vacant(const Bookings& bookings, const Lifetime& life) {
  const auto next = bookings.lower_bound(life.first);
  return next == bookings.end() || next->second > life.last;
}

}  // namespace

// The largest temporaries choose first, so any buffer is large enough for those that follow. Each
// takes the smallest that is vacant all its life.
MemoryPlan plan_memory(const std::vector<Lifetime>& temporaries) {
  std::vector<int> order(temporaries.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return temporaries[a].bytes > temporaries[b].bytes; });

  MemoryPlan plan{.buffer_of = std::vector<int>(temporaries.size())};
  std::vector<Bookings> bookings;
  for (const int index : order) {
    const Lifetime& life = temporaries[index];
    int buffer = static_cast<int>(bookings.size()) - 1;
    while (buffer >= 0 && !is_vacant(bookings[buffer], life)) --buffer;
    if (buffer < 0) {
      buffer = static_cast<int>(bookings.size());
      bookings.emplace_back();
      plan.buffer_bytes.push_back(life.bytes);
    }
    bookings[buffer][life.last] = life.first;
    plan.buffer_of[index] = buffer;
  }
  return plan;
}

}  // namespace weft::compiler
