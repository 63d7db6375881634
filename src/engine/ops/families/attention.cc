#include <cmath>

#include "engine/ops/activations.h"
#include "engine/ops/builder.h"
#include "engine/ops/heads.h"
#include "engine/ops/input_shapes.h"
#include "engine/ops/matrix_product.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

enum Input : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };
enum Output : uint8_t { kResult, kPresentKey, kPresentValue, kScores, kOutputCount };

// After which step kScores is taken.
enum class Stage : uint8_t { kProduct, kCapped, kMasked, kSoftmax };

template <class T>
constexpr T kHidden = -std::numeric_limits<T>::infinity();

struct Row {
  int64_t sample;
  int64_t head;
  int64_t token;
};

// Keys or values: those of the past, if any, and then the new ones.
class History {
 public:
  History(const Tensor* past, const Tensor& fresh, int64_t packed_heads)
      : parts_{past, &fresh}, packed_heads_(packed_heads) {}

  // Calls visit(first token, [tokens, size] matrix) for each part of one head that has elements.
  template <class T, class Visitor>
  void for_each_part(int64_t sample, int64_t head, const Visitor& visit) const {
    int64_t first = 0;
    for (const Tensor* part : parts_) {
      if (part == nullptr || part->size() == 0) continue;
      const HeadLayout layout(part->shape(), packed_heads_);
      visit(first, MatrixView<T>{part->data<T>() + layout.offset(sample, head, 0), layout.length, layout.size,
                                 layout.token_step, 1});
      first += layout.length;
    }
  }

  template <class T>
  void join(Tensor& present) const {
    const int64_t heads = present.shape()[1];
    T* out = present.data<T>();
    for (int64_t i = 0; present.size() > 0 && i < present.shape()[0] * heads; ++i) {
      for_each_part<T>(i / heads, i % heads, [&](int64_t /*first*/, const MatrixView<T>& part) {
        for (int64_t token = 0; token < part.rows; ++token)
          out = std::copy_n(part.data + token * part.row_step, part.columns, out);
      });
    }
  }

 private:
  std::array<const Tensor*, 2> parts_;
  int64_t packed_heads_;
};

// With every input of one type, but for a mask of bools and the key counts.
class Attention final : public Op {
 public:
  Attention(const Attributes& attributes, int opset)
      : query_heads_(attributes.get<int64_t>("q_num_heads", 0)),
        key_heads_(attributes.get<int64_t>("kv_num_heads", 0)),
        softcap_(attributes.get<float>("softcap", 0)),
        causal_(attributes.flag("is_causal")),
        pads_mask_(opset >= 24) {
    if (const auto* scale = attributes.find<float>("scale")) scale_ = *scale;
    const auto mode = attributes.get<int64_t>("qk_matmul_output_mode", 0);
    if (mode < 0 || mode > 3) fail("qk_matmul_output_mode must be from 0 to 3, but is {}", mode);
    shown_ = static_cast<Stage>(mode);
  }

  void infer(Inference& node) const override {
    if (node.has(kPastKey) != node.has(kPastValue)) fail("it needs both past_key and past_value, or neither");
    if (node.has(kKeyCounts)) TypeSet<int64_t>::require(node.in(kKeyCounts).dtype);
    for (ValueType& output : node.outputs) output.dtype = node.in(kQuery).dtype;
    if (!node.yields(Floats::require(node.in(kQuery).dtype))) return;
    HeadDims query(node.dims(kQuery), query_heads_, "q_num_heads");
    HeadDims key(node.dims(kKey), key_heads_, "kv_num_heads");
    HeadDims value(node.dims(kValue), key_heads_, "kv_num_heads");
    query.batch = key.batch = value.batch = unify(query.batch, unify(key.batch, value.batch));
    key.heads = value.heads = unify(key.heads, value.heads);
    key.length = value.length = unify(key.length, value.length);
    key.size = unify(key.size, query.size);
    if (key.heads.known() && query.heads.known() &&
        (key.heads.size == 0 || query.heads.size % key.heads.size != 0)) {
      fail("{} query heads cannot share {} key heads", query.heads.size, key.heads.size);
    }
    if (node.has(kPastKey)) {
      require_dims(node, kPastKey, {key.batch, key.heads, Dim(), key.size});
      const Dim& past = node.dims(kPastKey)[2];
      require_dims(node, kPastValue, {value.batch, value.heads, past, value.size});
      key.length = value.length = past + key.length;
    }
    require_dims(node, kKeyCounts, {query.batch});
    const Dims scores{query.batch, query.heads, query.length, key.length};
    if (node.has(kMask)) check_mask(node, scores);
    query.size = value.size;
    node.outputs[kResult].dims = node.dims(kQuery).size() == 3 ? query.packed() : query.unpacked();
    node.outputs[kPresentKey].dims = key.unpacked();
    node.outputs[kPresentValue].dims = value.unpacked();
    node.outputs[kScores].dims = scores;
  }

