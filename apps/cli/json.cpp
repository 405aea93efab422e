#include "json.h"

#include <nlohmann/json.hpp>

namespace weft::cli {

struct Json::Value {
  nlohmann::ordered_json json;
};

Json::Json() : value_(std::make_shared<Value>()) {}
Json::Json(bool value) : Json() { value_->json = value; }
Json::Json(std::int64_t value) : Json() { value_->json = value; }
Json::Json(std::uint64_t value) : Json() { value_->json = value; }
Json::Json(double value) : Json() { value_->json = value; }
Json::Json(std::string_view value) : Json() { value_->json = value; }

Json::Json(const std::vector<Json>& values) : Json() {
  value_->json = nlohmann::ordered_json::array();
  for (const Json& value : values) value_->json.push_back(value.value_->json);
}

Json Json::object(std::initializer_list<std::pair<std::string_view, Json>> members) {
  Json result;
  result.value_->json = nlohmann::ordered_json::object();
  for (const auto& [key, value] : members) result.set(key, value);
  return result;
}

void Json::set(std::string_view key, const Json& value) {
  if (value_.use_count() > 1) value_ = std::make_shared<Value>(*value_);
  value_->json[std::string(key)] = value.value_->json;
}

std::string Json::text() const {
  return value_->json.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace weft::cli
