// ONNX Runtime's attention operators, said with the standard's Attention and RotaryEmbedding.
#include "base/floats.h"
#include "engine/ir/dim.h"
#include "engine/ops/microsoft.h"

namespace kilter::engine {
namespace {

using Values = std::vector<ValueId>;

void refuse_flags(const Request& node, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (node.attributes.get<int64_t>(name, 0) > 0) unsupported("{} is not implemented", name);
  }
}

void refuse_inputs_from(const Request& node, size_t first) {
  for (size_t i = first; i < node.inputs.size(); ++i) {
    if (node.has(i)) unsupported("its input {} is not implemented", i);
  }
}

ValueId unsqueezed(Builder& graph, ValueId value, const std::vector<int64_t>& axes) {
  return graph.add("Unsqueeze", {value, graph.ints(axes)});
}

// [batch, length, heads * size] to [batch, heads, length, size]
ValueId split_heads(Builder& graph, ValueId value, int64_t heads) {
  const ValueId split = graph.add("Reshape", {value, graph.ints({0, 0, heads, -1})});
  return graph.add("Transpose", {split}, {{"perm", std::vector<int64_t>{0, 2, 1, 3}}});
}

ValueId merge_heads(Builder& graph, ValueId value) {
  const ValueId by_position = graph.add("Transpose", {value}, {{"perm", std::vector<int64_t>{0, 2, 1, 3}}});
  return graph.add("Reshape", {by_position, graph.ints({0, 0, -1})});
}

Values split_last_axis(Builder& graph, ValueId value, const Values& sizes) {
  return graph.add_all("Split", {value, graph.add("Concat", sizes, {{"axis", int64_t{0}}})}, sizes.size(),
                       {{"axis", int64_t{-1}}});
}

// A scale of 0 asks for the default.
Attributes scaling_of(const Request& node) {
  Attributes attributes;
  if (const auto scale = node.attributes.get<float>("scale", 0); scale != 0) attributes.set("scale", scale);
  return attributes;
}

// `bounds` has each sequence's end and then, if it is just twice as long as the batch, each one's start.
ValueId keys_within(Builder& graph, ValueId bounds, ValueId batch, ValueId key_count) {
  const ValueId count = size_along(graph, bounds, 0);
  const auto column = [&](ValueId begin, ValueId end) {
    return unsqueezed(graph, graph.cast(graph.add("Slice", {bounds, begin, end}), DType::kInt64), {1});
  };
  const ValueId has_starts = graph.add("Equal", {count, graph.add("Add", {batch, batch})});
  const ValueId starts =
      graph.add("Where", {has_starts, column(graph.add("Sub", {count, batch}), count), graph.ints({0})});
  const ValueId keys = count_up_to(graph, key_count);
  return graph.add("And", {graph.add("GreaterOrEqual", {keys, starts}),
                           graph.add("Less", {keys, column(graph.ints({0}), batch)})});
}

// All but `query`, `key` and `value` may be kNoValue. `key` and `value` may have their heads split.
struct Operands {
  ValueId query;
  ValueId key;
  ValueId value;
  ValueId mask;
  ValueId bias;
  ValueId past_key = kNoValue;
  ValueId past_value = kNoValue;
};

// What the padding mask adds to the scores, with four axes.
ValueId padding_penalty(Builder& graph, const Request& node, const Operands& in) {
  const size_t rank = static_rank(graph, in.mask);
  if (rank < 1 || rank > 3) unsupported("a mask of {} dimensions is not implemented", rank);
  ValueId key_count = size_along(graph, in.key, -2);
  if (in.past_key != kNoValue) key_count = graph.add("Add", {size_along(graph, in.past_key, 2), key_count});
  const ValueId seen = rank == 1 ? keys_within(graph, in.mask, size_along(graph, in.query, 0), key_count)
                                 : graph.add("Greater", {in.mask, graph.scalar(0, graph.dtype(in.mask))});
  const DType dtype = graph.dtype(in.query);
  const ValueId penalty =
      graph.add("Where", {seen, graph.scalar(0, dtype),
                          graph.scalar(node.attributes.get<float>("mask_filter_value", -10000), dtype)});
  // The standard would pad a last axis of 1, where this operator repeats it.
  const ValueId whole = graph.add("Expand", {penalty, key_count});
  return rank == 3 ? unsqueezed(graph, whole, {1}) : unsqueezed(graph, whole, {1, 2});
}

// Gives the result and, if `with_cache`, the keys and values so far.
Values attend(Builder& graph, const Request& node, Operands in, bool with_cache) {
  const auto heads = node.attributes.get<int64_t>("num_heads");
  const ValueId bias =
      in.mask == kNoValue ? in.bias : add_if_given(graph, padding_penalty(graph, node, in), in.bias);
  Attributes attributes = scaling_of(node);
  attributes.set("is_causal", node.attributes.get<int64_t>("unidirectional", 0));
  const bool split = graph.type(in.key).dims.value_or(Dims()).size() == 4;
  if (split) {
    in.query = split_heads(graph, in.query, heads);
  } else {
    attributes.set("q_num_heads", heads);
    attributes.set("kv_num_heads", heads);
  }
  Values outputs = graph.add_all("Attention", {in.query, in.key, in.value, bias, in.past_key, in.past_value},
                                 with_cache ? 3 : 1, attributes);
  if (split) outputs[0] = merge_heads(graph, outputs[0]);
  return outputs;
}

// `projected` has queries, keys and values side by side. `past` and the second output stack keys on values.
Values attend_to_self(Builder& graph, const Request& node, ValueId projected, ValueId mask, ValueId past,
                      ValueId bias) {
  refuse_flags(node, {"do_rotary", "past_present_share_buffer"});
  const auto sizes = node.attributes.get<std::vector<int64_t>>("qkv_hidden_sizes", {});
  const Values parts =
      sizes.empty()
          ? graph.add_all("Split", {projected}, 3, {{"axis", int64_t{-1}}, {"num_outputs", int64_t{3}}})
          : graph.add_all("Split", {projected, graph.ints(sizes)}, 3, {{"axis", int64_t{-1}}});
  Operands in{parts[0], parts[1], parts[2], mask, bias};
  if (past != kNoValue) {
    in.past_key = graph.add("Gather", {past, graph.scalar(0, DType::kInt64)});
    in.past_value = graph.add("Gather", {past, graph.scalar(1, DType::kInt64)});
  }
  const Values outputs = attend(graph, node, in, node.wants(1));
  if (!node.wants(1)) return {outputs[0]};
  return {outputs[0],
          graph.add("Concat", {unsqueezed(graph, outputs[1], {0}), unsqueezed(graph, outputs[2], {0})},
                    {{"axis", int64_t{0}}})};
}

Values expand_attention(Builder& graph, const Request& node) {
  const ValueId projected = add_if_given(graph, graph.add("MatMul", {node.in(0), node.in(1)}), node.in(2));
  return attend_to_self(graph, node, projected, node.in(3), node.in(4), node.in(5));
}

Values expand_quantized_attention(Builder& graph, const Request& node) {
  const ValueId product =
      quantized_product(graph, {node.in(0), node.in(3), node.in(6)}, {node.in(1), node.in(4), node.in(7)});
  return attend_to_self(graph, node, graph.add("Add", {product, node.in(2)}), node.in(5), node.in(8),
                        kNoValue);
}

Values expand_multi_head_attention(Builder& graph, const Request& node) {
  refuse_inputs_from(node, 8);
  if (!node.has(1) || !node.has(2)) unsupported("packed keys and values are not implemented");
  Operands in{node.in(0), node.in(1), node.in(2), node.in(4), node.in(5), node.in(6), node.in(7)};
  const bool cached = static_rank(graph, in.key) == 4;
  if (cached && (node.has(6) || node.attributes.flag("unidirectional"))) {
    unsupported("keys with split heads are implemented for cross-attention only");
  }
  if (node.has(3)) {
    const ValueId width = size_along(graph, in.query, -1);
    const ValueId rest =
        graph.add("Sub", {size_along(graph, node.in(3), 0), graph.add("Add", {width, width})});
    const Values biases = split_last_axis(graph, node.in(3), {width, width, rest});
    in.query = graph.add("Add", {in.query, biases[0]});
    // Keys and values from a cache have had theirs.
    if (!cached) {
      in.key = graph.add("Add", {in.key, biases[1]});
      in.value = graph.add("Add", {in.value, biases[2]});
    }
  }
  return attend(graph, node, in, node.wants(1) || node.wants(2));
}

Values expand_rotary_embedding(Builder& graph, const Request& node) {
  refuse_flags(node, {"is_packed_batching"});
  if (node.attributes.get<float>("scale", 1) != 1) unsupported("scale is not implemented");
  const ValueId input = node.in(0);
  const int64_t turned = (Dim(static_size(graph, node.in(2), 1)) * 2).size;
  const auto stated = node.attributes.get<int64_t>("rotary_embedding_dim", 0);
  if (stated != 0 && stated != turned)
    unsupported("its tables turn {} channels, but it is to turn {}", turned, stated);
  Attributes attributes{{"interleaved", node.attributes.get<int64_t>("interleaved", 0)},
                        {"rotary_embedding_dim", stated}};
  if (static_rank(graph, input) == 3) {
    attributes.set("num_heads", stated != 0 ? node.attributes.get<int64_t>("num_heads")
                                            : floor_div(static_size(graph, input, 2), turned).size);
  }
  ValueId positions = graph.cast(node.in(1), DType::kInt64);
  if (static_rank(graph, positions) < 2) {
    // It is the first position of every sequence.
    const ValueId length = size_along(graph, input, -2);
    const ValueId row = graph.add("Add", {as_scalar(graph, positions), count_up_to(graph, length)});
    positions = graph.add(
        "Expand", {row, graph.add("Concat", {size_along(graph, input, 0), length}, {{"axis", int64_t{0}}})});
  }
  return {graph.add("RotaryEmbedding", {input, node.in(2), node.in(3), positions}, attributes)};
}

// Its cache may be a buffer with room to spare, which each sequence of the batch has filled to its own
// length.
class GroupQueryAttention {
 public:
  static Values expand(Builder& graph, const Request& node) {
    refuse_flags(node, {"smooth_softmax", "qk_output", "sliding_window_cache", "kv_cache_bit_width"});
    if (!node.attributes.flag("causal", true)) unsupported("only causal attention is implemented");
    if (node.has(kPositionIds)) unsupported("position_ids are not implemented");
    if (!node.attributes.flag("local_window_size", true)) unsupported("a window of 0 is not implemented");
    refuse_inputs_from(node, kBias + 1);
    return GroupQueryAttention(graph, node).outputs();
  }

