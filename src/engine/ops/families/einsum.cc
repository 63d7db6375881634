#include <bitset>

#include "engine/ops/einsum_equation.h"
#include "engine/ops/matrix_product.h"
#include "engine/ops/op_def.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

constexpr size_t kLabels = EinsumEquation::kLabels;
constexpr size_t kNoLabel = kLabels;  // has the size 1 and the stride 0
constexpr size_t kMaxOperands = 64;   // as in NumPy; choosing their order takes cubic time

using Labels = EinsumEquation::Labels;
using LabelSet = std::bitset<kLabels>;
using PerLabel = std::array<int64_t, kLabels + 1>;

Labels listed(const LabelSet& set) {
  Labels labels;
  for (size_t label = 0; label < kLabels; ++label) {
    if (set[label]) labels.push_back(label);
  }
  return labels;
}

// A tensor whose axes go by labels. A diagonal has the sum of two strides, and an axis of size 1 has no
// label.
struct Operand {
  Operand(const Labels& axes, const Shape& shape) {
    int64_t stride = 1;
    for (size_t axis = axes.size(); axis-- > 0; stride *= shape[axis]) {
      if (shape[axis] == 1) continue;
      labels.set(axes[axis]);
      strides[axes[axis]] += stride;
    }
  }

  LabelSet labels;
  PerLabel strides{};
  Tensor tensor;
};

// Multiplies operands two at a time, and sums over each label as soon as nothing else needs it.
class Contraction {
 public:
  Contraction(const EinsumEquation& equation, const std::vector<Shape>& shapes) {
    std::vector<size_t> ranks(shapes.size());
    std::ranges::transform(shapes, ranks.begin(), &Shape::size);
    const EinsumEquation::Terms terms = equation.label(ranks);
    output_ = terms.output;
    sizes_.fill(1);
    for (size_t i = 0; i < shapes.size(); ++i) {
      operands_.emplace_back(terms.inputs[i], shapes[i]);
      for (size_t axis = 0; axis < ranks[i]; ++axis) {
        if (shapes[i][axis] != 1) sizes_[terms.inputs[i][axis]] = shapes[i][axis];
      }
    }
    choose_steps();
  }

  double flops() const { return flops_; }

  // In T, which is double or int64_t. No input may be empty.
  template <class T>
  Tensor run(const Call& call) const {
    Operand one({}, {});
    one.tensor = Tensor::of<T>({}, {1});
    Operand result = one;
    for (const Step& step : steps_) {
      Operand next = operands_[step.operand];
      next.tensor = cast_to(call.in(step.operand), kDTypeOf<T>);
      if (next.labels != step.shared) next = contract<T>(one, next, listed(step.shared));
      result = &step == steps_.data() ? next : contract<T>(result, next, listed(step.kept));
    }
    return contract<T>(one, result, output_).tensor;
  }

 private:
  struct Step {
    size_t operand = 0;
    LabelSet shared;  // those of its labels that something else has too
    LabelSet kept;    // the labels of the product so far
  };

  double volume(const LabelSet& labels) const {
    double count = 1;
    for (const size_t label : listed(labels)) count *= static_cast<double>(sizes_[label]);
    return count;
  }

  // Greedily: next comes the operand that leaves the smallest product.
  void choose_steps() {
    std::vector<size_t> waiting(operands_.size());
    for (size_t i = 0; i < waiting.size(); ++i) waiting[i] = i;
    LabelSet held;
    while (!waiting.empty()) {
      std::optional<Step> best;
      for (const size_t candidate : waiting) {
        LabelSet needed;
        for (const size_t label : output_) needed.set(label);
        for (const size_t other : waiting)
          needed |= other == candidate ? LabelSet() : operands_[other].labels;
        const LabelSet& own = operands_[candidate].labels;
        const Step step{candidate, own & (needed | held), (own | held) & needed};
        if (!best || volume(step.kept) < volume(best->kept)) best = step;
      }
      if (!steps_.empty()) flops_ += 2 * volume(held | best->shared);
      held = steps_.emplace_back(*best).kept;
      std::erase(waiting, best->operand);
    }
  }

  size_t longest(const LabelSet& labels) const {
    size_t best = kNoLabel;
    for (const size_t label : listed(labels)) best = sizes_[label] > sizes_[best] ? label : best;
    return best;
  }