  double flops(const Inference& node) const override {
    const auto length = [&](Input input) { return node.has(input) ? node.dims(input).end()[-2].size : 0; };
    const double per_key = count_elements(node.dims(kQuery)) + count_elements(*node.outputs[kResult].dims);
    return 2 * per_key * static_cast<double>(length(kPastKey) + length(kKey));
  }

  size_t scratch_bytes(const Call& call) const override {
    return attends(call) ? key_count(call) * sizeof(double) : 0;
  }

  void run(const Call& call) const override {
    Floats::visit(call.in(kQuery).dtype(), [&]<class T>(std::type_identity<T>) {
      if (call.wants(kPresentKey)) keys(call).join<T>(call.out(kPresentKey));
      if (call.wants(kPresentValue)) values(call).join<T>(call.out(kPresentValue));
      if (!attends(call)) return;
      const HeadLayout query(call.in(kQuery).shape(), query_heads_);
      for (int64_t i = 0; i < query.batch * query.heads * query.length; ++i) {
        const int64_t matrix = i / query.length;
        attend<T>(call, query, {matrix / query.heads, matrix % query.heads, i % query.length}, i);
      }
    });
  }

 private:
  static bool attends(const Call& call) {
    return call.out(kResult).size() > 0 || (call.wants(kScores) && call.out(kScores).size() > 0);
  }

  static int64_t past_count(const Call& call) {
    return call.has(kPastKey) ? call.in(kPastKey).shape()[2] : 0;
  }
  static int64_t key_count(const Call& call) { return past_count(call) + call.in(kKey).shape().end()[-2]; }

  History keys(const Call& call) const { return {call.contents(kPastKey), call.in(kKey), key_heads_}; }
  History values(const Call& call) const { return {call.contents(kPastValue), call.in(kValue), key_heads_}; }

  void check_mask(const Inference& node, Dims scores) const {
    const Dims& mask = node.dims(kMask);
    if (pads_mask_ && !mask.empty() && (!mask.back().known() || mask.back().size < scores.back().size))
      scores.back() = mask.back();
    require_broadcasts_to(node, kMask, scores);
  }

  // One query against all keys. `index` counts the rows of kScores.
  template <class T>
  void attend(const Call& call, const HeadLayout& query, Row row, int64_t index) const {
    const std::span<T> scores(reinterpret_cast<T*>(call.scratch), key_count(call));
    const auto show = [&](Stage stage) {
      if (stage == shown_ && call.wants(kScores))
        std::ranges::copy(scores, call.out(kScores).data<T>() + index * scores.size());
    };
    const int64_t key_head = row.head / (query.heads / HeadLayout(call.in(kKey).shape(), key_heads_).heads);
    const double scale = scale_.value_or(1 / std::sqrt(static_cast<double>(query.size)));
    std::ranges::fill(scores, 0);
    keys(call).for_each_part<T>(row.sample, key_head, [&](int64_t first, const MatrixView<T>& part) {
      const T* in = call.in(kQuery).data<T>() + query.offset(row.sample, row.head, row.token);
      multiply(MatrixView<T>::dense(in, 1, query.size), part.transposed(),
               [&](int64_t /*row*/, int64_t key, double sum) {
                 scores[first + key] = static_cast<T>(sum * scale);
               });
    });
    show(Stage::kProduct);
    if (softcap_ != 0) {
      for (T& score : scores) score = static_cast<T>(softcap_ * std::tanh(score / softcap_));
    }
    show(Stage::kCapped);
    apply_masks(call, row, scores);
    show(Stage::kMasked);
    // A query that sees no key, such as padding, gives zeros. Softmax would give NaN.
    if (std::ranges::count(scores, kHidden<T>) == std::ssize(scores)) {
      std::ranges::fill(scores, 0);
    } else {
      softmax(scores.data(), scores.data(), std::ssize(scores), 1);
    }
    show(Stage::kSoftmax);

    const HeadLayout result(call.out(kResult).shape(), query_heads_);
    T* out = call.out(kResult).data<T>() + result.offset(row.sample, row.head, row.token);
    std::fill_n(out, result.size, 0);
    values(call).for_each_part<T>(row.sample, key_head, [&](int64_t first, const MatrixView<T>& part) {
      multiply(MatrixView<T>::dense(scores.data() + first, 1, part.rows), part,
               [&](int64_t /*row*/, int64_t i, double sum) { out[i] = static_cast<T>(out[i] + sum); });
    });
  }

