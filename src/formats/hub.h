#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/file.h"
#include "formats/file_opener.h"

namespace weft {

struct DownloadProgress {
  std::string_view file;
  std::uint64_t done = 0;           ///< Bytes, with those of an earlier attempt.
  std::uint64_t total = 0;          ///< 0 while unknown. A file's last report has `done == total`.
  bool waiting = false;             ///< Another process is downloading this file.
  std::string_view setback{};       ///< Why the last attempt failed, during the pause after it.
  std::chrono::seconds retry_in{};  ///< What is left of that pause.

  /// What is going on, in words: "Downloading config.json".
  [[nodiscard]] std::string activity() const;
};

/// Which of a model's files are wanted.
enum class ModelFiles : std::uint8_t {
  Tokenizer,
  Adapter,
  All,       ///< That a model needs, with any of sentence-transformers.
  Embedder,  ///< The same, but without the hub the cache must know whether there are such.
};

/// A model whose weights may still lie on the hub.
struct ModelPreview {
  Path path;  ///< Its folder, which has the configs and the index of shards, or its GGUF file.
  /// Opens the files of weights. Of one on the hub, only the parts that are read are transferred.
  FileOpener opener = open_local_file;
  bool is_gguf = false;
};

struct ResolveOptions {
  ModelFiles files = ModelFiles::All;
  /// Called often during a download. If it throws, the download stops, and can be resumed.
  std::function<void(const DownloadProgress&)> progress{};
  /// Called before a model's weights are downloaded, so that it can refuse the model by throwing.
  std::function<void(const ModelPreview&)> check{};
  /// Replaces the sleep between attempts, so that a test need not wait.
  std::function<void(std::chrono::seconds)> sleep{};
};

/// The local path that a `--model` string means. An existing folder or file is itself. Otherwise
/// `owner/name` is a folder in Hugging Face's cache, and `owner/name:FILE.gguf` or
/// `owner/name:Q4_K_M` a file there. What the cache lacks is downloaded, with all parts of a split
/// file; a complete model costs no request. Honours HF_HOME, HF_HUB_CACHE, HF_TOKEN, HF_ENDPOINT
/// and HF_HUB_OFFLINE. Asked for the tokenizer of an adapter that has none, it gives the adapter's
/// base.
[[nodiscard]] Path resolve_model(const std::string& model, const ResolveOptions& options = {});

/// The same model without a download of its weights, its tokenizer or an adapter's base.
[[nodiscard]] ModelPreview preview_model(const std::string& model,
                                         const ResolveOptions& options = {});

/// The local path of the model that the adapter in `folder` names as its base, which may have
/// moved together with it. An adapter in the hub's cache can name only another model on the hub.
[[nodiscard]] Path resolve_base(const Path& folder, const ResolveOptions& options = {});

/// The `--model` string that finds `model` from any folder, and on any machine if it can: the hub's
/// name for what lies in its cache, and else an absolute path. Any other string stays as it is.
[[nodiscard]] std::string lasting_name(const std::string& model);

}  // namespace weft