 private:
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastPositions,
    kLongest,
    kCos,
    kSin,
    kPositionIds,
    kBias
  };

  GroupQueryAttention(Builder& graph, const Request& node) : graph_(&graph), node_(&node) {
    const auto vector_of = [&](Input input) {
      return graph.cast(graph.add("Reshape", {node.in(input), graph.ints({-1})}), DType::kInt64);
    };
    const ValueId length = size_along(graph, node.in(kQuery), 1);
    const ValueId longest = vector_of(kLongest);
    capacity_ =
        node.has(kPastKey) ? graph.add("Max", {longest, size_along(graph, node.in(kPastKey), 2)}) : longest;
    // A first prompt starts at 0 even where padding makes its sequence shorter than the query.
    const ValueId earlier =
        graph.add("Sub", {graph.add("Add", {vector_of(kLastPositions), graph.ints({1})}), length});
    starts_ = graph.add("Where", {graph.add("Equal", {longest, length}), graph.ints({0}), earlier});
    positions_ = graph.add("Add", {unsqueezed(graph, starts_, {1}), count_up_to(graph, length)});
    slots_ = count_up_to(graph, capacity_);
  }

  Values outputs() const {
    const auto [query, key, value] = heads();
    const ValueId keys = appended(kPastKey, rotated(key));
    const ValueId values = appended(kPastValue, value);
    Attributes attributes = scaling_of(*node_);
    attributes.set("softcap", node_->attributes.get<float>("softcap", 0));
    return {
        merge_heads(*graph_, graph_->add("Attention", {rotated(query), keys, values, mask()}, attributes)),
        keys, values};
  }

