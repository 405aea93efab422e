#include "oracle/families.h"

#include <weft/ops.h>

#include "base/fail.h"
#include "oracle/answers.h"

namespace weft::test {

std::vector<std::string> family_names() {
  std::vector<std::string> names;
  for (const Json& family : answers("families").members()) names.emplace_back(family.key());
  return names;
}

std::string family_path(const std::string& name, std::string_view suffix) {
  return concat(WEFT_FIXTURES, "/families/", name, suffix);
}

std::string bert_path(std::string_view name) { return concat(WEFT_FIXTURES, "/bert/", name); }

std::vector<double> family_answer(const std::string& name, std::string_view key) {
  return answers("families").at(name).get<std::vector<double>>(key);
}

std::vector<std::int32_t> family_text(int count, int seed) {
  std::vector<std::int32_t> ids(count);
  for (int i = 0; i < count; ++i) ids[i] = ((i * i) + (7 * i * (seed + 1)) + (i / 9) + seed) % 31;
  return ids;
}

Tensor family_scores(const LanguageModel& model, int count) {
  const Tensor ids = tensor(family_text(count + 1), {1, count + 1}, model.device());
  const Tensor logits = reshape(model.logits(slice(ids, 1, 0, count)), {count, -1});
  return -cross_entropy(logits, reshape(slice(ids, 1, 1, count + 1), {count}));
}

}  // namespace weft::test
