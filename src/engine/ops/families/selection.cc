#include <bit>
#include <cmath>
#include <numeric>

#include "base/memory.h"
#include "engine/ops/index_lists.h"
#include "engine/ops/op_def.h"
#include "engine/ops/strided_copy.h"

namespace kilter::engine {
namespace {

using Ordered = TypeSet<float, double, int32_t, int64_t, uint64_t>;

// ArgMax and ArgMin.
template <bool Largest>
class ArgExtreme final : public Op {
 public:
  explicit ArgExtreme(const Attributes& attributes)
      : axis_(attributes.get<int64_t>("axis", 0)),
        keep_dims_(attributes.flag("keepdims", true)),
        last_wins_(attributes.flag("select_last_index")) {}

  void infer(Inference& node) const override {
    Ordered::require(node.in(0).dtype);
    if (!node.yields(DType::kInt64)) return;
    const size_t axis = resolve_axis(axis_, node.dims(0).size());
    node.outputs[0].dims = reduced_dims(node.dims(0), AxisSet().set(axis), keep_dims_);
  }

  void run(const Call& call) const override {
    const Tensor& in = call.in(0);
    const AxisView view(in.shape(), resolve_axis(axis_, in.rank()));
    if (view.size == 0)
      fail("axis {} is empty, so it has no {} element", axis_, Largest ? "largest" : "smallest");
    Ordered::visit(in.dtype(), [&]<class T>(std::type_identity<T>) {
      view.for_each_line([&](int64_t first, int64_t line) {
        const T* values = in.data<T>() + first;
        int64_t best = 0;
        for (int64_t i = 1; i < view.size; ++i) {
          const T value = values[i * view.inner];
          const T leader = values[best * view.inner];
          best = (Largest ? value > leader : value < leader) || (last_wins_ && value == leader) ? i : best;
        }
        call.out(0).data<int64_t>()[line] = best;
      });
    });
  }

