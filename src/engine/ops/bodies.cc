#include "engine/ops/bodies.h"

#include "base/elements.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/ir/value_copy.h"

namespace kilter::engine {

ValueType either(const ValueType& a, const ValueType& b) {
  if (a.dtype == DType::kUndefined || b.dtype == DType::kUndefined) return {};
  if (a.kind != b.kind || a.dtype != b.dtype) {
    fail("one value cannot be both {} and {}", type_of(a.bare().port()), type_of(b.bare().port()));
  }
  ValueType type{.kind = a.kind,
                 .dtype = a.dtype,
                 .key_dtype = a.port().key_dtype,
                 .optional = a.optional || b.optional};
  if (a.kind != ValueKind::kTensor || !a.dims || !b.dims || a.dims->size() != b.dims->size()) return type;
  type.dims = a.dims;
  for (size_t i = 0; i < a.dims->size(); ++i) {
    if (!same((*a.dims)[i], (*b.dims)[i])) (*type.dims)[i] = Dim();
  }
  return type;
}

void require_tensor(const ValueType& type, std::string_view what) {
  if (!type.is_tensor()) fail("{} must be a tensor, but is {}", what, type_of(type.port()));
}

void require_output_count(const Inference& node, const BodyTypes& body, size_t extra) {
  const auto count = std::ssize(body.outputs());
  if (std::cmp_equal(count, node.outputs.size() + extra)) return;
  fail("its body gives {}, but must give {}", count_of(count, "output"), node.outputs.size() + extra);
}

Iterations::Iterations(const BodyTypes& body, std::vector<ValueType> inputs, size_t first_input,
                       size_t first_output, size_t count) {
  const std::span<ValueType> state = std::span(inputs).subspan(first_input, count);
  for (ValueType& type : state) type = either(type, type);
  // Forgets what a run changes, and tells whether there was anything.
  const auto widen = [&] {
    bool changed = false;
    for (size_t i = 0; i < count; ++i) {
      ValueType wider = either(state[i], every[first_output + i]);
      changed = changed || wider.dims != state[i].dims || wider.optional != state[i].optional;
      state[i] = std::move(wider);
    }
    return changed;
  };
  constexpr int kMaxRounds = 3;
  first = every = body.outputs_for(inputs);
  for (int round = 1; widen(); ++round)
    every = round < kMaxRounds ? body.outputs_for(inputs) : body.outputs();
  carried.assign(state.begin(), state.end());
  // A loop may be given an optional and give back the plain value.
  for (size_t i = 0; i < count; ++i) carried[i].optional = every[first_output + i].optional;
}

void Carried::hand_over(const Value& output, Value& input) {
  if (output.kind != ValueKind::kTensor) {
    // The items of a sequence are never in a body's arena.
    if (output.kind == ValueKind::kSequence) {
      copy_value(output, input);
    } else {
      input = output.kept();
    }
    return;
  }
  const Tensor& tensor = output.tensor;
  if (input.kind == ValueKind::kTensor && input.tensor.data() == tensor.data() &&
      input.tensor.shape() == tensor.shape()) {
    return;
  }
  Tensor& buffer = buffers_[turn_ ^= 1];
  if (buffer.dtype() != tensor.dtype() || buffer.shape() != tensor.shape()) {
    require_room(footprint(tensor), "a carried value");
    buffer = Tensor(tensor.dtype(), tensor.shape());
  }
  copy_elements(tensor, 0, buffer, 0, tensor.size());
  input.kind = ValueKind::kTensor;
  input.tensor.borrow(buffer);
}

Value borrowed(const Value& value) {
  Value view = value;
  view.tensor.borrow(value.tensor);
  return view;
}

void require_same_shape(const Tensor& output, const Shape& first) {
  if (output.shape() == first) return;
  fail("a scan output has the shape {} in one iteration and {} in another", to_string(first),
       to_string(output.shape()));
}

size_t footprint(const Tensor& tensor) {
  size_t bytes = sizeof(Tensor) + 2 * kCacheLine + tensor.byte_size();
  if (tensor.dtype() != DType::kString) return bytes;
  for (const std::string& text : tensor.values<std::string>()) bytes += text.size();
  return bytes;
}

void require_room(size_t bytes, std::string_view what) {
  constexpr size_t kCopies = 4;
  if (bytes > kMaxTensorBytes) fail("{} would be over the limit of {} GiB", what, kMaxTensorBytes >> 30);
  with_context([&] { return fmt::format("{} cannot grow to {} MiB", what, bytes >> 20); },
               [&] { require_memory(kCopies * bytes); });
}

}  // namespace kilter::engine
