#include "generate/rows.h"

#include <weft/ops.h>

#include <algorithm>
#include <utility>

#include "generate/inference.h"
#include "graph/node.h"

namespace weft::inference {

RowState Rows::read(bool adjusts, const auto& part) const {
  RowState state;
  for (std::size_t i = 0; i < kRowFields.size(); ++i) {
    const auto field = kRowFields[i];
    const bool is_table = field == &RowState::seen || field == &RowState::offsets;
    if (adjusts || !is_table) state.*field = part(fields_[i].value());
  }
  return state;
}

Rows::Rows(std::int64_t count, std::int64_t classes, const Device& device)
    : device_(device), rows_(count) {
  const RowState idle = RowState::idle(count, classes, device);
  for (std::size_t i = 0; i < kRowFields.size(); ++i) fields_[i] = Variable(idle.*kRowFields[i]);
  pause_ = compile([this](const Tensors& row) {
    const Tensor nothing = zeros({1, 2}, DType::I32, device_);
    set(row[0], {.span = nothing, .live = nothing});
    return Tensors{};
  });
  for (const bool adjusts : {false, true}) {
    moves_[adjusts] = compile([adjusts, this](const Tensors& from_and_to) {
      set(from_and_to[1], get(from_and_to[0], adjusts));
      return Tensors{};
    });
  }
}

std::int64_t Rows::taken() const {
  return std::ranges::count_if(rows_, [](const Row& row) { return row.sequence.has_value(); });
}

bool Rows::has_extras() const {
  return std::ranges::any_of(rows_,
                             [](const Row& row) { return row.sequence && row.extras != Extras(); });
}

std::size_t Rows::row_of(std::size_t sequence) const {
  return std::ranges::find_if(rows_, [&](const Row& row) { return row.sequence == sequence; }) -
         rows_.begin();
}

std::size_t Rows::first_free() const {
  return std::ranges::find_if(rows_, [](const Row& row) { return !row.sequence; }) - rows_.begin();
}

std::size_t Rows::join(std::size_t sequence, Extras extras, std::int64_t position) {
  leave(sequence);
  const std::size_t row = first_free();
  rows_[row] = {sequence, false, extras, position};
  has_changed_ = true;
  return row;
}

void Rows::leave(std::size_t sequence) {
  for (Row& row : rows_) {
    if (row.sequence == sequence) row.sequence.reset();
  }
}

Rows::Batch Rows::next_batch(std::int64_t count) {
  for (std::size_t from = count; from < rows_.size(); ++from) {
    if (!rows_[from].sequence) continue;
    const std::size_t to = first_free();
    moves_[rows_[from].extras.adjusts]({index(from, device_), index(to, device_)});
    rows_[to] = rows_[from];
    rows_[from].sequence.reset();
    has_changed_ = true;
  }
  Batch batch{.rows = count};
  for (std::size_t i = 0; std::cmp_less(i, count); ++i) {
    Row& row = rows_[i];
    if (!row.sequence) {
      if (!std::exchange(row.is_paused, true)) pause_({index(i, device_)});
      continue;
    }
    batch.seats.push_back({*row.sequence, i});
    batch.is_far |= row.position++ >= kNearPositions;
    batch.extras.adjusts |= row.extras.adjusts;
    batch.extras.predicts |= row.extras.predicts;
  }
  return batch;
}

void Rows::warm_up() {
  for (const auto& [adjusts, move] : moves_) {
    if (size() > 1) move({index(0, device_), index(0, device_)});
  }
  std::ignore = next_batch(size());
}

RowState Rows::first(std::int64_t count, bool adjusts) const {
  return read(adjusts, [&](const Tensor& all) { return first_rows(all, count); });
}

RowState Rows::get(const Tensor& row, bool adjusts) const {
  return read(adjusts, [&](const Tensor& all) { return size() == 1 ? all : take_rows(all, row); });
}

// The compiler writes the new rows in place, and drops the copy of the others onto themselves.
void Rows::update_first(const RowState& before, const RowState& after) const {
  for (std::size_t i = 0; i < kRowFields.size(); ++i) {
    const Tensor& value = after.*kRowFields[i];
    if (!value.defined() || graph::id_of(value) == graph::id_of(before.*kRowFields[i])) continue;
    const std::int64_t count = value.size(0);
    fields_[i].assign(count == size()
                          ? value
                          : concatenate({value, slice(fields_[i].value(), 0, count, size())}, 0));
  }
}

void Rows::set(const Tensor& row, const RowState& state) const {
  const Tensor is_row = equal(reshape(arange(size(), DType::I32, device_), {size(), 1}), row);
  for (std::size_t i = 0; i < kRowFields.size(); ++i) {
    const Tensor& value = state.*kRowFields[i];
    if (value.defined())
      fields_[i].assign(size() == 1 ? value : where(is_row, value, fields_[i].value()));
  }
}

}  // namespace weft::inference
