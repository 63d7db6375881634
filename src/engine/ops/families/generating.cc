#include <cmath>

#include "engine/ops/builder.h"
#include "engine/ops/dim_algebra.h"
#include "engine/ops/index_lists.h"
#include "engine/ops/strided_copy.h"

namespace kilter::engine {
namespace {

class ConstantOfShape final : public Op {
 public:
  explicit ConstantOfShape(const Attributes& attributes)
      : value_(attributes.get<Tensor>("value", Tensor(DType::kFloat32, {}))) {
    if (value_.size() != 1)
      fail("its value must be one element, but has the shape {}", to_string(value_.shape()));
  }

  void infer(Inference& node) const override {
    node.outputs[0].dtype = value_.dtype();
    node.outputs[0].dims = listed(node, 0, ValueType::kMaxElements);
  }

  void run(const Call& call) const override { fill_with(value_, 0, call.out(0)); }

 private:
  Tensor value_;
};

class Range final : public Op {
 public:
  void infer(Inference& node) const override {
    node.outputs[0].dtype = Numbers::require(common_dtype(node));
    for (const ValueType* input : node.inputs) {
      if (all_known(input->dims) && product(*input->dims).size != 1) {
        fail("its inputs must be scalars, but one has the shape {}", to_string(*input->dims));
      }
    }
    Dim count = symbolic_count(node);
    if (node.contents(0) != nullptr && node.contents(1) != nullptr && node.contents(2) != nullptr) {
      Numbers::visit(node.in(0).dtype, [&]<class T>(std::type_identity<T>) {
        count = count_of(*node.contents(0)->data<T>(), *node.contents(1)->data<T>(),
                         *node.contents(2)->data<T>());
      });
    }
    node.outputs[0].dims = Dims{count};
  }

  void run(const Call& call) const override {
    Tensor& out = call.out(0);
    Numbers::visit(out.dtype(), [&]<class T>(std::type_identity<T>) {
      // Every element is in range, but a multiple of the step need not be.
      using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
      const auto start = static_cast<Wide>(*call.in(0).data<T>());
      const auto delta = static_cast<Wide>(*call.in(2).data<T>());
      *out.data<T>() = *call.in(0).data<T>();
      for (int64_t i = 1; i < out.size(); ++i)
        out.data<T>()[i] = static_cast<T>(start + static_cast<Wide>(i) * delta);
    });
  }

 private:
  static Dim symbolic_count(const Inference& node) {
    const auto scalar = [&](size_t index) { return node.in(index).elements().value_or(Dims(1)).front(); };
    if (scalar(2).size != 1 || (scalar(0).known() && scalar(1).known())) return {};
    const Dim distance = cancelled_difference(scalar(1), scalar(0));
    return never_negative(distance) ? distance : Dim();
  }

  template <class T>
  static int64_t count_of(T start, T limit, T delta) {
    if (delta == 0) fail("its step is 0");
    if (delta > 0 ? limit <= start : limit >= start) return 0;
    double count = 0;
    if constexpr (std::is_integral_v<T>) {
      const auto gap = [](T a, T b) {
        return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
      };
      const uint64_t steps = (gap(start, limit) - 1) / gap(delta, 0);
      count = static_cast<double>(steps) + 1;
    } else {
      count = std::ceil(static_cast<double>(limit - start) / delta);
    }
    if (std::isnan(count) || count > 0x1p40)
      fail("cannot count from {} to {} in steps of {}", start, limit, delta);
    return static_cast<int64_t>(count);
  }
};

class EyeLike final : public Op {
 public:
  explicit EyeLike(const Attributes& attributes) : diagonal_(attributes.get<int64_t>("k", 0)) {
    if (attributes.has("dtype")) dtype_ = dtype_from_onnx(attributes.get<int64_t>("dtype"));
  }

  void infer(Inference& node) const override {
    require_rank(node, 0, 2);
    const DType dtype = dtype_.value_or(node.in(0).dtype);
    if (dtype == DType::kString || dtype == DType::kUndefined)
      fail("it cannot make a matrix of {}", name_of(dtype));
    node.outputs[0].dtype = dtype;
    node.outputs[0].dims = node.in(0).dims.value_or(Dims(2));
  }

  void run(const Call& call) const override {
    Tensor& out = call.out(0);
    const int64_t columns = out.shape()[1];
    const int64_t diagonal = std::clamp(diagonal_, -out.shape()[0], columns);
    const int64_t row = std::max<int64_t>(-diagonal, 0);
    const int64_t column = std::max<int64_t>(diagonal, 0);
    fill_with_zeros(out);
    StridedCopy()
        .axis(std::min(out.shape()[0] - row, columns - column), 0, columns + 1)
        .run(cast_to(Tensor::of<float>({}, {1}), out.dtype()), 0, out, row * columns + column);
  }

 private:
  int64_t diagonal_;
  std::optional<DType> dtype_;
};

// Its indices and depth are int64 by now.
class OneHot final : public Op {
 public:
  OneHot(const Attributes& attributes, int opset)
      : axis_(attributes.get<int64_t>("axis", -1)), counts_from_end_(opset >= 11) {}

  void infer(Inference& node) const override {
    node.outputs[0].dtype = node.in(2).dtype;
    Indices::require(node.in(0).dtype);
    const std::optional<Dims> depth = listed(node, 1, 1);
    if (depth && (depth->empty() || (depth->front().known() && depth->front().size < 0))) {
      fail("its depth must be one size, but is {}", to_string(*depth));
    }
    if (all_known(node.in(2).dims) && product(node.dims(2)).size != 2) {
      fail("its values must be a pair, but have the shape {}", to_string(node.dims(2)));
    }
    if (!node.in(0).dims) return;
    Dims& dims = node.outputs[0].dims.emplace(node.dims(0));
    const auto axis = static_cast<ptrdiff_t>(resolve_axis(axis_, dims.size() + 1));
    dims.insert(dims.begin() + axis, depth ? depth->front() : Dim());
  }

  void run(const Call& call) const override {
    Tensor& out = call.out(0);
    const AxisView view(out.shape(), resolve_axis(axis_, out.rank()));
    fill_with(call.in(2), 0, out);
    view.for_each_line([&](int64_t first, int64_t line) {
      int64_t index = integer_at(call.in(0), line);
      if (index < 0 && counts_from_end_) index += view.size;
      if (index >= 0 && index < view.size) copy_elements(call.in(2), 1, out, first + index * view.inner, 1);
    });
  }

 private:
  int64_t axis_;
  bool counts_from_end_;
};

std::vector<ValueId> expand_one_hot(Builder& graph, const Request& node) {
  Request request = node;
  for (ValueId& id : std::span(request.inputs).first(2)) id = graph.cast(id, DType::kInt64);
  return graph.apply({"OneHot", make_op<OneHot>, 9, 3, 3}, std::move(request));
}

}  // namespace

std::vector<OpDef> generating_ops() {
  return {
      {"ConstantOfShape", make_op<ConstantOfShape>, 9},
      {.name = "Range",
       .make = make_op<Range>,
       .since = 11,
       .min_inputs = 3,
       .max_inputs = 3,
       .widen = Widen::kSmall},
      {"EyeLike", make_op<EyeLike>, 9},
      {.name = "OneHot", .since = 9, .min_inputs = 3, .max_inputs = 3, .expand = expand_one_hot},
  };
}

}  // namespace kilter::engine
