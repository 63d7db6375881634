#include "engine/ops/elementwise.h"

#include <cstring>
#include <numeric>

namespace kilter::engine {
namespace {

// The output's axes, innermost first, with neighbours merged wherever every input allows it.
struct MergedAxes {
  MergedAxes(std::span<const Tensor* const> inputs, const Shape& shape) {
    std::array<Strides, kMaxOperands> given{};
    for (size_t k = 0; k < inputs.size(); ++k) given[k] = broadcast_strides(inputs[k]->shape(), shape.size());
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (shape[axis] == 1) continue;
      bool merges = rank > 0;
      for (size_t k = 0; merges && k < kMaxOperands; ++k) {
        merges = given[k][axis] == strides[rank - 1][k] * sizes[rank - 1];
      }
      if (merges) {
        sizes[rank - 1] *= shape[axis];
        continue;
      }
      for (size_t k = 0; k < kMaxOperands; ++k) strides[rank][k] = given[k][axis];
      sizes[rank++] = shape[axis];
    }
  }

  size_t rank = 0;
  std::array<int64_t, kMaxRank> sizes{1};
  std::array<std::array<int64_t, kMaxOperands>, kMaxRank> strides{};
};

// Copies of one element, so that a flat loop can read an input that is constant along a line.
class Repeated {
 public:
  static constexpr int64_t kCapacity = 256;

  const void* of(const std::byte* element, int64_t bytes, int64_t count) {
    if (std::exchange(element_, element) == element) return copies_.data();
    switch (bytes) {
      case 1: fill<1>(count); break;
      case 2: fill<2>(count); break;
      case 4: fill<4>(count); break;
      default: fill<8>(count);
    }
    return copies_.data();
  }

 private:
  template <size_t kBytes>
  void fill(int64_t count) {
    std::conditional_t<kBytes == 8, uint64_t, uint32_t> value = 0;
    std::memcpy(&value, element_, kBytes);
    for (int64_t i = 0; i < count; ++i) std::memcpy(copies_.data() + i * kBytes, &value, kBytes);
  }

  const std::byte* element_ = nullptr;
  alignas(64) std::array<std::byte, kCapacity * 8> copies_;
};

}  // namespace

void run_broadcast(FlatLoop loop, std::span<const Tensor* const> inputs, Tensor& out,
                   Coefficients coefficients) {
  Operands operands{};
  if (std::ranges::all_of(inputs, [&](const Tensor* input) { return input->size() == out.size(); })) {
    for (size_t k = 0; k < inputs.size(); ++k) operands[k] = inputs[k]->data();
    loop(operands, out.data(), out.size(), coefficients);
    return;
  }
  const MergedAxes axes(inputs, out.shape());
  const int64_t line = axes.sizes[0];
  const int64_t chunk = std::min(line, Repeated::kCapacity);
  const int64_t out_bytes = bits_of(out.dtype()) / 8;
  std::array<int64_t, kMaxOperands> bytes{};
  for (size_t k = 0; k < inputs.size(); ++k) bytes[k] = bits_of(inputs[k]->dtype()) / 8;

  std::array<Repeated, kMaxOperands> repeated;
  std::array<int64_t, kMaxOperands> offsets{};
  Strides position{};
  for (int64_t first = 0; first < out.size(); first += line) {
    for (int64_t done = 0; done < line; done += chunk) {
      for (size_t k = 0; k < inputs.size(); ++k) {
        const std::byte* start = inputs[k]->data() + offsets[k] * bytes[k];
        operands[k] =
            axes.strides[0][k] == 0 ? repeated[k].of(start, bytes[k], chunk) : start + done * bytes[k];
      }
      loop(operands, out.data() + (first + done) * out_bytes, std::min(chunk, line - done), coefficients);
    }
    for (size_t axis = 1; axis < axes.rank; ++axis) {
      const bool wraps = ++position[axis] == axes.sizes[axis];
      const int64_t step = wraps ? 1 - axes.sizes[axis] : 1;
      for (size_t k = 0; k < kMaxOperands; ++k) offsets[k] += axes.strides[axis][k] * step;
      if (!wraps) break;
      position[axis] = 0;
    }
  }
}

std::optional<Dims> broadcast_elements(const Inference& node, size_t input) {
  const std::optional<Dims>& dims = node.outputs[0].dims;
  if (!dims || dims->size() > 1) return std::nullopt;
  const Dim length = product(*dims);
  if (!length.known() || length.size > ValueType::kMaxElements) return std::nullopt;
  std::optional<Dims> elements = node.in(input).elements();
  if (elements && elements->size() == 1) return Dims(length.size, elements->front());
  return elements;
}

