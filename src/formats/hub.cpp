#include "formats/hub.h"

#include <algorithm>
#include <memory>
#include <span>

#include "base/ascii.h"
#include "base/fail.h"
#include "formats/adapter_folder.h"
#include "formats/diagnose.h"
#include "formats/gguf.h"
#include "formats/hub_files.h"
#include "formats/hub_name.h"
#include "formats/json_file.h"
#include "formats/model_folder.h"

namespace weft {
namespace {

using hub::CachedModel;
using hub::HubName;
using hub::is_offline;

[[noreturn]] void refuse_offline(const std::string& model) {
  fail(ErrorKind::Network, model, " is neither a local path nor in the Hugging Face cache; ",
       "check the name, or unset HF_HUB_OFFLINE to download it.");
}

bool is_hub_name(std::string_view model) { return HubName::parse(model).has_value(); }

bool is_local(const std::string& model) {
  std::error_code ignored;
  return std::filesystem::exists(model, ignored);
}

/// The GGUF file that a tag means. One that the cache has costs no request.
std::string tagged_file(const HubName& name, const ResolveOptions& options) {
  CachedModel cached(name.repository, options);
  std::string file = hub::file_with_tag(cached.files(), name);
  if (!file.empty()) return file;
  if (is_offline()) refuse_offline(concat(name.repository, ':', name.tag));
  const std::vector<std::string> files = cached.files_on_hub();
  file = hub::file_with_tag(files, name);
  if (!file.empty()) return file;
  const auto example = std::ranges::find_if(files, hub::is_gguf_name);
  fail(ErrorKind::Network, name.repository, " has no GGUF file of the type ", name.tag, "; ",
       example == files.end() ? "leave that out, since it has none at all."
                              : concat("name one that it has, such as ", *example, '.'));
}

/// With its file in place of any tag.
HubName hub_name_of(const std::string& model, const ResolveOptions& options) {
  std::optional<HubName> name = HubName::parse(model);
  if (!name) {
    fail(ErrorKind::Io, "There is no folder or file \"", model,
         "\"; give a path, or a name on the hub such as openai-community/gpt2 or ",
         "owner/name:FILE.gguf.");
  }
  if (!name->tag.empty()) name->file = tagged_file(*name, options);
  return *name;
}

/// Opens the paths in a model's snapshot, whether they are downloaded or not.
FileOpener opener_of(const std::shared_ptr<CachedModel>& cached) {
  return [cached](const Path& path) {
    return cached->open(path.lexically_relative(cached->folder()).generic_string());
  };
}

ModelPreview preview_gguf(const std::shared_ptr<CachedModel>& cached, const std::string& file) {
  for (const Path& path : gguf_parts(file)) {
    const std::string part = path.generic_string();
    if (is_offline() && !cached->has(part)) refuse_offline(concat(cached->repository(), ':', part));
    if (!cached->exists(part)) {
      fail(ErrorKind::Network, cached->repository(), " has no file ", part,
           " on the hub; check the name.");
    }
  }
  return {.path = cached->folder() / file, .opener = opener_of(cached), .is_gguf = true};
}

Path resolve_gguf(const HubName& name, const ResolveOptions& options) {
  const auto cached = std::make_shared<CachedModel>(name.repository, options);
  const ModelPreview preview = preview_gguf(cached, name.file);
  const bool is_complete = std::ranges::all_of(gguf_parts(preview.path), is_file);
  if (!is_complete && options.check) options.check(preview);
  for (const Path& part : gguf_parts(name.file)) cached->fetch(part.generic_string());
  return preview.path;
}

Path resolve_folder(const std::string& repository, const ResolveOptions& options) {
  CachedModel cached(repository, options);
  if (is_offline()) {
    if (hub::is_usable(cached, options.files)) return cached.folder();
    refuse_offline(repository);
  }
  // A machine without a network may hold all of a model, and only not know which files are absent.
  const bool has_fallback = hub::is_safe_without_hub(cached, options.files);
  if (has_fallback) cached.set_patience(hub::Patience::Short);
  try {
    hub::fetch_files(cached, options);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Network) throw;
    if (has_fallback && hub::is_safe_without_hub(cached, options.files)) return cached.folder();
    if (!hub::is_usable(cached, options.files)) throw;
    std::string_view message = error.what();
    fail(ErrorKind::Network, "The cache holds only part of ", repository,
         ", and the rest cannot be had (", ascii::take_until(message, ';'),
         "); try again, or set HF_HUB_OFFLINE=1 to use that part.");
  }
  return cached.folder();
}

Path locate_on_hub(const std::string& model, const ResolveOptions& options) {
  const HubName name = hub_name_of(model, options);
  return name.file.empty() ? resolve_folder(name.repository, options) : resolve_gguf(name, options);
}

/// The base's path as it is, or else where it would be had it moved together with the adapter's
/// `folder`: the end of that path, in or near the folder. Empty if it is in neither place.
Path find_beside(const Path& base, const Path& folder) {
  constexpr int kLevels = 4;
  if (is_local(base.string())) return base;
  const Path below_root = base.relative_path();
  const std::vector<Path> parts(below_root.begin(), below_root.end());
  const bool is_absolute = is_absolute_anywhere(base.generic_string());
  // A relative path may be a name on the hub, so only all of it counts.
  for (std::size_t first = 0; first < parts.size(); ++first) {
    Path end;
    for (const Path& part : std::span(parts).subspan(first)) end /= part;
    Path above = (std::filesystem::absolute(folder) / "").lexically_normal().parent_path();
    for (int level = 0; level < kLevels; ++level, above = above.parent_path()) {
      const Path path = above / end;
      if (is_gguf(path) ? is_file(path) : is_file(path / "config.json")) return path;
    }
    if (!is_absolute) break;
  }
  return {};
}

/// The GGUF file that an adapter was trained on, if it names another form of it for PEFT's sake.
std::string own_base_name(const Path& folder, const std::string& name, bool is_downloaded) {
  if (!is_file(folder / kAdapterBaseFile)) return name;
  const auto file = read_json_file(folder / kAdapterBaseFile).get<std::string>(name, name);
  return is_hub_name(file) || (!is_downloaded && !find_beside(file, folder).empty()) ? file : name;
}

}  // namespace

