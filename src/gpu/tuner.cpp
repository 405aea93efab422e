#include "gpu/tuner.h"

#include <algorithm>
#include <utility>

namespace weft::gpu {
namespace {

/// A method that takes this many times as long on one problem is not timed on others of its kind.
constexpr double kHopeless = 1.25;

std::string listed(Method method) { return concat("not ", name_of(method), ";"); }

void parse(std::string_view text, std::map<std::string, std::string>& choices) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    const std::size_t tab = line.find('\t');
    if (tab != std::string_view::npos)
      choices[std::string(line.substr(0, tab))] = line.substr(tab + 1);
  }
}

}  // namespace

Tuner::Tuner(TuningStore store, std::string name)
    : store_(std::move(store)), name_(std::move(name)) {
  parse(store_.load(name_), timed_);
}

const Variant* Tuner::find(const Choice& choice) const {
  for (const Choices* choices : {&in_use_, &timed_}) {
    const auto found = choices->find(choice.problem);
    if (found == choices->end()) continue;
    for (const Variant& variant : choice.variants) {
      if (variant.name == found->second) return &variant;
    }
  }
  return nullptr;
}

const Variant& Tuner::pick(const Choice& choice) const {
  const Variant* known = find(choice);
  return known ? *known : *contenders(choice).front();
}

void Tuner::commit(const Choice& choice) {
  if (choice.variants.size() > 1) in_use_[choice.problem] = pick(choice).name;
}

bool Tuner::is_open(const Choice& choice) const {
  return find(choice) == nullptr && contenders(choice).size() > 1;
}

std::vector<const Variant*> Tuner::contenders(const Choice& choice) const {
  const auto verdict = timed_.find(choice.kind);
  std::vector<const Variant*> variants;
  for (const Variant& variant : choice.variants) {
    if (verdict == timed_.end() ||
        verdict->second.find(listed(variant.method)) == std::string::npos) {
      variants.push_back(&variant);
    }
  }
  if (variants.empty()) variants.push_back(&choice.variants.at(0));
  return variants;
}

void Tuner::decide(const std::string& problem, const std::string& kind,
                   const std::vector<Timing>& timings) {
  const auto fastest =
      std::min_element(timings.begin(), timings.end(),
                       [](const Timing& a, const Timing& b) { return a.seconds < b.seconds; });
  timed_[problem] = fastest->variant;
  unsaved_ += concat(problem, "\t", fastest->variant, "\n");
  for (const Timing& timing : timings) {
    unsaved_ += concat("# ", timing.seconds * 1e6, " µs: ", timing.variant, "\n");
  }
  if (knows(kind)) return;

  std::map<Method, double> best;
  for (const Timing& timing : timings) {
    double& seconds = best.try_emplace(timing.method, timing.seconds).first->second;
    seconds = std::min(seconds, timing.seconds);
  }
  if (best.size() == 1) return;
  std::string& hopeless = timed_[kind];
  for (const auto& [method, seconds] : best) {
    if (seconds > kHopeless * fastest->seconds) hopeless += listed(method);
  }
  unsaved_ += concat(kind, "\t", hopeless, "\n");
}

void Tuner::save() {
  if (unsaved_.empty()) return;
  // Another process may have added choices since this one started, or left half a line.
  store_.save(name_, concat(store_.load(name_), "\n", std::exchange(unsaved_, {})));
}

std::string Tuner::choices_in_use() const {
  std::string text;
  for (const auto& [problem, variant] : in_use_) text += concat(problem, "\t", variant, "\n");
  return text;
}

void Tuner::pin(std::string_view choices) { parse(choices, in_use_); }

}  // namespace weft::gpu
