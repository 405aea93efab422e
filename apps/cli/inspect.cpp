#include "command.h"
#include "format.h"
#include "formats/safetensors.h"
#include "model_flags.h"
#include "terminal.h"

namespace weft::cli {
namespace {

/// What a folder's config.json says. A model that Weft cannot run can still be inspected.
Json architecture_of(const Path& folder) {
  const Path path = folder / "config.json";
  if (!is_file(path)) return Json::object({{"architecture", nullptr}});
  const std::string text = read_text(path);
  const Json json = Json::parse(text, path.string());
  try {
    const ModelConfig config = ModelConfig::from_json(text);
    return Json::object({{"architecture", config.architecture},
                         {"layers", config.layers},
                         {"heads", config.heads},
                         {"width", config.width},
                         {"context", config.context},
                         {"vocabulary", config.vocabulary},
                         {"tied_head", config.tied_head},
                         {"parameters", config.parameter_count()}});
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unsupported) throw;
    note(concat("Weft cannot run this model: ", error.what()));
    return Json::object({{"architecture", json.get<std::string>("model_type", "unknown")}});
  }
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
    const Path path = fetch_model(model_);
    const Safetensors weights = Safetensors::open(path);
    Json result = architecture_of(path);

    std::vector<Row> rows{{"tensor", "type", "shape", "size"}};
    Json tensors = Json::array();
    std::uint64_t bytes = 0;
    for (const StoredTensor& tensor : weights.tensors()) {
      rows.push_back(
          {tensor.name, tensor.type, to_string(tensor.shape), bytes_text(tensor.bytes.size())});
      tensors.push(Json::object({{"name", tensor.name},
                                 {"type", tensor.type},
                                 {"shape", Json::array(tensor.shape)},
                                 {"bytes", tensor.bytes.size()}}));
      bytes += tensor.bytes.size();
    }
    result.set("bytes", bytes);
    session.print(concat(table("lllr", rows), '\n', summary_table(result)));
    result.set("tensors", std::move(tensors));
    return result;
  }

 private:
  std::string model_;
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<Inspect>(); }

}  // namespace weft::cli
