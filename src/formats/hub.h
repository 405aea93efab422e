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
/// Honours HF_HOME, HF_HUB_CACHE, HF_TOKEN, HF_ENDPOINT and HF_HUB_OFFLINE. Asked for the
/// tokenizer of an adapter that has none, it gives the adapter's base.
[[nodiscard]] Path resolve_model(const std::string& model, const ResolveOptions& options = {});

/// The local path of the model that the adapter in `folder` names as its base. An adapter in the
/// hub's cache can name only another model on the hub.
[[nodiscard]] Path resolve_base(const Path& folder, const ResolveOptions& options = {});

/// The `--model` string that finds `model` from any folder, and on any machine if it can: the hub's
/// name for what lies in its cache, and else an absolute path. Any other string stays as it is.
[[nodiscard]] std::string lasting_name(const std::string& model);

}  // namespace weft
