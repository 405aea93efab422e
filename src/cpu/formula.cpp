#include "cpu/formula.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/compiler.h"

namespace weft::cpu {

namespace {

using Kind = compiler::Term::Kind;

constexpr std::int64_t kLeastStreamed = 1 << 18;
constexpr std::int64_t kLineBytes = 64;
constexpr std::int64_t kBlockLines = kBlock * sizeof(float) / kLineBytes;

/// The length of the short row that a view repeats many times, or 0.
std::int64_t period_of(const compiler::View& view) {
  constexpr std::int64_t kLeastCount = 16 * kBlock;
  const compiler::View flat = view.coalesced();
  const bool repeats_row = flat.shape.size() == 2 && flat.strides[0] == 0;
  return repeats_row && flat.shape[1] <= kBlock && flat.count() >= kLeastCount ? flat.shape[1] : 0;
}

}  // namespace

void fill(DType dtype, double constant, void* values, std::int64_t count) {
  const std::array<double, simd::kMapGroup> constants{constant};
  std::array<double, simd::kMapGroup> converted;
  const DType held = is_half(dtype) ? DType::F32 : dtype;
  simd::find_map(ops::Scalar::Cast, DType::F64, held)(constants.data(), nullptr, nullptr,
                                                      converted.data(), 1);
  std::memcpy(values, converted.data(), value_bytes(dtype));
  repeat_first(dtype, values, count);
}

Formula::Formula(const compiler::Formula& formula, Memory memory) {
  for (const compiler::Term& term : formula.terms) add_term(term, memory);
  for (const compiler::Store& store : formula.stores) {
    // An earlier store may overwrite the memory from which this one's term was loaded.
    if (!stores_.empty()) terms_[store.term].may_borrow = false;
    stores_.push_back({store.term, Array(store.view, memory)});
  }
  const std::vector<int> last_use = last_uses();
  assign_registers(last_use);
  assign_homes(formula, last_use);
  if (terms_.size() == 1 && terms_[0].kind == Kind::Result && stores_.size() == 1 &&
      stores_[0].array.dtype() == DType::F32) {
    plain_destination_ = static_cast<float*>(stores_[0].array.borrow({0, formula.count}));
  }
}

void Formula::add_term(const compiler::Term& source, Memory memory) {
  Term term{.kind = source.kind, .dtype = source.dtype, .constant = source.constant};
  switch (source.kind) {
    case Kind::Constant: term.uniform = true; break;
    case Kind::Result: result_bytes_ = value_bytes(source.dtype); break;
    case Kind::Index:
      term.map = simd::find_map(ops::Scalar::Cast, DType::U32, source.dtype);
      [[fallthrough]];
    case Kind::Load:
      term.array = Array(source.view, memory);
      term.uniform = term.array.is_uniform();
      if (source.kind == Kind::Load) term.period = period_of(source.view);
      break;
    case Kind::Apply:
      term.uniform = true;
      for (int i = 0; i < 3; ++i) {
        term.arguments[i] = source.arguments[std::min(i, ops::arity(source.function) - 1)];
        term.uniform = term.uniform && terms_[term.arguments[i]].uniform;
      }
      term.map = simd::find_map(source.function, terms_[term.arguments[2]].dtype, source.dtype);
      break;
  }
  // The extra cache line keeps the registers from sharing cache sets.
  register_bytes_ =
      std::max(register_bytes_, (kBlock + term.period) * value_bytes(term.dtype) + 64);
  const int index = static_cast<int>(terms_.size());
  if (!term.uniform) varying_.push_back(index);
  if (term.kind == Kind::Load && source.view.count() >= kLeastStreamed &&
      term.array.borrow({0, source.view.count()}) != nullptr) {
    streams_.push_back(index);
  }
  terms_.push_back(std::move(term));
}

std::vector<int> Formula::last_uses() const {
  const int count = static_cast<int>(terms_.size());
  std::vector<int> last_use(count);
  for (int i = 0; i < count; ++i) {
    if (terms_[i].kind != Kind::Apply) continue;
    for (const int argument : terms_[i].arguments) last_use[argument] = i;
  }
  for (const Store& store : stores_) last_use[store.term] = count;
  return last_use;
}

void Formula::assign_homes(const compiler::Formula& formula, const std::vector<int>& last_use) {
  for (int index = 0; index < std::ssize(stores_); ++index) {
    const auto& [term, view] = formula.stores[index];
    bool is_free = terms_[term].kind == Kind::Apply && !terms_[term].uniform;
    for (int i = 0; i < std::ssize(terms_); ++i) {
      const bool is_overwritten =
          terms_[i].kind == Kind::Load && formula.terms[i].view.slot == view.slot;
      if (is_overwritten && std::max(i, last_use[i]) > term) is_free = false;
    }
    if (is_free) terms_[term].home = index;
  }
}

void Formula::assign_registers(const std::vector<int>& last_use) {
  const int count = static_cast<int>(terms_.size());
  std::vector<int> busy_until;
  for (int i = 0; i < count; ++i) {
    Term& term = terms_[i];
    const bool lasts = term.uniform || term.period > 0;
    const auto is_free = [&](int until) { return until < i && !lasts; };
    auto found = std::find_if(busy_until.begin(), busy_until.end(), is_free);
    if (found == busy_until.end()) found = busy_until.insert(found, 0);
    *found = lasts ? count : last_use[i];
    term.register_index = static_cast<int>(found - busy_until.begin());
  }
  register_count_ = static_cast<int>(busy_until.size());
}

Formula::Evaluator::Evaluator(const Formula& formula)
    : formula_(formula),
      registers_(formula.register_count_ * formula.register_bytes_),
      values_(std::ssize(formula.terms_)),
      upcoming_(std::ssize(formula.streams_)) {
  for (int i = 0; i < std::ssize(formula.terms_); ++i) {
    if (const std::int64_t period = formula.terms_[i].period; period > 0) {
      formula.terms_[i].array.read({0, kBlock + period}, register_of(i));
    }
    if (!formula.terms_[i].uniform) continue;
    values_[i] = evaluate(i, {0, 1}, nullptr);
    repeat_first(formula.terms_[i].dtype, register_of(i), kBlock);
  }
}

std::byte* Formula::Evaluator::register_of(int term) const {
  return registers_.data() + formula_.terms_[term].register_index * formula_.register_bytes_;
}

const void* Formula::Evaluator::evaluate(int index, Range block, const void* result) {
  const Term& term = formula_.terms_[index];
  std::byte* const values = register_of(index);
  // Maps read whole groups, for which only a register is sure to have room.
  const bool whole_groups = block.size() % simd::kMapGroup == 0;
  const bool may_borrow = term.may_borrow && whole_groups;
  switch (term.kind) {
    case Kind::Constant: fill(term.dtype, term.constant, values, block.size()); break;
    case Kind::Result:
      if (may_borrow) return result;
      std::memcpy(values, result, block.size() * formula_.result_bytes_);
      break;
    case Kind::Load:
      if (term.period > 0) return values + (block.begin % term.period * value_bytes(term.dtype));
      if (const void* borrowed = may_borrow ? term.array.borrow(block) : nullptr) return borrowed;
      term.array.read(block, values);
      break;
    case Kind::Index: {
      const ScratchArray<std::uint32_t> addresses(kBlock);
      term.array.addresses(block, addresses.data());
      term.map(addresses.data(), nullptr, nullptr, values, block.size());
      break;
    }
    case Kind::Apply: {
      const auto [a, b, c] = term.arguments;
      void* const home = term.home >= 0 && whole_groups
                             ? formula_.stores_[term.home].array.borrow(block)
                             : nullptr;
      term.map(values_[a], values_[b], values_[c], home ? home : values, block.size());
      if (home) return home;
      break;
    }
  }
  return values;
}

const void* Formula::Evaluator::run_block(Range block, const void* result) {
  for (const int term : formula_.varying_) values_[term] = evaluate(term, block, result);
  for (const Store& store : formula_.stores_) store.array.write(block, values_[store.term]);
  return values_[std::ssize(formula_.terms_) - 1];
}

void Formula::Evaluator::run_ahead(Range range) {
  const std::vector<int>& terms = formula_.varying_;
  const std::int64_t share = ceil_div(kBlockLines, std::max<std::int64_t>(std::ssize(terms), 1));
  range.for_each_part(kBlock, [&](Range block) {
    const Range next{block.end == range.end ? block.begin : block.end, range.end};
    for (int i = 0; i < std::ssize(formula_.streams_); ++i) {
      upcoming_[i] =
          static_cast<const std::byte*>(formula_.terms_[formula_.streams_[i]].array.borrow(next));
    }
    for (std::int64_t i = 0; i < std::ssize(terms); ++i) {
      prefetch(i * share, std::min((i + 1) * share, kBlockLines));
      values_[terms[i]] = evaluate(terms[i], block, nullptr);
    }
    for (const Store& store : formula_.stores_) store.array.write(block, values_[store.term]);
  });
}

void Formula::Evaluator::prefetch(std::int64_t first_line, std::int64_t end_line) const {
  for (int i = 0; i < std::ssize(formula_.streams_); ++i) {
    for (std::int64_t line = first_line; line < end_line; ++line) {
      weft::prefetch(upcoming_[i] + line * kLineBytes);
    }
  }
}

void Formula::Evaluator::run(Range range, const void* result) {
  range.for_each_part(kBlock, [&](Range block) {
    const std::int64_t done = (block.begin - range.begin) * formula_.result_bytes_;
    run_block(block, static_cast<const std::byte*>(result) + done);
  });
}

}  // namespace weft::cpu