  // The product of a and b, with the axes `axes`, summed over their other labels.
  template <class T>
  Operand contract(const Operand& a, const Operand& b, const Labels& axes) const {
    LabelSet kept;
    Shape shape;
    for (const size_t label : axes) {
      kept.set(label);
      shape.push_back(sizes_[label]);
    }
    if (volume(kept) * sizeof(T) > static_cast<double>(kMaxTensorBytes)) {
      fail("a partial product of the shape {} is over the limit of {} GiB", to_string(shape),
           kMaxTensorBytes >> 30);
    }
    Operand result(axes, shape);
    result.tensor = Tensor(kDTypeOf<T>, shape);

    // Three labels make a matrix product, which is repeated along the others.
    const size_t row = longest(a.labels & ~b.labels & kept);
    const size_t column = longest(b.labels & ~a.labels & kept);
    const size_t depth = longest((a.labels | b.labels) & ~kept);
    Labels others = listed(a.labels | b.labels);
    std::erase_if(others, [&](size_t label) { return label == row || label == column || label == depth; });
    PerLabel position{};
    const auto offset_in = [&](const Operand& operand) {
      int64_t offset = 0;
      for (const size_t label : others) offset += position[label] * operand.strides[label];
      return offset;
    };
    const auto matrix = [&](const Operand& operand, size_t down, size_t across) {
      return MatrixView<T>{operand.tensor.data<T>() + offset_in(operand), sizes_[down], sizes_[across],
                           operand.strides[down], operand.strides[across]};
    };
    do {
      T* out = result.tensor.data<T>() + offset_in(result);
      multiply(matrix(a, row, depth), matrix(b, depth, column), [&](int64_t i, int64_t j, ProductSum<T> sum) {
        T& total = out[i * result.strides[row] + j * result.strides[column]];
        total = static_cast<T>(static_cast<ProductSum<T>>(total) + sum);
      });
    } while (advance(others, position));
    return result;
  }

  bool advance(const Labels& labels, PerLabel& position) const {
    for (size_t i = labels.size(); i-- > 0;) {
      if (++position[labels[i]] < sizes_[labels[i]]) return true;
      position[labels[i]] = 0;
    }
    return false;
  }

  std::vector<Operand> operands_;
  Labels output_;
  PerLabel sizes_{};
  std::vector<Step> steps_;
  double flops_ = 0;
};

class Einsum final : public Op {
 public:
  explicit Einsum(const Attributes& attributes) : equation_(attributes.get<std::string>("equation")) {}

  void infer(Inference& node) const override {
    if (node.inputs.size() > kMaxOperands)
      unsupported("it has {} inputs, and the limit is {}", node.inputs.size(), kMaxOperands);
    if (!node.yields(TypeSet<float, double, int32_t, int64_t, uint64_t>::require(common_dtype(node)))) return;
    std::vector<size_t> ranks(node.inputs.size());
    for (size_t i = 0; i < ranks.size(); ++i) ranks[i] = node.dims(i).size();
    const EinsumEquation::Terms terms = equation_.label(ranks);
    Dims sizes(kLabels, 1);
    for (size_t i = 0; i < ranks.size(); ++i) {
      const Labels& labels = terms.inputs[i];
      for (size_t axis = 0; axis < ranks[i]; ++axis) {
        const auto first_use = std::ranges::find(labels, labels[axis]) - labels.begin();
        const Dim size = unify(node.dims(i)[axis], node.dims(i)[first_use]);
        sizes[labels[axis]] = broadcast({sizes[labels[axis]]}, {size})[0];
      }
    }
    Dims& dims = node.outputs[0].dims.emplace();
    for (const size_t label : terms.output) dims.push_back(sizes[label]);
  }

  double flops(const Inference& node) const override {
    std::vector<Shape> shapes(node.inputs.size());
    for (size_t i = 0; i < shapes.size(); ++i) shapes[i] = *node.in(i).shape();
    return Contraction(equation_, shapes).flops();
  }

  void run(const Call& call) const override {
    Tensor& out = call.out(0);
    std::vector<Shape> shapes;
    for (const Value* input : call.inputs) {
      if (input->tensor.size() == 0) {
        std::fill_n(out.data(), out.byte_size(), std::byte{0});
        return;
      }
      shapes.push_back(input->tensor.shape());
    }
    const Contraction contraction(equation_, shapes);
    cast_elements(is_floating(out.dtype()) ? contraction.run<double>(call) : contraction.run<int64_t>(call),
                  out);
  }

 private:
  EinsumEquation equation_;
};

}  // namespace

std::vector<OpDef> einsum_ops() {
  return {{.name = "Einsum",
           .make = make_op<Einsum>,
           .since = 12,
           .max_inputs = OpDef::kAny,
           .widen = Widen::kSmall}};
}

}  // namespace kilter::engine
