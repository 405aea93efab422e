// A module that reaches the parts of the library that the public one does not: the op table, and
// tokenizers without a model.

#include <weft/io.h>
#include <weft/tokenizer.h>

#include <algorithm>
#include <map>
#include <string>

#include "api/open.h"
#include "base/fail.h"
#include "host.h"
#include "ops/table.h"

namespace weft::web {
namespace {

using test::Case;
using test::Table;

/// "browser" has all that the adapter offers, and "baseline" WebGPU's defaults.
const Device& device_named(const std::string& name) {
  static std::map<std::string, Device> devices;
  if (!devices.contains(name)) {
    devices.emplace(name,
                    api::open_device("browser", {.baseline = name == "baseline", .poison = true}));
  }
  return devices.at(name);
}

/// Each case's name, and the elements of its largest input.
Json list_cases() {
  Json cases = Json::object();
  for (const Case& op : Table::cases()) {
    std::int64_t largest = 0;
    for (const test::Input& input : op.inputs) {
      largest = std::max(largest, element_count(input.shape));
    }
    cases.add(op.name, largest);
  }
  return cases;
}

/// Writes the file that the suite `Browser` of tests/ops/table_test.cpp reads.
Json compute(const Json& parameters) {
  const auto op =
      std::ranges::find(Table::cases(), parameters.get<std::string>("name"), &Case::name);
  require(op != Table::cases().end(), "The table has no such case.");
  const Tensors arguments = op->arguments(device_named(parameters.get<std::string>("device")));
  NamedTensors results;
  const auto add = [&](const char* kind, const Tensors& tensors) {
    evaluate(tensors);
    for (std::size_t i = 0; i < tensors.size(); ++i) results[concat(kind, ' ', i)] = tensors[i];
  };
  add("output", op->outputs(arguments));
  if (op->has_gradient) add("gradient", op->gradients(arguments));
  save_safetensors(parameters.get<std::string>("path"), results);
  return results.size();
}

Json encode(const Json& parameters) {
  const Tokenizer tokenizer = Tokenizer::load(parameters.get<std::string>("path"));
  const bool is_prompt = parameters.get<bool>("prompt");
  Json all = Json::array();
  for (const std::string& text : parameters.get<std::vector<std::string>>("texts")) {
    all.push(Json::array(is_prompt ? tokenizer.encode_prompt(text, SpecialTokens::Parse)
                                   : tokenizer.encode(text)));
  }
  return all;
}

}  // namespace

Json answer(std::string_view method, const Json& parameters) {
  if (method == "cases") return list_cases();
  return method == "compute" ? compute(parameters) : encode(parameters);
}

}  // namespace weft::web
