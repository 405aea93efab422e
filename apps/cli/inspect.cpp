#include <functional>

#include "base/utf8.h"
#include "command.h"
#include "format.h"
#include "formats/adapter_folder.h"
#include "formats/gguf.h"
#include "formats/json_file.h"
#include "formats/safetensors.h"
#include "model_flags.h"
#include "models/adapter.h"
#include "models/config_file.h"
#include "models/gguf_config.h"
#include "terminal.h"
#include "wording.h"

namespace weft::cli {
namespace {

/// What `read` finds. A model that Weft cannot run can still be inspected, as its `name` alone.
Json architecture_of(const std::function<ModelConfig()>& read, const std::string& name,
                     bool may_be_incomplete) {
  try {
    const ModelConfig config = read();
    return Json::object({{"architecture", config.architecture},
                         {"layers", config.layers},
                         {"heads", config.heads},
                         {"width", config.width},
                         {"context", config.context},
                         {"vocabulary", config.vocabulary},
                         {"tied_head", config.tied_head},
                         {"parameters", config.parameter_count()}});
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unsupported && !may_be_incomplete) throw;
    note("Weft cannot run this model: " + one_line(with_flags(error.what())));
    return Json::object({{"architecture", name}});
  }
}

Json architecture_of(const Path& folder) {
  const Path path = folder / "config.json";
  if (!is_file(path)) return Json::object({{"architecture", nullptr}});
  const Json config = read_json_file(path);
  return architecture_of([&] { return models::config_from_json(config, path.string()); },
                         config.get<std::string>("model_type", "unknown"), false);
}

/// A GGUF file may hold only a vocabulary, or no model at all.
Json architecture_of(const Gguf& file) {
  const auto name = file.metadata().text("general.architecture");
  if (!name) return Json::object({{"architecture", nullptr}});
  return architecture_of([&] { return models::config_from_gguf(file); }, *name, true);
}

Json summary_of(const nn::LoraConfig& lora) {
  return Json::object({{"architecture", "lora"},
                       {"base", lora.base.empty() ? Json() : Json(lora.base)},
                       {"rank", lora.rank},
                       {"alpha", lora.alpha},
                       {"targets", Json::array(lora.targets)}});
}

/// The first line of a value, and no more of it than suits a table.
std::string abridged(const std::string& text) {
  constexpr std::size_t kLongest = 60;
  const std::size_t end = std::min(text.find('\n'), kLongest);
  return end >= text.size() ? text : utf8::replace_invalid(text.substr(0, end)) + "…";
}

std::string summary_table(const Json& summary) {
  std::vector<Row> rows;
  for (const Json& fact : summary.members()) {
    if (fact.kind() == Json::Kind::Number) {
      rows.push_back({fact.key(), grouped(fact.as<double>())});
    } else if (!fact.is_null()) {
      rows.push_back({fact.key(), fact.is_string() ? fact.as<std::string>() : fact.dump()});
    }
  }
  return table("ll", rows);
}

class Inspect final : public Command {
 public:
  Usage usage(Session& /*session*/) override {
    return {"inspect",
            "Show a model's architecture and tensors, from its headers alone",
            "weft inspect --model openai-community/gpt2",
            {required(model_flag(model_))}};
  }

  Json run(Session& session) override {
    LiveLine line;
    const auto [path, opener, is_gguf] =
        preview_model(model_, {.progress = std::bind_front(show_download, std::ref(line))});
    if (is_adapter(path)) {
      const models::Adapter adapter(read_json_file(path / kAdapterConfig),
                                    Safetensors::open(path / kAdapterWeights, opener),
                                    path.string());
      return list(session, adapter.weights(), summary_of(adapter.config()));
    }
    if (!is_gguf) {
      const Safetensors weights = Safetensors::open(path, opener);
      return list(session, weights, architecture_of(path));
    }
    const Gguf file = Gguf::open(path, opener);
    std::vector<Row> rows;
    Json metadata = Json::object();
    for (const std::string& key : file.metadata().keys()) {
      const std::string value = file.metadata().describe(key);
      rows.push_back({key, abridged(value)});
      metadata.add(key, value);
    }
    session.print(table("ll", rows) + '\n');
    return list(session, file, architecture_of(file)).set("metadata", std::move(metadata));
  }

 private:
  /// Prints the tensors and `result`, and adds them to it.
  static Json list(const Session& session, const TensorFile& weights, Json result) {
    std::vector<Row> rows{{"tensor", "type", "shape", "size"}};
    Json tensors = Json::array();
    std::uint64_t bytes = 0;
    for (const StoredTensor& tensor : weights.tensors()) {
      const std::uint64_t size = tensor.unread ? tensor.unread->size : tensor.bytes.size();
      rows.push_back({tensor.name, tensor.type, to_string(tensor.shape), bytes_text(size)});
      tensors.push(Json::object({{"name", tensor.name},
                                 {"type", tensor.type},
                                 {"shape", Json::array(tensor.shape)},
                                 {"bytes", size}}));
      bytes += size;
    }
    result.set("bytes", bytes);
    session.print(concat(table("lllr", rows), '\n', summary_table(result)));
    result.set("tensors", std::move(tensors));
    return result;
  }

  std::string model_;
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<Inspect>(); }

}  // namespace weft::cli
