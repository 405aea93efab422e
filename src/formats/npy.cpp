#include "formats/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <memory>
#include <optional>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "formats/diagnose.h"
#include "formats/limits.h"

// A file is a magic word, a version in two bytes, the length of its header, the header, and the
// elements. The header is a dictionary as Python prints it:
//
//     {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }

namespace weft {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kLengthOffset = kMagic.size() + 2;
constexpr std::size_t kAlignment = 64;
/// NumPy's own limit.
constexpr std::uint32_t kLongestHeader = 10'000;
/// Enough of a file's start to tell what else it is.
constexpr std::uint64_t kGlanceBytes = 256;

struct ElementType {
  std::string_view code;  ///< A letter and the number of bytes.
  std::string_view name;

  [[nodiscard]] std::size_t bytes() const { return code[1] - '0'; }
};

constexpr auto kTypes = std::to_array<ElementType>({{"f2", "F16"},
                                                    {"f4", "F32"},
                                                    {"f8", "F64"},
                                                    {"i1", "I8"},
                                                    {"i2", "I16"},
                                                    {"i4", "I32"},
                                                    {"i8", "I64"},
                                                    {"u1", "U8"},
                                                    {"u2", "U16"},
                                                    {"u4", "U32"},
                                                    {"u8", "U64"},
                                                    {"b1", "BOOL"}});

struct Header {
  ElementType type;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape{};
};

class HeaderParser {
 public:
  HeaderParser(std::string_view text, std::string_view source) : rest_(text), source_(source) {}

  Header parse() {
    std::optional<std::string_view> description;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    list("{", "}", [&] {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        if (take("[")) refuse_type("records");
        description = quoted();
      } else if (key == "fortran_order") {
        fortran_order = take("True");
        if (!*fortran_order) expect("False");
      } else if (key == "shape") {
        shape.emplace();
        list("(", ")", [&] { shape->push_back(extent()); });
      } else {
        refuse();
      }
    });
    skip_space();
    if (!rest_.empty() || !description || !fortran_order || !shape) refuse();
    require_at_most(limits::kAxes, shape->size(), source_, "axes");
    return {element_type(*description), description->starts_with('>'), *fortran_order, *shape};
  }

 private:
  [[noreturn]] void refuse() const { refuse_damaged(source_, "its header is not NumPy's"); }

  [[noreturn]] void refuse_type(std::string_view what) const {
    fail(ErrorKind::Unsupported, source_, " holds ", what,
         ", which no tensor does; save an array of floats, integers or bools.");
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool take(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) refuse();
  }

  /// Items between brackets, with a comma after each but perhaps the last.
  template <class Item>
  void list(std::string_view open, std::string_view close, const Item& item) {
    expect(open);
    while (!take(close)) {
      item();
      if (!take(",")) return expect(close);
    }
  }

  std::string_view quoted() {
    const char* const quote = take("'") ? "'" : take("\"") ? "\"" : nullptr;
    if (quote == nullptr) refuse();
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    // It may appear in a message.
    if (!std::ranges::all_of(text, [](char letter) { return ' ' <= letter && letter <= '~'; }))
      refuse();
    return text;
  }

  std::int64_t extent() {
    skip_space();
    std::int64_t number = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (error != std::errc() || number < 0) refuse();
    rest_.remove_prefix(end - rest_.data());
    take("L");  // As Python 2 marks a long.
    return number;
  }

  [[nodiscard]] ElementType element_type(std::string_view description) const {
    const std::string_view code =
        description.substr(description.find_first_of("<>|=") == 0 ? 1 : 0);
    if (code.starts_with('O')) refuse_type("pickled Python objects");
    const auto type = std::ranges::find(kTypes, code, &ElementType::code);
    if (type == kTypes.end()) refuse_type(concat("elements of the type ", description));
    return *type;
  }

  std::string_view rest_;
  std::string_view source_;
};

/// Where the header's text lies.
struct Stretch {
  std::uint64_t begin;
  std::uint64_t end;
};

