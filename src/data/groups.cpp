#include "data/groups.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "data/record_fields.h"

namespace weft::data {
namespace {

constexpr std::int64_t kContextMultiple = 64;

std::int64_t longest(const Group& group) {
  std::int64_t size = 0;
  for (const Example& example : group.examples) size = std::max(size, example.size());
  return size;
}

/// Records that the user should hear about.
struct Tally {
  std::int64_t count = 0;
  Place first;

  void add(const Record& record) {
    if (count++ == 0) first = record.place;
  }

  void tell(std::size_t total, std::string_view what, const Listener& listener) const {
    if (count == 0) return;
    listener.notice(count, " of ", total, " examples ", what, " (",
                    count > 1 ? "the first is " : "", first.text(), ')');
  }
};

/// Returns whether something is left to learn from. A preference needs both of its sides.
bool cut_to(std::int64_t size, Group& group) {
  for (Example& example : group.examples) example = example.slice(0, size);
  const auto lost =
      std::erase_if(group.examples, [](const Example& own) { return own.ids.empty(); });
  return group.record->rejected ? lost == 0 : !group.examples.empty();
}

}  // namespace

void tell_unused_fields(std::initializer_list<std::span<const Record>> records,
                        const ExampleEncoder& encoder, const Listener& listener) {
  UnusedFields unused;
  for (const std::span<const Record> some : records) {
    for (const Record& record : some) {
      unused.add(record);
      unused.add_for_template(record, encoder.template_source(record));
    }
  }
  unused.tell(listener);
}

std::vector<Group> encode_all(std::span<const Record> records, const ExampleEncoder& encoder,
                              ThreadPool& pool, const Listener& listener) {
  constexpr std::size_t kRound = 1024;
  std::vector<Group> groups(records.size());
  for (std::size_t first = 0; first < records.size(); first += kRound) {
    const std::size_t count = std::min(kRound, records.size() - first);
    pool.parallel_for(static_cast<std::int64_t>(count), [&](std::int64_t i) {
      groups[first + i] = {&records[first + i], encoder.encode(records[first + i])};
    });
    listener.progress("Tokenising", first + count, records.size());
  }
  return groups;
}

std::int64_t needed_context(const std::vector<Group>& groups, std::int64_t longest_text,
                            std::int64_t longest_context) {
  std::int64_t needed = 1;
  for (const Group& group : groups) {
    const bool is_text = group.record->kind == Record::Kind::Text;
    needed = std::max(needed, std::min(round_up(longest(group) - 1, kContextMultiple),
                                       is_text ? longest_text : longest_context));
  }
  return needed;
}

void fit_to_context(std::vector<Group>& groups, std::int64_t context, std::string_view setting,
                    const Listener& listener) {
  const std::size_t total = groups.size();
  Tally empty;
  Tally divided;
  Tally cut;
  Tally lost;
  for (Group& group : std::exchange(groups, {})) {
    const Record& record = *group.record;
    if (group.examples.empty()) {
      empty.add(record);
    } else if (longest(group) <= context + 1) {
      groups.push_back(std::move(group));
    } else if (record.kind == Record::Kind::Text) {
      divided.add(record);
      const Example& whole = group.examples[0];
      for (std::int64_t begin = 0; begin + 1 < whole.size(); begin += context) {
        groups.push_back({&record, {whole.slice(begin, begin + context + 1)}});
      }
    } else if (cut_to(context + 1, group)) {
      cut.add(record);
      groups.push_back(std::move(group));
    } else {
      lost.add(record);
    }
  }
  const std::string limit = concat("the context of ", context, " tokens");
  empty.tell(total, "left out, with nothing to learn from", listener);
  divided.tell(total, concat("divided to fit ", limit), listener);
  cut.tell(total, concat("cut to ", limit), listener);
  lost.tell(total, concat("left out, with nothing to learn from once cut to ", limit), listener);
  require(!groups.empty(), "There is nothing to learn from in ", setting,
          lost.count > 0 ? concat(" within ", context, " tokens; raise `context`.")
                         : "; give examples with a text, or with a reply by the assistant.");
}

}  // namespace weft::data