  std::array<ValueId, 3> heads() const {
    const auto query_heads = node_->attributes.get<int64_t>("num_heads");
    const auto key_heads = node_->attributes.get<int64_t>("kv_num_heads");
    const auto split = [&](Input input, int64_t count) {
      return split_heads(*graph_, node_->in(input), count);
    };
    if (node_->has(kKey))
      return {split(kQuery, query_heads), split(kKey, key_heads), split(kValue, key_heads)};
    const Values parts = graph_->add_all("Split",
                                         {split(kQuery, (Dim(key_heads) * 2 + query_heads).size),
                                          graph_->ints({query_heads, key_heads, key_heads})},
                                         3, {{"axis", int64_t{1}}});
    return {parts[0], parts[1], parts[2]};
  }

  ValueId rotated(ValueId heads) const {
    if (!node_->attributes.flag("do_rotary")) return heads;
    if (!node_->has(kCos)) fail("do_rotary needs its tables of cosines and sines");
    return graph_->add("RotaryEmbedding", {heads, node_->in(kCos), node_->in(kSin), positions_},
                       {{"interleaved", node_->attributes.get<int64_t>("rotary_interleaved", 0)},
                        {"rotary_embedding_dim", (Dim(static_size(*graph_, node_->in(kCos), 1)) * 2).size}});
  }

