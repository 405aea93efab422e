#include "gpu/tuning_store.h"

#include <weft/error.h>

#include "base/file.h"

namespace weft::gpu {

TuningStore TuningStore::in_folder(const std::string& cache_folder) {
  if (cache_folder.empty()) return {};
  const Path folder = Path(cache_folder) / "tuning";
  const auto load = [folder](const std::string& name) -> std::string {
    try {
      return read_file(folder / name);
    } catch (const Error&) {
      return "";
    }
  };
  const auto save = [folder](const std::string& name, const std::string& text) {
    try {
      create_folder(folder);
      write_file(folder / name, text);
    } catch (const Error&) {
      return;
    }
  };
  return {load, save};
}

}  // namespace weft::gpu
