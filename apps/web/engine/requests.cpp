// The methods of ../weft/protocol.ts that the WebAssembly answers.

#include <cstdint>
#include <map>

#include "api/open.h"
#include "base/fail.h"
#include "base/javascript.h"
#include "chat.h"
#include "embedder.h"
#include "gpu/backend.h"
#include "host.h"
#include "loaded_model.h"
#include "run.h"
#include "trace.h"

namespace weft::web {
namespace {

gpu::TuningStore browser_store() {
  return {.load =
              [](const std::string& name) {
                javascript::wait_for("loadTuning", name);
                return javascript::call_for_bytes("loadedTuning");
              },
          .save = [](const std::string& name,
                     const std::string& text) { javascript::wait_for("saveTuning", name, text); }};
}

Device open_gpu(const Json& parameters) {
  return api::open_device(
      "browser",
      {.device = {.memory_budget = parameters.get<std::uint64_t>("memoryBudget", 0)},
       .baseline = parameters.get("baseline", false),
       .edit_backend = [](gpu::BackendOptions& options) { options.tuning = browser_store(); }});
}

Json describe(const DeviceInfo& info) {
  Json limits = Json::object();
  for (const auto& [name, value] : info.limits) limits.add(name, value);
  return Json::object({{"name", info.name},
                       {"software", info.kind == DeviceKind::SoftwareGpu},
                       {"features", Json::array(info.features)},
                       {"limits", limits}});
}

Json describe(const DeviceStats& stats) {
  return Json::object({{"bytes", stats.bytes},
                       {"peakBytes", stats.peak_bytes},
                       {"dispatches", stats.dispatches},
                       {"submissions", stats.submissions}});
}

template <class T>
T& find(std::map<int, T>& objects, int handle, std::string_view what) {
  const auto found = objects.find(handle);
  require(found != objects.end(), "This ", what, " is closed; use a new one.");
  return found->second;
}

/// The device, and all that the page has a handle to.
class Session {
 public:
  explicit Session(const Json& parameters) : device_(open_gpu(parameters)) {}

  Json answer(std::string_view method, const Json& parameters) {
    const int handle = parameters.get("handle", 0);
    if (method == "open") return describe(device_.info());
    if (method == "stats") return describe(device_.stats());
    if (method == "load") return load(models_, parameters);
    if (method == "loadEmbedder") return load(embedders_, parameters);
    if (method == "embed") return find(embedders_, handle, "embedder").embed(parameters);
    if (method == "rerank") return find(embedders_, handle, "embedder").rerank(parameters);
    if (method == "train") return train(parameters);
    if (method == "release") return release(handle);
    if (method == "step" || method == "save") return answer(find(runs_, handle, "run"), method);
    if (chats_.contains(handle) || method == "send" || method == "messages") {
      return answer(find(chats_, handle, "chat"), method, parameters);
    }
    return answer(find(models_, handle, "model or chat"), method, parameters);
  }

 private:
  template <class T>
  Json load(std::map<int, T>& models, const Json& parameters) {
    const auto& [handle, model] = *models.try_emplace(++last_handle_, parameters, device_).first;
    return model.info().add("handle", handle);
  }

  Json train(const Json& parameters) {
    const auto& [handle, run] = *runs_.try_emplace(++last_handle_, parameters, device_).first;
    return Json::object({{"handle", handle}, {"status", run.status()}});
  }

  /// The GPU's memory is free only once the work in flight has ended.
  Json release(int handle) {
    models_.erase(handle);
    chats_.erase(handle);
    embedders_.erase(handle);
    runs_.erase(handle);
    device_.synchronize();
    return {};
  }

  Json answer(LoadedModel& model, std::string_view method, const Json& parameters) {
    if (method == "next") return model.next(parameters.get<bool>("cancel"));
    if (method == "score") return model.score(parameters);
    if (method == "trace") return trace(model, parameters);
    if (method == "encode") {
      return Json::array(model.tokenizer().encode(parameters.get<std::string_view>("text")));
    }
    if (method == "chat") {
      chats_.try_emplace(++last_handle_, model, parameters);
      return Json::object({{"handle", last_handle_}});
    }
    require(method == "generate", "A model has no method ", method, '.');
    model.generate(parameters);
    return {};
  }

  static Json answer(Chat& chat, std::string_view method, const Json& parameters) {
    if (method == "next") return chat.next(parameters.get<bool>("cancel"));
    if (method == "messages") return chat.messages();
    require(method == "send", "A chat has no method ", method, '.');
    chat.send(parameters);
    return {};
  }

  static Json answer(Run& run, std::string_view method) {
    if (method == "save") {
      run.save();
      return {};
    }
    const Json events = run.step();
    return Json::object({{"events", events}, {"status", run.status()}});
  }

  Device device_;
  int last_handle_ = 0;
  std::map<int, LoadedModel> models_;
  std::map<int, Chat> chats_;
  std::map<int, Embedder> embedders_;
  std::map<int, Run> runs_;
};

}  // namespace

Json answer(std::string_view method, const Json& parameters) {
  static Session session(parameters);  // The first request is "open".
  return session.answer(method, parameters);
}

}  // namespace weft::web