  template <class T>
  void apply_masks(const Call& call, Row row, std::span<T> scores) const {
    int64_t visible = std::ssize(scores);
    if (call.has(kKeyCounts)) {
      const int64_t count = call.in(kKeyCounts).data<int64_t>()[row.sample];
      if (count < 0 || count > visible)
        fail("nonpad_kv_seqlen must be from 0 to {}, but holds {}", visible, count);
      visible = count;
    }
    if (causal_) visible = std::min(visible, past_count(call) + row.token + 1);
    if (const Tensor* mask = call.contents(kMask)) {
      if (pads_mask_ && mask->rank() > 0) visible = std::min(visible, mask->shape().back());
      const Strides steps = broadcast_strides(mask->shape(), 4);
      const int64_t first = row.sample * steps[0] + row.head * steps[1] + row.token * steps[2];
      for (int64_t key = 0; key < visible; ++key) {
        const int64_t at = first + key * steps[3];
        if (mask->dtype() != DType::kBool) {
          scores[key] += mask->data<T>()[at];
        } else if (mask->data<uint8_t>()[at] == 0) {
          scores[key] = kHidden<T>;
        }
      }
    }
    std::ranges::fill(scores.subspan(visible), kHidden<T>);
  }

  int64_t query_heads_;
  int64_t key_heads_;
  std::optional<double> scale_;
  double softcap_;
  bool causal_;
  bool pads_mask_;  // whether a short mask hides the keys beyond it
  Stage shown_ = Stage::kProduct;
};

// The values, the mask and the softmax may each have a type of their own. All get float32, or float64 if one
// asks.
std::vector<ValueId> expand_attention(Builder& graph, const Request& node) {
  const DType query_type = graph.dtype(node.in(kQuery));
  const DType value_type = graph.dtype(node.in(kValue));
  const DType softmax_type = dtype_from_onnx(node.attributes.get<int64_t>("softmax_precision", 1));
  DType common = DType::kFloat32;
  for (const DType dtype : {query_type, value_type, softmax_type}) {
    if (!is_floating(dtype)) unsupported("it does not take the type {}", name_of(dtype));
    if (dtype == DType::kFloat64) common = dtype;
  }
  Request uniform = node;
  for (const Input input : {kQuery, kKey, kValue, kMask, kPastKey, kPastValue}) {
    if (!node.has(input) || (input == kMask && graph.dtype(node.in(input)) == DType::kBool)) continue;
    uniform.inputs[input] = graph.cast(node.in(input), common);
  }
  const OpDef plain{
      .name = "Attention", .make = make_op<Attention>, .max_inputs = kKeyCounts + 1, .outputs = kOutputCount};
  std::vector<ValueId> outputs = graph.apply(plain, std::move(uniform));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (node.wants(i)) outputs[i] = graph.cast(outputs[i], i == kPresentValue ? value_type : query_type);
  }
  return outputs;
}

OpDef attention_row(int since, Input last) {
  return {.name = "Attention",
          .since = since,
          .min_inputs = 3,
          .max_inputs = last + size_t{1},
          .outputs = kOutputCount,
          .expand = expand_attention};
}

}  // namespace

std::vector<OpDef> attention_ops() { return {attention_row(23, kPastValue), attention_row(24, kKeyCounts)}; }

}  // namespace kilter::engine