std::string DownloadProgress::activity() const {
  if (!setback.empty()) return concat("Trying again in ", retry_in.count(), " s: ", setback);
  return concat(waiting ? "Waiting for another process that is downloading " : "Downloading ",
                file);
}

Path resolve_model(const std::string& model, const ResolveOptions& options) {
  const Path path = is_local(model) ? Path(model) : locate_on_hub(model, options);
  const bool defers =
      options.files == ModelFiles::Tokenizer && is_adapter(path) && !hub::has_vocabulary(path);
  return defers ? resolve_base(path, options) : path;
}

ModelPreview preview_model(const std::string& model, const ResolveOptions& options) {
  if (is_local(model)) return {.path = model, .is_gguf = is_gguf(model)};
  const HubName name = hub_name_of(model, options);
  const auto cached = std::make_shared<CachedModel>(name.repository, options);
  if (!name.file.empty()) return preview_gguf(cached, name.file);
  if (hub::is_usable(*cached, ModelFiles::All)) return {.path = cached->folder()};
  if (is_offline()) refuse_offline(model);
  hub::fetch_description(*cached);
  return {.path = cached->folder(), .opener = opener_of(cached)};
}

Path resolve_base(const Path& folder, const ResolveOptions& options) {
  constexpr const char* kRemedy = "; give the base as `model`, and this folder as `adapter`.";
  if (is_file(folder / "config.json") && is_file(folder / "model.safetensors")) return folder;
  const Json config = read_json_file(folder / kAdapterConfig);
  auto name = config.get<std::string>(kAdapterBaseKey, "");
  if (name.empty())
    fail(ErrorKind::InvalidFile, "The adapter in ", folder, " names no base", kRemedy);
  // A publisher does not get to choose among the files of this machine.
  const bool is_downloaded = is_hub_name(lasting_name(folder.string()));
  name = own_base_name(folder, name, is_downloaded);
  if (is_downloaded && !is_hub_name(name)) {
    fail(ErrorKind::InvalidFile, "The adapter in ", folder, " comes from the hub, but its base, ",
         name, ", is no owner/name there", kRemedy);
  }
  Path base = is_downloaded ? Path() : find_beside(name, folder);
  if (base.empty() && config.get<std::string>("revision", "main") != "main") {
    fail(ErrorKind::Unsupported, "The adapter in ", folder, " sets the \"revision\" of its base, ",
         name, ", but Weft downloads only the main one", kRemedy);
  }
  try {
    if (base.empty()) base = locate_on_hub(name, options);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Io && error.kind() != ErrorKind::Network) throw;
    std::string_view message = error.what();
    fail(error.kind(), "The base of the adapter in ", folder, " cannot be had (",
         ascii::take_until(message, ';'), ')', kRemedy);
  }
  if (is_adapter(base)) {
    fail(ErrorKind::Unsupported, "The adapter in ", folder, " names another adapter, ", name,
         ", as its base; merge that one first with weft convert.");
  }
  return base;
}

std::string lasting_name(const std::string& model) {
  if (!is_local(model)) return model;
  std::string path = std::filesystem::absolute(model).lexically_normal().generic_string();
  // The cache has …/models--OWNER--NAME/snapshots/COMMIT, and a GGUF file below that.
  constexpr std::string_view kMark = "/models--";
  const std::size_t mark = path.rfind(kMark);
  if (mark == std::string::npos) return path;
  std::string_view rest = std::string_view(path).substr(mark + kMark.size());
  std::string name(ascii::take_until(rest, '/'));
  const std::size_t dashes = name.find("--");
  if (dashes == std::string::npos || ascii::take_until(rest, '/') != "snapshots") return path;
  name.replace(dashes, 2, "/");
  ascii::take_until(rest, '/');
  if (rest.empty()) return name;
  if (hub::is_gguf_name(rest)) return concat(name, ':', rest);
  return path;
}

}  // namespace weft
