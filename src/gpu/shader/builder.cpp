#include "gpu/shader/builder.h"

#include <algorithm>

#include "gpu/shader/algebra.h"

namespace weft::gpu::shader {
namespace {

thread_local Builder* newest = nullptr;

}  // namespace

Builder::Builder(const Capabilities& device) : device_(device), outer_(newest) { newest = this; }

Builder::~Builder() { newest = outer_; }

Builder& Builder::current() { return *newest; }

Id Builder::emit(const Instruction& instruction) {
  if (is_pure(instruction.code)) {
    if (const auto found = visible_.find(instruction); found != visible_.end())
      return found->second;
    if (const std::optional<Id> simpler = simplify(*this, instruction)) return *simpler;
    return visible_[instruction] = append(instruction);
  }

  const Id id = append(instruction);
  if (instruction.code == Code::If || instruction.code == Code::For) open_blocks_.push_back(id);
  if (instruction.code == Code::End) {
    const Id opening = open_blocks_.back();
    open_blocks_.pop_back();
    for (Id inner = opening; inner < id; ++inner) visible_.erase(module_.code[inner]);
  }
  return id;
}

Id Builder::append(const Instruction& instruction) {
  known_.push_back(deduce(*this, instruction));
  module_.code.push_back(instruction);
  module_.labels.emplace_back();
  return static_cast<Id>(module_.code.size()) - 1;
}

std::optional<std::uint32_t> Builder::constant_bits(Id id) const {
  if (id == kNone || module_.code[id].code != Code::Constant) return std::nullopt;
  return module_.code[id].immediate;
}

void Builder::keep_only_loads(Id first) {
  std::vector<bool> loaded(module_.code.size() - first);
  for (std::size_t i = 0; i < loaded.size(); ++i) {
    const Instruction& instruction = module_.code[first + i];
    const bool depends =
        std::any_of(instruction.arguments.begin(), instruction.arguments.end(),
                    [&](Id argument) { return argument >= first && loaded[argument - first]; });
    loaded[i] = depends || instruction.code == Code::LoadConstant;
    if (depends) visible_.erase(instruction);
  }
}

int Builder::add_memory(const Memory& memory) {
  module_.memories.push_back(memory);
  return static_cast<int>(module_.memories.size()) - 1;
}

std::size_t Builder::Hash::operator()(const Instruction& instruction) const {
  std::size_t hash = (static_cast<std::size_t>(instruction.code) * 8) + instruction.type.lanes;
  for (const Id argument : instruction.arguments) hash = (hash * 1000003) + argument;
  return (hash * 1000003) + instruction.immediate;
}

}  // namespace weft::gpu::shader
