#include "engine/ops/activations.h"
#include "engine/ops/builder.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

// Each maps a line of `count` values that lie `stride` apart.
struct Softmax {
  static constexpr std::string_view kName = "Softmax";

  template <class T>
  static void apply(const T* in, T* out, int64_t count, int64_t stride) {
    softmax(in, out, count, stride);
  }
};

struct LogSoftmax {
  static constexpr std::string_view kName = "LogSoftmax";

  template <class T>
  static void apply(const T* in, T* out, int64_t count, int64_t stride) {
    T largest = in[0];
    for (int64_t i = 1; i < count; ++i) largest = std::max(largest, in[i * stride]);
    double sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += std::exp(in[i * stride] - largest);
    const auto log_sum = static_cast<T>(std::log(sum));
    for (int64_t i = 0; i < count; ++i) out[i * stride] = in[i * stride] - largest - log_sum;
  }
};

struct Hardmax {
  static constexpr std::string_view kName = "Hardmax";

  template <class T>
  static void apply(const T* in, T* out, int64_t count, int64_t stride) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; ++i) best = in[i * stride] > in[best * stride] ? i : best;
    for (int64_t i = 0; i < count; ++i) out[i * stride] = i == best ? 1 : 0;
  }
};

template <class Function>
class AlongAxis final : public Op {
 public:
  explicit AlongAxis(const Attributes& attributes) : axis_(attributes.get<int64_t>("axis", -1)) {}

  void infer(Inference& node) const override {
    if (!node.yields(Floats::require(node.in(0).dtype))) return;
    resolve_axis(axis_, node.dims(0).size());
    node.outputs[0].dims = node.dims(0);
  }

  void run(const Call& call) const override {
    const Tensor& in = call.in(0);
    const AxisView view(in.shape(), resolve_axis(axis_, in.rank()));
    Floats::visit(in.dtype(), [&]<class T>(std::type_identity<T>) {
      view.for_each_line([&](int64_t first, int64_t /*line*/) {
        Function::apply(in.data<T>() + first, call.out(0).data<T>() + first, view.size, view.inner);
      });
    });
  }

 private:
  int64_t axis_;
};

// Before opset 13, the axes from `axis` on counted as one.
template <class Function>
std::vector<ValueId> expand_flattening(Builder& graph, const Request& node) {
  const auto along_last = [&](ValueId x) { return graph.add(Function::kName, {x}, {{"axis", int64_t{-1}}}); };
  const ValueId x = node.in(0);
  const auto axis = node.attributes.get<int64_t>("axis", 1);
  const std::optional<Dims> dims = graph.type(x).dims;
  if (axis == -1 || (dims && resolve_axis(axis, dims->size()) + 1 == dims->size())) return {along_last(x)};
  const ValueId rows = along_last(graph.add("Flatten", {x}, {{"axis", axis}}));
  return {graph.add("Reshape", {rows, graph.add("Shape", {x})}, {{"allowzero", int64_t{1}}})};
}

template <class Function>
void add_rows(std::vector<OpDef>& rows) {
  rows.push_back({.name = Function::kName, .expand = expand_flattening<Function>});
  rows.push_back(
      {.name = Function::kName, .make = make_op<AlongAxis<Function>>, .since = 13, .widen = Widen::kHalves});
}

}  // namespace

std::vector<OpDef> softmax_ops() {
  std::vector<OpDef> rows;
  add_rows<Softmax>(rows);
  add_rows<LogSoftmax>(rows);
  add_rows<Hardmax>(rows);
  return rows;
}

}  // namespace kilter::engine
