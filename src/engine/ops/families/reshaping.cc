#include "engine/ops/builder.h"
#include "engine/ops/dim_algebra.h"
#include "engine/ops/index_lists.h"

namespace kilter::engine {
namespace {

// A value's name is all that Identity changes, so it needs no node, whatever the kind of value.
std::vector<ValueId> expand_identity(Builder& /*graph*/, const Request& node) { return {node.in(0)}; }

class ShapeOf final : public Op {
 public:
  explicit ShapeOf(const Attributes& attributes)
      : start_(attributes.get<int64_t>("start", 0)), end_(attributes.get<int64_t>("end", kMaxRank)) {}

  void infer(Inference& node) const override {
    node.outputs[0].dims = Dims(1);
    if (!node.yields(DType::kInt64)) return;
    const std::span<const Dim> dims = chosen<Dim>(node.dims(0));
    node.outputs[0].dims = Dims{std::ssize(dims)};
    node.elements.emplace(dims.begin(), dims.end());
  }

  void run(const Call& call) const override {
    std::ranges::copy(chosen<int64_t>(call.in(0).shape()), call.out(0).data<int64_t>());
  }

 private:
  template <class T>
  std::span<const T> chosen(std::span<const T> dims) const {
    const auto clamped = [rank = std::ssize(dims)](int64_t axis) {
      return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    return dims.subspan(clamped(start_), std::max<int64_t>(clamped(end_) - clamped(start_), 0));
  }

  int64_t start_;
  int64_t end_;
};

class Size final : public Op {
 public:
  void infer(Inference& node) const override {
    node.outputs[0].dims = Dims();
    if (node.yields(DType::kInt64)) node.elements = Dims{product(node.dims(0))};
  }

  void run(const Call& call) const override { *call.out(0).data<int64_t>() = call.in(0).size(); }
};

// The same elements under another shape.
class View : public Op {
 public:
  Traits traits() const final { return {.view = true}; }

  void infer(Inference& node) const final {
    node.outputs[0].dtype = node.in(0).dtype;
    node.outputs[0].dims = output_dims(node);
    node.elements = node.in(0).elements();
  }

  void run(const Call& call) const final { copy_elements(call.in(0), 0, call.out(0), 0, call.in(0).size()); }

 protected:
  virtual std::optional<Dims> output_dims(const Inference& node) const = 0;
};

class Flatten final : public View {
 public:
  explicit Flatten(const Attributes& attributes) : axis_(attributes.get<int64_t>("axis", 1)) {}

 protected:
  std::optional<Dims> output_dims(const Inference& node) const override {
    if (!node.in(0).dims) return Dims(2);
    const std::span<const Dim> dims = node.dims(0);
    const size_t axis = axis_ == std::ssize(dims) ? dims.size() : resolve_axis(axis_, dims.size());
    return Dims{product(dims.first(axis)), product(dims.subspan(axis))};
  }

 private:
  int64_t axis_;
};

class Reshape final : public View {
 public:
  explicit Reshape(const Attributes& attributes) : allow_zero_(attributes.flag("allowzero")) {}

 protected:
  std::optional<Dims> output_dims(const Inference& node) const override {
    const std::optional<Dims> request = listed(node, 1, ValueType::kMaxElements);
    if (!request) return std::nullopt;
    const bool ranked = node.in(0).dims.has_value();
    const Dims from = ranked ? node.dims(0) : Dims(ValueType::kMaxElements);
    const auto require = [&](bool holds) {
      if (!holds) fail("cannot reshape {} to {}", ranked ? to_string(from) : "a tensor", to_string(*request));
    };

    Dims to;
    Dims spread = from;  // the input's dims that are not simply kept
    Dims placed;         // and the output's, but for the open one
    std::optional<size_t> open;
    for (const Dim& size : *request) {
      const size_t axis = to.size();
      if (size.size == -1) {
        require(!open);
        open = axis;
        to.emplace_back(1);
      } else if (size.size == 0 && !allow_zero_) {
        require(axis < from.size());
        to.push_back(std::exchange(spread[axis], 1));
      } else {
        require(!size.known() || size.size >= 0);
        to.push_back(is_literal(size, from, axis) ? size : Dim());
        placed.push_back(to.back());
      }
    }
    if (open) {
      // With a 0 among the others it could be anything. As that is refused, kept dims cancel even if unknown.
      const Dim whole = product(from);
      const Dim part = product(to);
      require(part.size != 0 && (!whole.known() || !part.known() || whole.size % part.size == 0));
      to[*open] = cancelled_quotient(spread, placed);
    } else if (all_known(from) && all_known(to)) {
      require(product(from) == product(to));
    }
    return to;
  }

 private:
  // A symbol may turn out to be -1 or 0, which stand for other sizes.
  bool is_literal(const Dim& size, const Dims& from, size_t axis) const {
    if (size.known()) return true;
    const auto is_size = [&](const Dim& dim) { return same(dim, size); };
    if (!never_negative(size) && std::ranges::none_of(from, is_size)) return false;
    return allow_zero_ || axis >= from.size() || zero_implies_zero(size, from[axis]);
  }

  bool allow_zero_;
};

class Squeeze final : public View {
 protected:
  std::optional<Dims> output_dims(const Inference& node) const override {
    const std::optional<Dims> axes = listed(node, 1);
    if (!axes || !node.in(0).dims) return std::nullopt;
    Dims dims = node.dims(0);
    if (axes->empty()) {
      if (!all_known(dims)) return std::nullopt;
      std::erase(dims, Dim(1));
      return dims;
    }
    if (axes->size() > dims.size()) fail("cannot squeeze {} axes out of {}", axes->size(), to_string(dims));
    if (!all_known(axes)) {
      // A scalar's shape is complete, so the rule would not be asked again to check the axes.
      return axes->size() == dims.size() ? std::nullopt : std::optional(Dims(dims.size() - axes->size()));
    }
    const AxisSet dropped = distinct_axes(*axes, dims.size());
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (dropped[axis] && dims[axis].known() && dims[axis].size != 1) {
        fail("cannot squeeze axis {} of {}, as its size is not 1", axis, to_string(dims));
      }
    }
    return reduced_dims(dims, dropped, false);
  }
};

class Unsqueeze final : public View {
 protected:
  std::optional<Dims> output_dims(const Inference& node) const override {
    const std::optional<Dims> axes = listed(node, 1, ValueType::kMaxElements);
    if (!axes || !node.in(0).dims) return std::nullopt;
    Dims dims(node.dims(0).size() + axes->size());
    if (!all_known(axes)) return dims;
    const AxisSet added = distinct_axes(*axes, dims.size());
    for (size_t axis = 0, next = 0; axis < dims.size(); ++axis) {
      dims[axis] = added[axis] ? Dim(1) : node.dims(0)[next++];
    }
    return dims;
  }
};

}  // namespace

std::vector<OpDef> reshaping_ops() {
  return {
      {.name = "Identity", .expand = expand_identity},
      {"Shape", make_op<ShapeOf>},
      {"Size", make_op<Size>},
      {"Flatten", make_op<Flatten>},
      {.name = "Reshape",
       .make = make_op<Reshape>,
       .min_inputs = 2,
       .max_inputs = 2,
       .moved = {{"shape", 1, 5}}},
      {.name = "Squeeze", .make = make_op<Squeeze>, .max_inputs = 2, .moved = {{"axes", 1, 13}}},
      {.name = "Unsqueeze",
       .make = make_op<Unsqueeze>,
       .min_inputs = 2,
       .max_inputs = 2,
       .moved = {{"axes", 1, 13}}},
  };
}

}  // namespace kilter::engine