  // With zeros along `axis`, up to the cache's capacity.
  ValueId padded(ValueId value, int64_t axis) const {
    const ValueId room = graph_->add("Sub", {capacity_, size_along(*graph_, value, axis)});
    return graph_->add(
        "Pad", {value, graph_->add("Concat", {graph_->ints({0}), room}, {{"axis", int64_t{0}}}), kNoValue,
                graph_->ints({axis})});
  }

  ValueId appended(Input past, ValueId fresh) const {
    if (!node_->has(past)) return padded(fresh, 2);
    // The spare room may hold anything, and a NaN there would get through the mask.
    const ValueId filled =
        graph_->add("Less", {unsqueezed(*graph_, slots_, {1}), unsqueezed(*graph_, starts_, {1, 2, 3})});
    const ValueId cache =
        graph_->add("Where", {filled, padded(node_->in(past), 2), graph_->scalar(0, graph_->dtype(fresh))});
    return graph_->add("TensorScatter", {cache, fresh, starts_});
  }

  ValueId mask() const {
    const ValueId ages = graph_->add("Sub", {unsqueezed(*graph_, positions_, {1, 3}), slots_});
    ValueId seen = graph_->add("GreaterOrEqual", {ages, graph_->ints({0})});
    if (const auto window = node_->attributes.get<int64_t>("local_window_size", -1); window >= 0) {
      seen = graph_->add("And", {seen, graph_->add("Less", {ages, graph_->ints({window})})});
    }
    if (!node_->has(kBias)) return seen;
    return graph_->add("Where", {seen, padded(node_->in(kBias), 3),
                                 graph_->scalar(-kInfinity, graph_->dtype(node_->in(kBias)))});
  }

  Builder* graph_;
  const Request* node_;
  ValueId capacity_;   // [1]: the length of the new cache
  ValueId slots_;      // [capacity]: 0, 1, ...
  ValueId starts_;     // [batch]: where each sequence's new tokens go
  ValueId positions_;  // [batch, length]: of each new token
};

}  // namespace

std::vector<OpDef> microsoft_attention_ops() {
  // New releases add inputs and outputs, which are then refused by number.
  constexpr size_t kRoom = 32;
  return {
      microsoft_op("Attention", expand_attention, 2, 7, 2),
      microsoft_op("QAttention", expand_quantized_attention, 5, 9, 2),
      microsoft_op("MultiHeadAttention", expand_multi_head_attention, 1, kRoom, kRoom),
      microsoft_op("GroupQueryAttention", GroupQueryAttention::expand, 1, kRoom, kRoom),
      microsoft_op("RotaryEmbedding", expand_rotary_embedding, 4, 4),
  };
}

}  // namespace kilter::engine
