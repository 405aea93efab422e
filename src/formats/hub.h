#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/file.h"

namespace weft {

struct DownloadProgress {
  std::string_view file;
  std::uint64_t done = 0;   ///< Bytes, with those of an earlier attempt.
  std::uint64_t total = 0;  ///< 0 while unknown. A file's last report has `done == total`.
  bool waiting = false;     ///< Another process is downloading this file.
};

/// Which of a model's files are wanted.
enum class ModelFiles : std::uint8_t { Tokenizer, All };

struct ResolveOptions {
  ModelFiles files = ModelFiles::All;
  /// Called often during a download. If it throws, the download stops, and can be resumed.
  std::function<void(const DownloadProgress&)> progress;
};

/// The local path that a `--model` string means. An existing folder or file is itself. Otherwise
/// `owner/name` is a folder in Hugging Face's cache, and `owner/name:FILE.gguf` a file there. They
/// are downloaded if need be, with all parts of a split file; a cached model costs no request.
/// Honours HF_HOME, HF_HUB_CACHE, HF_TOKEN, HF_ENDPOINT and HF_HUB_OFFLINE.
[[nodiscard]] Path resolve_model(const std::string& model, const ResolveOptions& options = {});

}  // namespace weft
