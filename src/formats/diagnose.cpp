#include "formats/diagnose.h"

#include <algorithm>
#include <string>

#include "base/ascii.h"
#include "base/fail.h"

namespace weft {
namespace {

bool is_web_page(std::string_view contents) {
  const std::string start = ascii::lower(ascii::trim(contents.substr(0, 64)));
  return start.starts_with("<!doctype") || start.starts_with("<html") || start.starts_with("<?xml");
}

/// torch.save writes a zip archive; before version 1.6 it pickled a magic number first.
bool is_pytorch(std::string_view contents) {
  return contents.starts_with("PK\x03\x04") || contents.starts_with("\x80\x02\x8A\x0A");
}

}  // namespace

void refuse_lookalike(std::string_view contents, std::string_view source) {
  if (contents.starts_with("version https://git-lfs")) {
    fail(ErrorKind::InvalidFile, source,
         " is a Git LFS pointer, not the file itself; run `git lfs pull` in its folder.");
  }
  if (is_web_page(contents)) {
    fail(ErrorKind::InvalidFile, source,
         " is an HTML page, saved in place of the file; download it again from its direct link.");
  }
  if (is_pytorch(contents)) refuse_pickle(source);
  if (contents.starts_with("GGUF")) {
    fail(ErrorKind::InvalidFile, source, " is a GGUF file; name it, by itself, as the model.");
  }
}

void refuse_pickle(std::string_view source) {
  fail(ErrorKind::Unsupported, source,
       " is a PyTorch pickle, which only Python can read; convert it to safetensors by loading it "
       "in transformers and calling save_pretrained.");
}

void refuse_cut_off(std::string_view source, std::uint64_t size, std::uint64_t needed) {
  fail(ErrorKind::InvalidFile, source, " is cut off: it has ", size, " bytes and needs at least ",
       needed, "; download or copy it again.");
}

void require_at_most(std::uint64_t limit, std::uint64_t count, std::string_view source,
                     std::string_view things) {
  if (count <= limit) return;
  fail(ErrorKind::InvalidFile, source, " exceeds the limit of ", limit, ' ', things,
       "; check that it is the right file, or get a fresh copy.");
}

bool is_plain_file_name(std::string_view name) {
  const auto is_special = [](unsigned char c) {
    return c < ' ' || c == '/' || c == '\\' || c == ':';
  };
  // Windows drops the dots and spaces that end a name.
  return !ascii::trim(name, ". ").empty() && std::ranges::none_of(name, is_special);
}

}  // namespace weft
