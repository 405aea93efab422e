#include "data/record_fields.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"

namespace weft::data {
namespace {

constexpr std::size_t kMostNamed = 32;

/// These say whether something is to be learnt. They are harmless where they say yes.
constexpr auto kSwitches =
    std::to_array<std::string_view>({"label", "kto_tag", "train", "training", "trainable", "loss",
                                     "weight", "sample_weight", "loss_weight", "loss_scale"});
constexpr auto kMasks =
    std::to_array<std::string_view>({"mask", "masked", "loss_mask", "completion_mask",
                                     "assistant_masks", "labels", "train_detail"});
constexpr auto kPreferences = std::to_array<std::string_view>({"chosen", "rejected"});
constexpr auto kMedia =
    std::to_array<std::string_view>({"image", "images", "audio", "audios", "video", "videos"});
constexpr auto kOlderTools = std::to_array<std::string_view>({"functions", "function_call"});

/// All cells of CSV are strings.
bool says_no(const Json& member, const Place& place) {
  if (member.is_string()) {
    const std::string word = ascii::lower(member.as<std::string_view>());
    return word == "false" || (place.is_in_table() && (word == "0" || word.starts_with("0.")));
  }
  return member == Json(false) || (member.kind() == Json::Kind::Number && member != Json(1));
}

std::string_view remedy_for(const Json& member, const Place& place) {
  const std::string name = folded_name(member.key());
  const auto is_in = [&](const auto& names) { return std::ranges::count(names, name) > 0; };
  if ((is_in(kSwitches) && says_no(member, place)) || (is_in(kMasks) && member != Json(false))) {
    return R"(leave out what is not to be learnt, give such a message "weight": 0, or pass the )"
           "field over with `columns` ignore=NAME";
  }
  if (is_in(kPreferences)) return R"(give both "chosen" and "rejected", or neither)";
  if (is_in(kMedia)) return "remove it, since Weft trains on text alone";
  if (is_in(kOlderTools)) return R"(write it as "tools" and "tool_calls")";
  return {};
}

}  // namespace

bool has_content(const Json& member) {
  if (member.is_array()) return !member.items().empty();
  return !member.is_null() && member != Json("");
}

void refuse_if_decisive(const Json& member, const Place& place) {
  const std::string_view remedy = remedy_for(member, place);
  if (remedy.empty()) return;
  fail(ErrorKind::InvalidFile, place.text(), " has a \"", member.key(),
       "\" that would change what is learnt, and Weft cannot follow it; ", remedy, '.');
}

void UnusedFields::add(const Record& record) {
  for (const std::string& name : record.unused_fields) add(name, record.place);
}

void UnusedFields::add_for_template(const Record& record, std::string_view source) {
  for (const std::string& name : record.template_fields) {
    const auto uses = [&](std::string_view word) { return source.find(word) != source.npos; };
    // A chat gives the reasoning to its template under both names.
    if (uses(name) || (name == "reasoning_content" && uses(".thinking"))) continue;
    add(name, record.place);
  }
}

void UnusedFields::add(const std::string& name, const Place& place) {
  if (first_.size() < kMostNamed) first_.try_emplace(name, place);
}

void UnusedFields::tell(const Listener& listener) const {
  for (const auto& [name, place] : first_) {
    listener.notice("The field ", Json(name).dump(), " is not used (first at ", place.text(), ')');
  }
}

}  // namespace weft::data
