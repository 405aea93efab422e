#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "compiler/view.h"
#include "gpu/shader/math.h"
#include "gpu/shader/value.h"

namespace weft::gpu::shader {

/// A slot's memory is a list of buffers of this size, so that any one of them can be bound whole.
[[nodiscard]] std::uint64_t page_bytes(const Capabilities& device);

/// Bytes of a slot.
struct Extent {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

/// Where the elements from `first` up to `last` of a view lie, or a stretch that includes that.
[[nodiscard]] Extent extent_of(const compiler::View& view, std::int64_t first, std::int64_t last);

/// A part of one page of a slot. A dispatch binds each page once, however many operands lie in it,
/// since WebGPU forbids binding a buffer both for reading and for writing.
struct Binding {
  compiler::Slot slot = 0;
  Extent bytes;
};

/// How a kernel accesses a slot. A binding has one element type, so this must be known before any
/// access is written; every kernel is therefore built once just to find out.
struct Access {
  int widest_load = 0;      ///< In bytes; 0 if there is none.
  int narrowest_store = 0;  ///< The same.

  [[nodiscard]] bool any() const { return widest_load + narrowest_store > 0; }
};

/// The memory of one operand, addressed by element. It hides the pages, the width of the binding
/// and the packing of halves.
class Array {
 public:
  struct Page {
    int memory = 0;
    Extent bytes;
  };

  /// Without pages, accesses are only noted in `access`.
  Array(DType dtype, Access& access, std::vector<Page> pages)
      : dtype_(dtype), access_(&access), pages_(std::move(pages)) {}

  [[nodiscard]] DType dtype() const { return dtype_; }
  /// What its elements are in a shader: halves widen to f32, and bool is u32.
  [[nodiscard]] Element element() const;

  /// 1, 2 or 4 consecutive elements, in as few accesses as their alignment allows.
  [[nodiscard]] Expr load(U32 address, int lanes) const;
  void store(U32 address, Expr value, Tie tie) const;
  /// 1, 2 or 4 words as they are stored, from a word address that is a multiple of their number.
  /// A word has 32 bits, or is one element of 64.
  [[nodiscard]] Expr load_words(U32 word, int count) const;

  /// The declaration of a binding for these accesses.
  [[nodiscard]] static Memory declare(const std::string& name, DType dtype, const Access& access);

 private:
  [[nodiscard]] Memory declaration() const { return declare("", dtype_, *access_); }
  /// A binding's element, or only one lane of it.
  [[nodiscard]] Expr load_element(U32 index, Expr only_lane = {}) const;
  void write_element(Code code, U32 index, Expr value) const;
  void store_words(U32 word, Expr words) const;
  void store_half(U32 address, F32 value) const;
  void note_store(int bytes) const;
  template <class Action>
  void in_page(U32 index, const Action& action) const;

  DType dtype_;
  Access* access_;
  std::vector<Page> pages_;
};

[[nodiscard]] Element element_of(DType dtype);

}  // namespace weft::gpu::shader
