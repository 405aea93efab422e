#include "base/platform/mapping.h"

#include <atomic>
#include <cstdint>
#include <string>
#include <utility>

#include "base/fail.h"
#include "base/utf8.h"

namespace weft::platform {

/// A signal handler can take no lock. So the entries form a list that only grows, and an entry
/// whose mapping has ended serves a later one.
struct MappingEntry {
  std::atomic<bool> is_taken = true;
  std::atomic<std::uintptr_t> begin = 0;
  std::atomic<std::size_t> size = 0;
  std::string complaint;
  MappingEntry* next = nullptr;
};

namespace {

std::atomic<MappingEntry*> first_entry = nullptr;

MappingEntry* take_entry() {
  for (MappingEntry* entry = first_entry; entry != nullptr; entry = entry->next) {
    if (!entry->is_taken.exchange(true)) return entry;
  }
  auto* entry = new MappingEntry;
  while (!first_entry.compare_exchange_weak(entry->next, entry)) {
  }
  return entry;
}

}  // namespace

Mapping::Mapping(Bytes pages, Path path, const FileStamp& stamp)
    : pages_(pages), path_(std::move(path)), stamp_(stamp), entry_(take_entry()) {
  entry_->complaint = utf8::for_terminal(changed_file_text(path_));
  entry_->begin = reinterpret_cast<std::uintptr_t>(pages.data());
  entry_->size = pages.size();
}

Mapping::~Mapping() {
  entry_->size = 0;
  entry_->is_taken = false;
  unmap(pages_);
}

void Mapping::require_unchanged() const {
  const FileStamp now = FileStamp::of(path_);
  if (now.device == stamp_.device && now.inode == stamp_.inode && now != stamp_) {
    fail(ErrorKind::Io, changed_file_text(path_));
  }
}

std::string_view Mapping::complaint_at(const void* address) {
  const auto place = reinterpret_cast<std::uintptr_t>(address);
  for (const MappingEntry* entry = first_entry; entry != nullptr; entry = entry->next) {
    if (const std::size_t size = entry->size; place - entry->begin < size) return entry->complaint;
  }
  return {};
}

}  // namespace weft::platform
