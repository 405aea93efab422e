#include "gpu/shader/bindings.h"

#include <algorithm>
#include <bit>

#include "gpu/shader/control.h"
#include "gpu/shader/math.h"

namespace weft::gpu::shader {
namespace {

Expr lanes_of(Expr value, U32 first, int count) {
  std::vector<Expr> parts(count);
  for (int i = 0; i < count; ++i) parts[i] = lane(value, first + i);
  return join(parts);
}

int word_bytes(DType dtype) { return size_of(dtype) == 8 ? 8 : 4; }

}  // namespace

std::uint64_t page_bytes(const Capabilities& device) {
  return std::bit_floor(std::min(device.buffer_bytes, device.binding_bytes));
}

Extent extent_of(const compiler::View& view, std::int64_t first, std::int64_t last) {
  compiler::View part = view.coalesced();
  // Narrow the axes from the outermost, for as long as the range lies within one index.
  std::int64_t inner = part.count();
  for (int axis = 0; axis < static_cast<int>(part.shape.size()); ++axis) {
    inner /= part.shape[axis];
    part = part.sliced(axis, first / inner, ((last - 1) / inner) + 1);
    if (part.shape[axis] > 1) break;
    last -= first / inner * inner;
    first %= inner;
  }
  std::int64_t end = part.offset + 1;
  for (std::size_t axis = 0; axis < part.shape.size(); ++axis) {
    end += (part.shape[axis] - 1) * part.strides[axis];
  }
  const std::uint64_t element = size_of(view.dtype);
  return {part.offset * element, end * element};
}

Element element_of(DType dtype) {
  if (dtype == DType::F64) return Element::F64;
  if (dtype == DType::I64) return Element::I64;
  if (is_floating(dtype)) return Element::F32;
  return dtype == DType::I32 ? Element::I32 : Element::U32;
}

Element Array::element() const { return element_of(dtype_); }

// Writing one lane of a vector may write all of it, so a binding is as wide as its narrowest store.
// Halves live in words, and a lone one is written with integer atomics: no f16 feature is needed.
Memory Array::declare(const std::string& name, DType dtype, const Access& access) {
  const bool written = access.narrowest_store > 0;
  const int bytes = written ? access.narrowest_store : access.widest_load;
  Memory::Space space = written ? Memory::Space::Writable : Memory::Space::ReadOnly;
  if (access.narrowest_store == 2) space = Memory::Space::Atomic;
  const Element element = is_half(dtype) ? Element::U32 : element_of(dtype);
  return {name, space, {element, std::max(bytes / word_bytes(dtype), 1)}};
}

Expr Array::load(U32 address, int lanes) const {
  if (!is_multiple(address, lanes)) {
    return join({load(address, lanes / 2), load(address + lanes / 2, lanes / 2)});
  }
  if (!is_half(dtype_)) return load_words(address, lanes);
  const U32 words(load_words(address / 2, std::max(lanes / 2, 1)));
  const F32 halves = unpack_halves(words, dtype_);
  return lanes == 1 ? lane(halves, address % 2) : Expr(halves);
}

void Array::store(U32 address, Expr value, Tie tie) const {
  const int lanes = value.lanes();
  if (!is_multiple(address, lanes)) {
    store(address, lanes_of(value, 0, lanes / 2), tie);
    store(address + lanes / 2, lanes_of(value, lanes / 2, lanes / 2), tie);
  } else if (!is_half(dtype_)) {
    store_words(address, value);
  } else if (lanes == 1) {
    store_half(address, F32(value));
  } else {
    store_words(address / 2, pack_halves(F32(value), dtype_, tie));
  }
}

Expr Array::load_words(U32 word, int count) const {
  if (pages_.empty()) {
    access_->widest_load = std::max(access_->widest_load, word_bytes(dtype_) * count);
    return emit(Code::Load, {declaration().type.element, count}, {word});
  }
  const int width = declaration().type.lanes;
  if (count == 1 && width > 1 && declaration().space == Memory::Space::ReadOnly) {
    return load_element(word / width, word % width);
  }
  if (count < width) return lanes_of(load_element(word / width), word % width, count);
  std::vector<Expr> parts(count / width);
  for (int i = 0; i < count / width; ++i) parts[i] = load_element(word / width + i);
  return join(parts);
}

void Array::store_words(U32 word, Expr words) const {
  note_store(word_bytes(dtype_) * words.lanes());
  const int width = declaration().type.lanes;
  for (int i = 0; i < words.lanes(); i += width) {
    write_element(Code::Store, (word + i) / width, lanes_of(words, i, width));
  }
}

void Array::store_half(U32 address, F32 value) const {
  note_store(2);
  const U32 shift = address % 2 * 16;
  write_element(Code::AtomicAnd, address / 2, U32(0xFFFF0000U) >> shift);
  write_element(Code::AtomicOr, address / 2, pack_halves(value, dtype_) << shift);
}

void Array::note_store(int bytes) const {
  int& narrowest = access_->narrowest_store;
  if (pages_.empty()) narrowest = narrowest == 0 ? bytes : std::min(narrowest, bytes);
}

/// Calls `action(memory, index within it)` for the page that holds a binding's element.
template <class Action>
void Array::in_page(U32 index, const Action& action) const {
  const int element_bytes = word_bytes(dtype_) * declaration().type.lanes;
  for (const Page& page : pages_) {
    const U32 within = index - page.bytes.begin / element_bytes;
    const U32 count = (page.bytes.end - page.bytes.begin) / element_bytes;
    when(pages_.size() == 1 ? Bool(true) : within < count, [&] { action(page.memory, within); });
  }
}

Expr Array::load_element(U32 index, Expr only_lane) const {
  Memory memory = declaration();
  if (only_lane.id() != kNone) memory.type.lanes = 1;
  const Code code = memory.space == Memory::Space::ReadOnly ? Code::LoadConstant : Code::Load;
  Expr value;
  std::optional<Var<Expr>> found;
  if (pages_.size() > 1) found.emplace("paged", literal(memory.type, 0));
  in_page(index, [&](int page, U32 within) {
    value = emit(code, memory.type, {within, only_lane}, page);
    if (found) *found = value;
  });
  return found ? found->get() : value;
}

void Array::write_element(Code code, U32 index, Expr value) const {
  in_page(index, [&](int page, U32 within) { emit(code, {}, {within, value}, page); });
}

}  // namespace weft::gpu::shader