 private:
  int64_t axis_;
  bool keep_dims_;
  bool last_wins_;
};

// An unsigned number that sorts as `value` does, so that one sort serves every type. NaN is the largest.
template <class T>
uint64_t sort_key(T value) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return ~uint64_t{0};
    const auto magnitude = std::bit_cast<uint64_t>(std::abs(static_cast<double>(value)));
    return value < 0 ? kSign - magnitude : kSign + magnitude;
  } else {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

// It always sorts, which `sorted = 0` allows too.
class TopK final : public Op {
 public:
  explicit TopK(const Attributes& attributes)
      : axis_(attributes.get<int64_t>("axis", -1)), largest_(attributes.flag("largest", true)) {}

  void infer(Inference& node) const override {
    node.outputs[0].dtype = Ordered::require(node.in(0).dtype);
    node.outputs[1].dtype = DType::kInt64;
    const Dims given = listed(node, 1, 1).value_or(Dims(1));
    if (given.empty()) fail("its k is empty");
    if (!node.in(0).dims) return;
    Dims dims = node.dims(0);
    Dim& size = dims[resolve_axis(axis_, dims.size())];
    const Dim& k = given.front();
    if (k.known() && (k.size < 0 || (size.known() && k.size > size.size))) {
      fail("cannot take {} elements along axis {} of {}", k.size, axis_, to_string(dims));
    }
    size = k;
    node.outputs[0].dims = node.outputs[1].dims = dims;
  }

  size_t scratch_bytes(const Call& call) const override {
    return call.in(0).shape()[resolve_axis(axis_, call.in(0).rank())] * sizeof(Entry);
  }

  void run(const Call& call) const override {
    const Tensor& in = call.in(0);
    const size_t axis = resolve_axis(axis_, in.rank());
    const AxisView view(in.shape(), axis);
    const int64_t k = call.out(0).shape()[axis];
    const std::span entries(reinterpret_cast<Entry*>(call.scratch), view.size);
    view.for_each_line([&](int64_t first, int64_t line) {
      Ordered::visit(in.dtype(), [&]<class T>(std::type_identity<T>) {
        for (int64_t i = 0; i < view.size; ++i) {
          const uint64_t key = sort_key(in.data<T>()[first + i * view.inner]);
          entries[i] = {largest_ ? ~key : key, i};
        }
      });
      std::partial_sort(entries.begin(), entries.begin() + k, entries.end());
      int64_t at = line / view.inner * k * view.inner + line % view.inner;
      for (const auto& [key, index] : entries.first(k)) {
        copy_elements(in, first + index * view.inner, call.out(0), at, 1);
        call.out(1).data<int64_t>()[at] = index;
        at += view.inner;
      }
    });
  }

 private:
  using Entry = std::pair<uint64_t, int64_t>;  // of equal keys, the lower index comes first

  int64_t axis_;
  bool largest_;
};

// The slices of `in` at `positions` along an axis, or its elements if there is none.
Tensor slices_at(const Tensor& in, std::optional<size_t> axis, const std::vector<int64_t>& positions) {
  Shape shape = axis ? in.shape() : Shape{in.size()};
  const AxisView view(shape, axis.value_or(0));
  const int64_t count = shape[axis.value_or(0)] = std::ssize(positions);
  Tensor out(in.dtype(), std::move(shape));
  if (out.size() == 0) return out;
  with_mover(in, out, view.inner, [&](const auto& move) {
    for (int64_t o = 0; o < view.outer; ++o) {
      for (int64_t i = 0; i < count; ++i) move(o * view.size + positions[i], o * count + i);
    }
  });
  return out;
}

// Gives some of the slices along an axis, or of the elements if it has no axis.
class SliceSelection : public Op {
 public:
  explicit SliceSelection(const Attributes& attributes) {
    if (attributes.has("axis")) axis_ = attributes.get<int64_t>("axis");
  }

  Traits traits() const final { return {.makes_outputs = true}; }

 protected:
  std::optional<size_t> axis_for(size_t rank) const {
    return axis_ ? std::optional(resolve_axis(*axis_, rank)) : std::nullopt;
  }

  AxisView view_of(const Tensor& in) const {
    const std::optional<size_t> axis = axis_for(in.rank());
    return axis ? AxisView(in.shape(), *axis) : AxisView(in.shape(), 0, in.rank());
  }

  void infer_selected(Inference& node) const {
    ValueType& out = node.outputs[0];
    out.dtype = node.in(0).dtype;
    out.dims = axis_ ? node.in(0).dims : Dims(1);
    if (axis_ && out.dims) (*out.dims)[resolve_axis(*axis_, out.dims->size())] = Dim();
  }

 private:
  std::optional<int64_t> axis_;
};

class Compress final : public SliceSelection {
 public:
  using SliceSelection::SliceSelection;

  void infer(Inference& node) const override {
    TypeSet<bool>::require(node.in(1).dtype);
    require_rank(node, 1, 1);
    infer_selected(node);
  }

  void run(const Call& call) const override {
    const Tensor& in = call.in(0);
    const int64_t count = std::min(view_of(in).size, call.in(1).size());
    std::vector<int64_t> positions;
    for (int64_t i = 0; i < count; ++i) {
      if (call.in(1).data<uint8_t>()[i] != 0) positions.push_back(i);
    }
    call.out(0) = slices_at(in, axis_for(in.rank()), positions);
  }
};

class Unique final : public SliceSelection {
 public:
  explicit Unique(const Attributes& attributes)
      : SliceSelection(attributes), sorted_(attributes.flag("sorted", true)) {}

  void infer(Inference& node) const override {
    if (node.in(0).dtype != DType::kString) Keyed::require(node.in(0).dtype);
    infer_selected(node);
    for (size_t i = 1; i < 4; ++i) node.outputs[i] = {.dtype = DType::kInt64, .dims = Dims(1)};
    if (!node.in(0).dims) return;
    const std::optional<size_t> axis = axis_for(node.dims(0).size());
    node.outputs[2].dims = Dims{axis ? node.dims(0)[*axis] : product(node.dims(0))};
  }

  void run(const Call& call) const override {
    const Tensor& in = call.in(0);
    const AxisView view = view_of(in);
    // An empty tensor may have any number of slices.
    require_memory((view.size * 5 + in.size()) * sizeof(int64_t));
    auto [firsts, groups] = group_slices(in, view);
    if (!sorted_) {
      const std::vector<int64_t> by_value = firsts;
      std::ranges::sort(firsts);
      for (int64_t& group : groups)
        group = std::ranges::lower_bound(firsts, by_value[group]) - firsts.begin();
    }
    std::vector<int64_t> counts(firsts.size());
    for (const int64_t group : groups) ++counts[group];
    call.out(0) = slices_at(in, axis_for(in.rank()), firsts);
    if (call.wants(1)) call.out(1) = Tensor::of(firsts);
    if (call.wants(2)) call.out(2) = Tensor::of(groups);
    if (call.wants(3)) call.out(3) = Tensor::of(counts);
  }

 private:
  using Keyed = TypeSet<float, double, int32_t, int64_t, uint64_t, bool>;

  // Equal slices, numbered in ascending order.
  struct Grouping {
    std::vector<int64_t> firsts;  // for each group, its first slice
    std::vector<int64_t> groups;  // for each slice, its group
  };

  static Grouping group_slices(const Tensor& in, const AxisView& view) {
    const bool text = in.dtype() == DType::kString;
    std::vector<uint64_t> keys(text ? 0 : in.size());
    if (!text) {
      Keyed::visit(in.dtype(), [&]<class T>(std::type_identity<T>) {
        std::ranges::transform(in.values<T>(), keys.begin(), sort_key<T>);
      });
    }
    const int64_t length = view.outer * view.inner;
    const auto compare = [&](int64_t a, int64_t b) {
      for (int64_t i = 0; i < length; ++i) {
        const int64_t first = i / view.inner * view.size * view.inner + i % view.inner;
        const int64_t left = first + a * view.inner;
        const int64_t right = first + b * view.inner;
        const std::strong_ordering order =
            text ? in.data<std::string>()[left] <=> in.data<std::string>()[right]
                 : keys[left] <=> keys[right];
        if (std::is_neq(order)) return order;
      }
      return std::strong_ordering::equal;
    };
    std::vector<int64_t> order(view.size);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return std::is_lt(compare(a, b)); });
    Grouping found{.groups = std::vector<int64_t>(view.size)};
    for (const int64_t slice : order) {
      if (found.firsts.empty() || std::is_neq(compare(found.firsts.back(), slice)))
        found.firsts.push_back(slice);
      found.groups[slice] = std::ssize(found.firsts) - 1;
    }
    return found;
  }

