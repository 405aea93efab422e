#include <weft/rope.h>

#include "ops/attention.h"
#include "ops/table.h"

namespace weft::test {
namespace {

struct Setup {
  std::int64_t batch = 1;
  std::int64_t queries = 0;
  std::int64_t keys = queries;
  std::int64_t heads = 2;
  std::int64_t groups = heads;
  std::int64_t width = 8;
  bool causal = true;
  std::int64_t window = 0;
  float scale = 0;
  bool packed = false;
  float dropout = 0;
  DType dtype = DType::F32;

  /// Wide enough that the weights are far from uniform.
  [[nodiscard]] std::vector<Input> operands() const {
    return {{{batch, queries, heads, width}, dtype, -2, 2},
            {{batch, keys, groups, width}, dtype, -2, 2},
            {{batch, keys, groups, width}, dtype}};
  }
};

/// Sequences of growing lengths, which differ from row to row.
Input sequence_ids(const Setup& setup) {
  std::vector<float> ids;
  for (std::int64_t row = 0; row < setup.batch; ++row) {
    const std::size_t end = ids.size() + setup.queries;
    for (std::int64_t length = row + 1; ids.size() < end; length *= 3) {
      ids.insert(ids.end(), length, static_cast<float>(length));
    }
    ids.resize(end);
  }
  return integers({setup.batch, setup.queries}, ids);
}

Case& add(Table& table, const std::string& name, const Setup& setup) {
  std::vector<Input> inputs = setup.operands();
  if (setup.packed) inputs.push_back(sequence_ids(setup));
  if (setup.dropout > 0) inputs.push_back(keys());
  return table.add("attention_" + name, inputs, [setup](const Tensors& x) {
    return Tensors{attention(x[0], x[1], x[2],
                             {.causal = setup.causal,
                              .window = setup.window,
                              .scale = setup.scale,
                              .sequence_ids = setup.packed ? x[3] : Tensor(),
                              .dropout = setup.dropout,
                              .dropout_key = setup.dropout > 0 ? x.back() : Tensor()})};
  });
}

/// q, k and v as parts of one projection, as GPT-2 has them.
Tensors from_projection(const Tensors& x) {
  const Tensors qkv = split(x[0], 2, {2, 2, 2});
  return {attention(qkv[0], qkv[1], qkv[2])};
}

/// Bools with some rows that see nothing, and floats with one bias for each head.
void add_masked(Table& table) {
  std::vector<Input> inputs = Setup{.batch = 2, .queries = 19, .keys = 37, .groups = 1}.operands();
  inputs.push_back(settings({2, 1, 19, 37}, {}));
  table.add("attention_masked", inputs, [](const Tensors& x) {
    const Tensor mask = x[3] > 0 && slice(x[3], 3, 0, 1) > -0.5;
    return Tensors{attention(x[0], x[1], x[2], {.causal = false, .mask = mask})};
  });
  const auto biased = [](const Tensors& x) {
    return Tensors{attention(x[0], x[1], x[2], {.mask = x[3]})};
  };
  inputs.back() = floats({2, 19, 37}, -3, 3);
  table.add("attention_biased", inputs, biased);
  inputs = Setup{.queries = 20, .heads = 1, .width = 16}.operands();
  inputs.push_back(floats({20}, -3, 3));
  table.add("attention_mixed_biased", inputs, biased).mixed();

  const Setup packed{.batch = 2, .queries = 13};
  inputs = packed.operands();
  inputs.insert(inputs.end(), {floats({13, 13}), sequence_ids(packed), keys()});
  table.add("attention_biased_packed_dropout", inputs, [](const Tensors& x) {
    return Tensors{
        attention(x[0], x[1], x[2],
                  {.sequence_ids = x[4], .dropout = 0.25F, .dropout_key = x[5], .mask = x[3]})};
  });
}

void add_plain(Table& table) {
  add(table, "causal", {.batch = 2, .queries = 13});
  add(table, "causal_70", {.queries = 70, .width = 64});
  add(table, "causal_128", {.batch = 2, .queries = 128, .heads = 1, .width = 32});
  add(table, "causal_150", {.queries = 150, .heads = 1, .width = 128});
  add(table, "odd_width", {.queries = 70, .heads = 3, .width = 7, .scale = 0.3F});
  add(table, "beyond_registers", {.queries = 5, .heads = 1, .width = 520});
  add(table, "full", {.batch = 2, .queries = 70, .causal = false});
  add(table, "full_fewer_keys", {.queries = 70, .keys = 19, .causal = false});
  add(table, "causal_more_keys", {.queries = 37, .keys = 150});
  add(table, "one_query", {.batch = 2, .queries = 1, .keys = 70});
  add(table, "window", {.queries = 150, .window = 37});
  add(table, "window_more_keys", {.queries = 19, .keys = 150, .window = 5});
  add(table, "packed", {.batch = 2, .queries = 150, .heads = 1, .packed = true});
  add(table, "packed_full", {.batch = 2, .queries = 70, .causal = false, .packed = true});
  add(table, "grouped", {.batch = 2, .queries = 70, .heads = 6, .groups = 2});
  add(table, "dropout", {.batch = 2, .queries = 70, .dropout = 0.25F});
  add(table, "f16", {.queries = 13, .heads = 3, .width = 7, .dtype = DType::F16});
  add(table, "long", {.queries = 1100, .heads = 1, .width = 4}).forward_only();
  add(table, "paged", {.batch = 10, .queries = 16, .width = 16, .dropout = 0.25F}).paged();
  add(table, "wide_512", {.queries = 19, .heads = 2, .groups = 1, .width = 512});
  add(table, "mixed_256", {.queries = 37, .heads = 1, .width = 256}).mixed();
  std::vector<Input> with_sinks = Setup{.queries = 37, .heads = 4, .groups = 2}.operands();
  with_sinks.push_back(floats({4}, 0, 4));
  table.add("attention_with_sinks", with_sinks, [](const Tensors& x) {
    return Tensors{ops::attention(x[0], x[1], x[2], {.window = 9}, x[3])};
  });
  table.add("attention_of_projection", {floats({2, 37, 6, 16}, -2, 2)}, from_projection);

  const Setup all{.batch = 2,
                  .queries = 70,
                  .heads = 4,
                  .groups = 2,
                  .width = 16,
                  .window = 33,
                  .packed = true,
                  .dropout = 0.25F};
  add(table, "all_options", all);
  add(table, "mixed_all_options", all).mixed();
  add(table, "mixed_70", {.queries = 70, .width = 64}).mixed();
  add(table, "mixed_128", {.batch = 2, .queries = 128, .width = 64, .dropout = 0.25F}).mixed();
  add(table, "mixed_150", {.queries = 150, .heads = 1, .width = 128}).mixed();
  add(table, "mixed_full", {.queries = 37, .keys = 70, .width = 32, .causal = false}).mixed();
  add(table, "bf16", {.queries = 70, .heads = 4, .groups = 2, .width = 16})
      .mixed(Precision::MixedBf16);
  add(table, "mixed_odd_width", {.queries = 37, .width = 7}).mixed();
  table.add("attention_mixed_of_projection", {halves({2, 70, 6, 32}, -2, 2)}, from_projection)
      .mixed();
}

/// Any numbers serve as cosines and sines.
Input rotation(std::int64_t batch, std::int64_t tokens, std::int64_t width) {
  return {.shape = {batch, tokens, 2, width / 2}, .is_setting = true};
}

void add_rope(Table& table) {
  const auto turn = [](RopePairing pairing) {
    return [pairing](const Tensors& x) { return Tensors{rope(x[0], x[1], pairing)}; };
  };
  table.add("rope_halves", {floats({2, 3, 2, 6}), rotation(2, 3, 6)}, turn(RopePairing::Halves));
  table.add("rope_adjacent", {floats({2, 3, 2, 6}), rotation(1, 3, 6)},
            turn(RopePairing::Adjacent));
  table.add("rope_partial", {floats({2, 3, 2, 10}), rotation(2, 3, 4)}, turn(RopePairing::Halves));
  table.add("rope_f16", {halves({1, 3, 2, 6}), rotation(1, 3, 6)}, turn(RopePairing::Halves));
}

struct Cache {
  std::int64_t block_size = 16;
  std::int64_t blocks_per_row = 0;
  std::vector<float> spans;
  DType dtype = DType::F32;
  bool rotated = false;
  std::int64_t rotated_width = 0;  ///< 0 takes a whole head.
  bool has_sinks = false;
};

/// The cache starts out full of random values, and its blocks are handed out in a shuffled order.
Case& add_cached(Table& table, const std::string& name, const Setup& setup, const Cache& cache) {
  const std::int64_t used = setup.batch * cache.blocks_per_row;
  const std::int64_t blocks = used + 1;
  constexpr std::int64_t kPrime = 101;
  std::vector<float> order(used);
  for (std::int64_t i = 0; i < used; ++i) order[i] = static_cast<float>((i + 1) * kPrime % blocks);

  std::vector<Input> inputs = setup.operands();
  inputs.push_back({{blocks, cache.block_size, 2, setup.groups, setup.width}, cache.dtype, -2, 2});
  inputs.push_back(integers({setup.batch, 2}, cache.spans));
  inputs.push_back(integers({setup.batch, cache.blocks_per_row}, order));
  const std::int64_t turned = cache.rotated_width > 0 ? cache.rotated_width : setup.width;
  if (cache.rotated) inputs.push_back(rotation(setup.batch, setup.queries, turned));
  if (cache.has_sinks) inputs.push_back(floats({setup.heads}, 0, 4));
  const auto function = [setup, cache](const Tensors& x) {
    const Variable state(x[3]);
    const Tensor out = ops::cached_attention(
        {x[0], x[1], x[2]}, cache.rotated ? x[6] : Tensor(), state, {x[4], x[5]},
        {.window = setup.window, .scale = setup.scale}, cache.has_sinks ? x.back() : Tensor());
    return Tensors{out, state.value()};
  };
  // A cache of halves rounds the new key and the new value.
  return table.add("cached_attention_" + name, inputs, function)
      .forward_only()
      .rounds(is_half(cache.dtype) ? 2 : 0);
}

void add_cached_variants(Table& table) {
  Cache cache{.blocks_per_row = 20, .spans = {300, 1}, .rotated = true, .has_sinks = true};
  add_cached(table, "sinks_step", {.queries = 1, .heads = 4, .groups = 2, .width = 64}, cache);
  cache.spans = {41, 37};
  const Setup chunk{.queries = 40, .heads = 4, .groups = 2, .width = 64, .window = 30};
  add_cached(table, "sinks_chunk", chunk, cache);
  cache.dtype = DType::F16;
  add_cached(table, "mixed_sinks_chunk", chunk, cache).mixed();

  for (const std::int64_t width : {256, 512}) {
    const std::string name = "partly_rotated_" + std::to_string(width);
    cache = {.blocks_per_row = 6, .spans = {90, 1}, .rotated = true, .rotated_width = 64};
    add_cached(table, name + "_step", {.queries = 1, .heads = 4, .groups = 1, .width = width},
               cache);
    cache.spans = {9, 30};
    cache.dtype = DType::F16;
    add_cached(table, "mixed_" + name, {.queries = 32, .heads = 2, .groups = 1, .width = width},
               cache)
        .mixed();
  }
}

/// A prompt and then one token, through a cache in Q8_0. In f64 the cache holds floats instead.
Case& add_in_bytes(Table& table, const std::string& name, const Setup& setup, std::int64_t blocks) {
  std::vector<Input> inputs = setup.operands();
  inputs.push_back(rotation(1, setup.queries, setup.width));
  const auto function = [=](const Tensors& x) {
    const Device device = x[0].device();
    const bool is_exact = x[0].dtype() == DType::F64;
    const std::int64_t stored = is_exact ? setup.width : ops::ByteHead{setup.width}.words();
    const Variable cache(
        zeros({blocks, 16, 2, setup.groups, stored}, is_exact ? DType::F64 : DType::U32, device));
    const auto attend = [&](std::int32_t begin, std::int32_t end) {
      const auto part = [&](int i) { return slice(x[i], 1, begin, end); };
      const CacheLayout layout{tensor(std::vector{begin, end - begin}, {1, 2}, device),
                               reshape(arange(blocks, DType::I32, device), {1, blocks})};
      return cached_attention(part(0), part(1), part(2), part(3), cache, layout);
    };
    const auto last = static_cast<std::int32_t>(setup.queries - 1);
    return Tensors{attend(0, last - 1), attend(last - 1, last), attend(last, last + 1)};
  };
  Case& added = table.add("cached_attention_q8_" + name, inputs, function).forward_only();
  added.byte_roundings = 2;
  return added;
}

void add_decoding(Table& table) {
  constexpr DType kHalf = DType::F16;
  add_cached(table, "decode", {.batch = 3, .queries = 1}, {4, 3, {0, 1, 11, 1, 4, 1}});
  add_cached(table, "decode_idle_row", {.batch = 2, .queries = 1}, {4, 3, {5, 0, 7, 1}});
  add_cached(table, "decode_64", {.queries = 1, .width = 64}, {16, 40, {600, 1}});
  add_cached(table, "decode_split", {.batch = 3, .queries = 1, .heads = 1, .window = 900},
             {64, 50, {3100, 1, 2, 1, 700, 0}});
  add_cached(table, "decode_128", {.queries = 1, .heads = 1, .width = 128}, {16, 10, {150, 1}});
  add_cached(table, "decode_f16", {.batch = 2, .queries = 1, .width = 64},
             {16, 10, {150, 1, 63, 1}, kHalf});
  add_cached(table, "decode_f16_odd", {.queries = 1, .heads = 3, .width = 7},
             {5, 15, {70, 1}, kHalf});
  add_cached(table, "decode_window",
             {.batch = 2, .queries = 1, .heads = 4, .groups = 2, .window = 37, .scale = 0.5F},
             {16, 10, {150, 1, 9, 1}});
  add_cached(table, "decode_rotated",
             {.batch = 2, .queries = 1, .heads = 4, .groups = 2, .width = 64},
             {16, 10, {150, 1, 0, 1}, kHalf, true});
  add_cached(table, "decode_group",
             {.batch = 2, .queries = 1, .heads = 6, .groups = 2, .width = 24},
             {64, 12, {700, 1, 130, 1}, DType::BF16, true});
  add_in_bytes(table, "64", {.queries = 40, .heads = 4, .groups = 2, .width = 64}, 40);
  add_in_bytes(table, "40", {.queries = 9, .width = 40}, 1);
  add_in_bytes(table, "mixed", {.queries = 20, .width = 16}, 2).mixed(Precision::MixedBf16);
  add_cached(table, "decode_paged", {.batch = 2, .queries = 1}, {8, 6, {47, 1, 20, 1}}).paged();

  add_cached(table, "guesses_split", {.queries = 5, .heads = 4, .groups = 2, .width = 64},
             {16, 70, {1020, 4}, kHalf});
  add_cached(table, "guesses_window", {.queries = 5, .window = 19}, {16, 10, {75, 5}});
  add_cached(table, "prefill", {.batch = 2, .queries = 7}, {4, 3, {0, 7, 3, 5}});
  add_cached(table, "prefill_64", {.queries = 128, .width = 64}, {16, 8, {0, 128}});
  add_cached(table, "prefill_padded", {.batch = 3, .queries = 70, .heads = 4, .groups = 2},
             {16, 10, {81, 70, 5, 1, 9, 0}});
  add_cached(table, "prefill_f16_odd", {.queries = 37, .heads = 3, .width = 7},
             {5, 15, {21, 33}, kHalf});
  add_cached(table, "prefill_window", {.queries = 70, .window = 19}, {16, 10, {75, 70}});
  add_cached(table, "prefill_mixed", {.queries = 128, .width = 64}, {16, 10, {19, 101}, kHalf})
      .mixed();
  add_cached(table, "decode_bf16", {.queries = 1, .width = 64}, {16, 10, {150, 1}, DType::BF16});
  add_cached(table, "prefill_bf16", {.queries = 70, .width = 16}, {16, 10, {19, 70}, DType::BF16})
      .mixed(Precision::MixedBf16);
  add_cached(table, "prefill_paged", {.batch = 2, .queries = 20}, {8, 6, {27, 20, 0, 13}}).paged();
}

}  // namespace

void add_attention_cases(Table& table) {
  add_cached_variants(table);
  add_plain(table);
  add_masked(table);
  add_rope(table);
  add_decoding(table);
}

}  // namespace weft::test