Stretch find_header(const InputFile& file, std::string_view source) {
  const SharedBytes glance = file.part(0, kGlanceBytes);
  const std::string_view start = text_of(glance.bytes());
  if (!kMagic.starts_with(start.substr(0, kMagic.size()))) {
    if (start.starts_with("PK") && source.ends_with(".npz")) {
      fail(ErrorKind::Unsupported, source,
           " is a zip archive of .npy files; unzip it, and load those.");
    }
    refuse_lookalike(start, source);
    fail(ErrorKind::InvalidFile, source,
         " is not a .npy file; check the path, or get a fresh copy.");
  }
  std::uint32_t length = 0;
  if (start.size() < kLengthOffset + sizeof length) {
    refuse_cut_off(source, file.size(), kLengthOffset + sizeof length);
  }
  const int version = static_cast<unsigned char>(start[kMagic.size()]);
  if (version < 1 || version > 3) {
    fail(ErrorKind::Unsupported, source, " has version ", version,
         " of the .npy format; save it as version 1, 2 or 3.");
  }
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  std::memcpy(&length, &start[kLengthOffset], length_bytes);
  require_at_most(kLongestHeader, length, source, "bytes of header");
  const Stretch text{kLengthOffset + length_bytes, kLengthOffset + length_bytes + length};
  if (text.end > file.size()) refuse_cut_off(source, file.size(), text.end);
  return text;
}

/// In Fortran's order it is the first axis that varies fastest.
std::vector<std::byte> from_fortran_order(Bytes stored, const Shape& shape, std::size_t size) {
  std::vector<std::byte> elements(stored.size());
  std::vector<std::size_t> strides(shape.size(), size);
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    strides[axis] = strides[axis - 1] * shape[axis - 1];
  }
  Shape position(shape.size());
  for (std::size_t from = 0, to = 0; to < elements.size(); to += size) {
    std::memcpy(&elements[to], &stored[from], size);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      from += strides[axis];
      if (++position[axis] < shape[axis]) break;
      from -= strides[axis] * shape[axis];
      position[axis] = 0;
    }
  }
  return elements;
}

SharedBytes rearranged(Bytes stored, const Header& header) {
  const std::size_t size = header.type.bytes();
  const auto elements = std::make_shared<std::vector<std::byte>>(
      header.fortran_order ? from_fortran_order(stored, header.shape, size)
                           : std::vector(stored.begin(), stored.end()));
  for (std::size_t at = 0; header.big_endian && at < elements->size(); at += size) {
    std::ranges::reverse(std::span(*elements).subspan(at, size));
  }
  return {*elements, elements};
}

}  // namespace

StoredTensor read_npy(const InputFile& file, const std::string& source) {
  const Stretch text = find_header(file, source);
  const Header header =
      HeaderParser(text_of(file.part(text.begin, text.end - text.begin).bytes()), source).parse();
  const auto bits = bit_count(header.shape, 8 * header.type.bytes());
  if (!bits) refuse_damaged(source, "no array has the shape ", header.shape);
  const std::uint64_t end = text.end + (*bits / 8);
  if (end > file.size()) refuse_cut_off(source, file.size(), end);
  if (end < file.size()) refuse_damaged(source, file.size() - end, " stray bytes follow its array");

  SharedBytes elements = file.part(text.end, end - text.end);
  if (header.fortran_order || header.big_endian) elements = rearranged(elements.bytes(), header);
  return {.name = source,
          .type = std::string(header.type.name),
          .shape = header.shape,
          .bytes = elements.bytes(),
          .copy = elements};
}

std::string npy_header(std::string_view type, const Shape& shape) {
  const auto element = std::ranges::find(kTypes, type, &ElementType::name);
  require(element != kTypes.end(), "NumPy has no type ", type, "; cast the tensor first.");
  require(shape.size() <= limits::kAxes, "NumPy takes at most ", limits::kAxes, " axes, not ",
          shape.size(), "; reshape the tensor first.");
  std::string extents;
  for (const std::int64_t extent : shape) extents += concat(extents.empty() ? "" : ", ", extent);
  std::string text = concat("{'descr': '", element->bytes() == 1 ? '|' : '<', element->code,
                            "', 'fortran_order': False, 'shape': (", extents,
                            shape.size() == 1 ? "," : "", "), }");

  // Spaces and a line end pad the header, so that readers find the elements aligned.
  constexpr std::size_t kTextOffset = kLengthOffset + 2;
  text.resize(round_up(kTextOffset + text.size() + 1, kAlignment) - kTextOffset, ' ');
  text.back() = '\n';
  return concat(kMagic, '\1', '\0', static_cast<char>(text.size() % 256),
                static_cast<char>(text.size() / 256), text);
}

}  // namespace weft
