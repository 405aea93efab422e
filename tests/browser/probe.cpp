// A module that reaches the parts of the library that the public one does not: the op table, and
// tokenizers without a model.

#include <weft/io.h>
#include <weft/tokenizer.h>

#include <algorithm>
#include <map>
#include <string>

#include "api/open.h"
#include "base/fail.h"
#include "gpu/backend.h"
#include "host.h"
#include "ops/table.h"

namespace weft::web {
namespace {

using test::Case;
using test::Table;

/// "browser" has all that the adapter offers, and "baseline" WebGPU's defaults. Under a method's
/// name, it takes that method wherever it can.
const Device& device_named(const std::string& name) {
  static std::map<std::string, Device> devices;
  if (!devices.contains(name)) {
    const auto force_method = [&](gpu::BackendOptions& options) {
      for (const gpu::Method method : gpu::kMethods) {
        if (gpu::name_of(method) == name) options.method = method;
      }
    };
    devices.emplace(name, api::open_device("browser", {.baseline = name == "baseline",
                                                       .edit_backend = force_method,
                                                       .poison = true}));
  }
  return devices.at(name);
}

/// Each case's name, the elements of its largest input, and the method that it is for, if any.
Json list_cases() {
  Json cases = Json::object();
  for (const Case& op : Table::cases()) {
    std::int64_t largest = 0;
    for (const test::Input& input : op.inputs) {
      largest = std::max(largest, element_count(input.shape));
    }
    const gpu::Method method =
        op.leeway == ops::Leeway::Bytes ? gpu::Method::Bytes : gpu::Method::ShortSums;
    cases.add(op.name,
              Json::object({{"size", largest},
                            {"method", op.leeway == ops::Leeway::None ? "" : name_of(method)}}));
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
  if (method == "features") return Json::array(device_named("browser").info().features);
  return method == "compute" ? compute(parameters) : encode(parameters);
}

}  // namespace weft::web
