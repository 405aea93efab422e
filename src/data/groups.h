#pragma once

// From records to examples that fit a context, as training and evaluation both need them.

#include <cstdint>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "data/examples.h"
#include "data/listener.h"

namespace weft::data {

/// The examples of one record, which are trained on or held out together.
struct Group {
  const Record* record = nullptr;
  std::vector<Example> examples{};
};

/// Names each field that has no part in the examples, once.
void tell_unused_fields(std::initializer_list<std::span<const Record>> records,
                        const ExampleEncoder& encoder, const Listener& listener);

[[nodiscard]] std::vector<Group> encode_all(std::span<const Record> records,
                                            const ExampleEncoder& encoder, ThreadPool& pool,
                                            const Listener& listener);

/// The context that holds the longest example. A text loses nothing by being divided, so it asks
/// for at most `longest_text`. Any other example asks for at most `longest_context`.
[[nodiscard]] std::int64_t needed_context(const std::vector<Group>& groups,
                                          std::int64_t longest_text, std::int64_t longest_context);

/// A conversation that is too long loses its end, and a text goes on in further groups. Groups with
/// nothing to learn from are dropped. Throws if none is left, naming the `setting` of the data.
void fit_to_context(std::vector<Group>& groups, std::int64_t context, std::string_view setting,
                    const Listener& listener);

}  // namespace weft::data