Dim as_int32(const Dim& dim) {
  if (dim.known()) return static_cast<int32_t>(dim.size);
  return is_plain_size(dim) ? dim : Dim();
}

const TypedLoop& Elementwise::loop_for(DType first, DType last) const {
  bool takes_first = false;
  for (const TypedLoop& loop : loops_) {
    if (loop.first == first && loop.last == last) return loop;
    takes_first = takes_first || loop.first == first;
  }
  if (takes_first) fail("its inputs mix the types {} and {}", name_of(first), name_of(last));
  unsupported("it does not take the type {}", name_of(first));
}

void Elementwise::infer(Inference& node) const {
  if (node.inputs.size() > 2) common_dtype(node);
  if (!node.yields(loop_for(node.in(0).dtype, node.inputs.back()->dtype).result)) return;
  node.outputs[0].dims = broadcast(node);
  if (on_dims_ != nullptr && node.inputs.size() <= 2) infer_elements(node);
}

void Elementwise::infer_elements(Inference& node) const {
  const auto is_symbolic = [](const ValueType* input) { return input->symbolic.has_value(); };
  if (std::ranges::none_of(node.inputs, is_symbolic)) return;
  std::optional<Dims> elements = broadcast_elements(node, 0);
  const std::optional<Dims> others = broadcast_elements(node, node.inputs.size() - 1);
  if (!elements || !others) return;
  for (size_t i = 0; i < elements->size(); ++i) {
    Dim& element = (*elements)[i];
    try {
      element = on_dims_(element, (*others)[i]);
    } catch (const Error&) {
      element = Dim();  // running it will wrap, or report the error
    }
    if (node.outputs[0].dtype == DType::kInt32) element = as_int32(element);
  }
  node.elements = std::move(elements);
}

void Elementwise::run(const Call& call) const {
  const size_t count = call.inputs.size();
  const FlatLoop loop = loop_for(call.in(0).dtype(), call.in(count - 1).dtype()).run;
  std::array<const Tensor*, 2> pair{&call.in(0), &call.in(count > 1 ? 1 : 0)};
  run_broadcast(loop, pair, call.out(0), coefficients_);
  for (size_t i = 2; i < count; ++i) {
    pair = {&call.out(0), &call.in(i)};
    run_broadcast(loop, pair, call.out(0), coefficients_);
  }
}

std::shared_ptr<const Op> make_elementwise(std::span<const TypedLoop> loops, Coefficients coefficients,
                                           Elementwise::OnDims on_dims) {
  return std::make_shared<Elementwise>(loops, coefficients, on_dims);
}

OpDef elementwise_row(std::string_view name, int since, size_t inputs, MakeOp make) {
  return {.name = name,
          .make = make,
          .since = since,
          .min_inputs = inputs == OpDef::kAny ? 1 : inputs,
          .max_inputs = inputs,
          .widen = Widen::kSmall};
}

ValueId aligned_at(Builder& graph, ValueId first, ValueId second, int64_t axis) {
  const std::optional<Dims> whole = graph.type(first).dims;
  const std::optional<Dims> part = graph.type(second).dims;
  if (part && std::ranges::all_of(*part, [](const Dim& dim) { return dim.size == 1; })) return second;
  if (!whole || !part) unsupported("broadcasting along an axis needs inputs of known rank");
  const size_t end = resolve_axis(axis, whole->size()) + part->size();
  if (end > whole->size()) {
    fail("the shape {} does not fit in {} from axis {}", to_string(*part), to_string(*whole), axis);
  }
  if (end == whole->size()) return second;
  std::vector<int64_t> new_axes(whole->size() - end);
  std::iota(new_axes.begin(), new_axes.end(), std::ssize(*part));
  return graph.add("Unsqueeze", {second, graph.ints(new_axes)});
}

std::vector<ValueId> expand_old_broadcast(std::string_view name, Builder& graph, const Request& node) {
  ValueId second = node.in(1);
  if (node.attributes.flag("broadcast") && node.attributes.has("axis")) {
    second = aligned_at(graph, node.in(0), second, node.attributes.get<int64_t>("axis"));
  }
  return {graph.add(name, {node.in(0), second})};
}

}  // namespace kilter::engine