  bool sorted_;
};

class NonZero final : public Op {
 public:
  Traits traits() const override { return {.makes_outputs = true}; }

  void infer(Inference& node) const override {
    const bool ranked = node.yields(DType::kInt64);
    node.outputs[0].dims = Dims{ranked ? Dim(std::ssize(node.dims(0))) : Dim(), Dim()};
  }

  void run(const Call& call) const override {
    const Tensor& in = call.in(0);
    const Tensor flags = flags_of(in);
    const int64_t count = in.size() - std::ranges::count(flags.values<uint8_t>(), 0);
    Tensor& out = call.out(0) = Tensor(DType::kInt64, {std::ssize(in.shape()), count});
    for (int64_t index = 0, column = 0; column < count; ++index) {
      if (flags.data<uint8_t>()[index] == 0) continue;
      int64_t rest = index;
      for (int64_t axis = std::ssize(in.shape()); axis-- > 0; rest /= in.shape()[axis]) {
        out.data<int64_t>()[axis * count + column] = rest % in.shape()[axis];
      }
      ++column;
    }
  }

 private:
  static Tensor flags_of(const Tensor& in) {
    if (in.dtype() != DType::kString) return cast_to(in, DType::kBool);
    Tensor flags(DType::kBool, in.shape());
    std::ranges::transform(in.values<std::string>(), flags.data<bool>(),
                           [](const std::string& text) { return !text.empty(); });
    return flags;
  }
};

}  // namespace

std::vector<OpDef> selection_ops() {
  return {
      {.name = "ArgMax", .make = make_op<ArgExtreme<true>>, .widen = Widen::kSmall, .narrowed_outputs = 0},
      {.name = "ArgMin", .make = make_op<ArgExtreme<false>>, .widen = Widen::kSmall, .narrowed_outputs = 0},
      {.name = "TopK",
       .make = make_op<TopK>,
       .min_inputs = 2,
       .max_inputs = 2,
       .outputs = 2,
       .required_outputs = 2,
       .widen = Widen::kSmall,
       .moved = {{"k", 1, 10}}},
      {"Compress", make_op<Compress>, 9, 2, 2},
      {.name = "Unique", .make = make_op<Unique>, .since = 11, .outputs = 4, .widen = Widen::kSmall},
      {"NonZero", make_op<NonZero>, 9},
  };
}

}  // namespace kilter::engine
