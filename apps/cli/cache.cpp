// The commands that manage Hugging Face's cache.

#include "base/ascii.h"
#include "base/platform/console.h"
#include "command.h"
#include "format.h"
#include "formats/hub_inventory.h"
#include "model_flags.h"
#include "terminal.h"

namespace weft::cli {
namespace {

Json json_of(const hub::CacheEntry& entry) {
  return Json::object({{"model", entry.name}, {"bytes", entry.bytes}});
}

Flag hub_model_flag(std::string& name) {
  return required(
      text_flag("--model", "MODEL", name, "owner/name, owner/name:Q4_K_M or owner/name:FILE.gguf"));
}

class Pull final : public Command {
 public:
  Usage usage(Session& /*session*/) override {
    return {"pull",
            "Download a model from the hub",
            "weft pull HuggingFaceTB/SmolLM2-135M-Instruct",
            {hub_model_flag(model_)}};
  }

  Json run(Session& session) override {
    const std::string path = fetch_model(model_, ModelFiles::Embedder);
    require(path != model_, model_, " is a path on this machine, so there is nothing to download");
    const hub::CacheEntry entry = hub::cache_entry(model_);
    session.print(concat(entry.name, " takes ", bytes_text(entry.bytes), " in ", path, '\n'));
    return json_of(entry).add("path", path);
  }

 private:
  std::string model_;
};

class List final : public Command {
 public:
  Usage usage(Session& /*session*/) override {
    return {"list", "List the models that have been downloaded", "weft list", {}};
  }

  Json run(Session& session) override {
    Json models = Json::array();
    std::vector<Row> rows;
    std::uint64_t total = 0;
    for (const hub::CacheEntry& entry : hub::cache_entries()) {
      models.push(json_of(entry));
      rows.push_back({entry.name, bytes_text(entry.bytes)});
      total += entry.bytes;
    }
    if (rows.empty()) {
      note("No model has been downloaded; `weft pull` gets one.");
    } else {
      rows.push_back({"In all", bytes_text(total)});
      session.print(table("lr", rows));
    }
    return Json::object({{"models", models}, {"bytes", total}});
  }
};

class Remove final : public Command {
 public:
  Usage usage(Session& /*session*/) override {
    return {"rm",
            "Remove a model that has been downloaded",
            "weft rm HuggingFaceTB/SmolLM2-135M-Instruct",
            {hub_model_flag(model_), switch_flag("--yes", is_sure_, "Do not ask first")}};
  }

  Json run(Session& session) override {
    const hub::CacheEntry entry = hub::cache_entry(model_);
    const bool removes = is_sure_ || agrees(entry);
    if (removes) hub::remove_from_cache(entry);
    session.print(
        removes ? concat("Removed ", entry.name, ", which frees ", bytes_text(entry.bytes), ".\n")
                : "Nothing was removed.\n");
    return json_of(entry).add("removed", removes);
  }

 private:
  static bool agrees(const hub::CacheEntry& entry) {
    write_aside(concat("Remove ", entry.name,
                       " from the cache that Hugging Face's tools share, and free ",
                       bytes_text(entry.bytes), "? [y/N] "));
    std::string answer;
    while (answer.find('\n') == std::string::npos && read_more_input(answer)) {
    }
    if (!platform::is_terminal(platform::Stream::Input)) note("");
    if (answer.empty()) throw UsageError("no answer came, so nothing was removed; add --yes");
    answer = ascii::lower(ascii::trim(answer.substr(0, answer.find('\n'))));
    return answer == "y" || answer == "yes";
  }

  std::string model_;
  bool is_sure_ = false;
};

}  // namespace

std::unique_ptr<Command> pull_command() { return std::make_unique<Pull>(); }
std::unique_ptr<Command> list_command() { return std::make_unique<List>(); }
std::unique_ptr<Command> remove_command() { return std::make_unique<Remove>(); }

}  // namespace weft::cli
