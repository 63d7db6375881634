#include "engine/ops/builder.h"
#include "engine/ops/extremes.h"
#include "engine/ops/index_lists.h"
#include "engine/ops/strided_copy.h"

namespace kilter::engine {
namespace {

class Gather final : public Op {
 public:
  explicit Gather(const Attributes& attributes) : axis_(attributes.get<int64_t>("axis", 0)) {}

  void infer(Inference& node) const override {
    Indices::require(node.in(1).dtype);
    if (!node.yields(node.in(0).dtype)) return;
    Dims dims = node.dims(0);
    const auto axis = static_cast<ptrdiff_t>(resolve_axis(axis_, dims.size()));
    dims.insert(dims.erase(dims.begin() + axis), node.dims(1).begin(), node.dims(1).end());
    node.outputs[0].dims = std::move(dims);

    const std::optional<Dims> elements = node.in(0).elements();
    const Tensor* indices = node.contents(1);
    if (!elements || indices == nullptr || indices->size() > ValueType::kMaxElements) return;
    Dims& picked = node.elements.emplace();
    for (int64_t i = 0; i < indices->size(); ++i) {
      picked.push_back((*elements)[position_at(*indices, i, std::ssize(*elements))]);
    }
  }

  void run(const Call& call) const override {
    const Tensor& indices = call.in(1);
    const AxisView view(call.in(0).shape(), resolve_axis(axis_, call.in(0).rank()));
    with_mover(call.in(0), call.out(0), view.inner, [&](const auto& move) {
      for (int64_t o = 0; o < view.outer; ++o) {
        for (int64_t i = 0; i < indices.size(); ++i) {
          move(o * view.size + position_at(indices, i, view.size), o * indices.size() + i);
        }
      }
    });
  }

 private:
  int64_t axis_;
};

// Indices that each replace one coordinate of their own position, as in GatherElements.
class ElementIndices {
 public:
  explicit ElementIndices(const Attributes& attributes) : axis_(attributes.get<int64_t>("axis", 0)) {}

  // The shape of what they pick.
  std::optional<Dims> picked_dims(const Inference& node) const {
    if (!node.in(0).dims || !node.in(1).dims) return node.in(1).dims;
    const Dims& data = node.dims(0);
    const Dims& indices = node.dims(1);
    const size_t axis = resolve_axis(axis_, data.size());
    bool fits = data.size() == indices.size();
    for (size_t i = 0; fits && i < data.size(); ++i) {
      fits = i == axis || !data[i].known() || indices[i].size <= data[i].size;
    }
    if (!fits) fail("indices of shape {} do not fit data of shape {}", to_string(indices), to_string(data));
    return indices;
  }

  static int64_t block(const Call& /*call*/) { return 1; }

  // Writes where in the data each pick is, counted in blocks.
  void locate(const Call& call, std::span<int64_t> places) const {
    const Tensor& data = call.in(0);
    const size_t axis = resolve_axis(axis_, data.rank());
    Strides strides = strides_of(data);
    const int64_t step = std::exchange(strides[axis], 0);
    for_each_strided<1>(call.in(1).shape(), {strides}, [&](int64_t index, const auto& at) {
      places[index] = at[0] + step * position_at(call.in(1), index, data.shape()[axis]);
    });
  }

  static int64_t count(const Call& call) { return call.in(1).size(); }

 private:
  int64_t axis_;
};

// Indices whose rows are the leading coordinates of a block, as in GatherND. The members are as above.
class TupleIndices {
 public:
  explicit TupleIndices(const Attributes& attributes)
      : batch_rank_(attributes.get<int64_t>("batch_dims", 0)) {}

  std::optional<Dims> picked_dims(const Inference& node) const {
    if (!node.in(0).dims || !node.in(1).dims) return std::nullopt;
    const Dims& data = node.dims(0);
    Dims dims = node.dims(1);
    if (batch_rank_ < 0 || batch_rank_ >= std::min(std::ssize(data), std::ssize(dims)) ||
        dims.back().size > std::ssize(data) - batch_rank_) {
      fail("indices of shape {} do not fit data of shape {}, with {} batch dimensions", to_string(dims),
           to_string(data), batch_rank_);
    }
    for (int64_t axis = 0; axis < batch_rank_; ++axis) dims[axis] = unify(dims[axis], data[axis]);
    const Dim length = dims.back();
    if (!length.known()) return std::nullopt;
    dims.pop_back();
    dims.insert(dims.end(), data.begin() + batch_rank_ + length.size, data.end());
    return dims;
  }

  int64_t block(const Call& call) const { return indexed(call).inner; }

  void locate(const Call& call, std::span<int64_t> places) const {
    const Tensor& indices = call.in(1);
    const int64_t length = indices.shape().back();
    const int64_t per_batch = std::ssize(places) / indexed(call).outer;
    for (int64_t row = 0; row < std::ssize(places); ++row) {
      int64_t place = row / per_batch;
      for (int64_t k = 0; k < length; ++k) {
        const int64_t size = call.in(0).shape()[batch_rank_ + k];
        place = place * size + position_at(indices, row * length + k, size);
      }
      places[row] = place;
    }
  }

  static int64_t count(const Call& call) { return AxisView(call.in(1).shape(), call.in(1).rank() - 1).outer; }

 private:
  AxisView indexed(const Call& call) const {
    const auto first = static_cast<size_t>(batch_rank_);
    return {call.in(0).shape(), first, first + call.in(1).shape().back()};
  }

  int64_t batch_rank_;
};

// Finds the places that input 1 names in scratch memory first, so that moving them is one plain loop.
template <class Scheme>
class Indexed : public Op {
 public:
  explicit Indexed(const Attributes& attributes) : scheme_(attributes) {}

  size_t scratch_bytes(const Call& call) const final { return Scheme::count(call) * sizeof(int64_t); }

 protected:
  std::optional<Dims> picked_dims(const Inference& node) const {
    Indices::require(node.in(1).dtype);
    return scheme_.picked_dims(node);
  }

  int64_t block(const Call& call) const { return scheme_.block(call); }

  std::span<const int64_t> places(const Call& call) const {
    const std::span found(reinterpret_cast<int64_t*>(call.scratch), Scheme::count(call));
    scheme_.locate(call, found);
    return found;
  }

 private:
  Scheme scheme_;
};

template <class Scheme>
class Pick final : public Indexed<Scheme> {
 public:
  using Indexed<Scheme>::Indexed;

  void infer(Inference& node) const override {
    node.outputs[0].dtype = node.in(0).dtype;
    node.outputs[0].dims = this->picked_dims(node);
  }

  void run(const Call& call) const override {
    const std::span<const int64_t> places = this->places(call);
    with_mover(call.in(0), call.out(0), this->block(call), [&](const auto& move) {
      for (int64_t i = 0; i < std::ssize(places); ++i) move(places[i], i);
    });
  }
};

enum class Merge : uint8_t { kReplace, kAdd, kMultiply, kMax, kMin };

Merge merge_of(const Attributes& attributes) {
  return attributes.choice<Merge>("reduction", {"none", "add", "mul", "max", "min"});
}

using Mergeable = TypeSet<float, double, int32_t, int64_t, uint64_t, bool>;

template <class T>
T merged(Merge merge, T old, T update) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (merge == Merge::kAdd) return static_cast<T>(static_cast<Wrapping>(old) + static_cast<Wrapping>(update));
  if (merge == Merge::kMultiply) {
    const Wrapping product = static_cast<Wrapping>(old) * static_cast<Wrapping>(update);
    return static_cast<T>(product);
  }
  return extreme_of(merge == Merge::kMax, old, update);
}

// Updates are applied in order, so the last of those to one place wins.
void scatter(Merge merge, std::span<const int64_t> places, int64_t block, const Tensor& updates,
             Tensor& out) {
  if (merge == Merge::kReplace) {
    with_mover(updates, out, block, [&](const auto& move) {
      for (int64_t i = 0; i < std::ssize(places); ++i) move(i, places[i]);
    });
    return;
  }
  Mergeable::visit(out.dtype(), [&]<class T>(std::type_identity<T>) {
    const T* update = updates.data<T>();
    for (const int64_t place : places) {
      for (T& old : std::span(out.data<T>() + place * block, block)) old = merged(merge, old, *update++);
    }
  });
}

template <class Scheme>
class Scatter final : public Indexed<Scheme> {
 public:
  explicit Scatter(const Attributes& attributes)
      : Indexed<Scheme>(attributes), merge_(merge_of(attributes)) {}

  void infer(Inference& node) const override {
    const DType dtype = node.in(0).dtype;
    if (node.in(2).dtype != dtype) fail("it updates {} with {}", name_of(dtype), name_of(node.in(2).dtype));
    node.outputs[0].dtype = merge_ == Merge::kReplace ? dtype : Mergeable::require(dtype);
    node.outputs[0].dims = node.in(0).dims;
    const std::optional<Dims> picked = this->picked_dims(node);
    const auto may_match = [](const Dim& a, const Dim& b) { return !a.known() || !b.known() || a == b; };
    if (picked && node.in(2).dims && !std::ranges::equal(*picked, node.dims(2), may_match)) {
      fail("its updates must have the shape {}, but have {}", to_string(*picked), to_string(node.dims(2)));
    }
  }

  void run(const Call& call) const override {
    copy_elements(call.in(0), 0, call.out(0), 0, call.in(0).size());
    scatter(merge_, this->places(call), this->block(call), call.in(2), call.out(0));
  }

 private:
  Merge merge_;
};

// Only a reduction computes, so only then are small types widened.
template <class Scheme>
std::vector<ValueId> expand_scatter(Builder& graph, const Request& node) {
  const bool computes = merge_of(node.attributes) != Merge::kReplace;
  return graph.apply({.name = std::is_same_v<Scheme, TupleIndices> ? "ScatterND" : "ScatterElements",
                      .make = make_op<Scatter<Scheme>>,
                      .min_inputs = 3,
                      .max_inputs = 3,
                      .widen = computes ? Widen::kSmall : Widen::kNothing},
                     node);
}

class TensorScatter final : public Op {
 public:
  explicit TensorScatter(const Attributes& attributes)
      : axis_(attributes.get<int64_t>("axis", -2)),
        circular_(attributes.choice("mode", {"linear", "circular"}) == 1) {}

  void infer(Inference& node) const override {
    const DType dtype = node.in(0).dtype;
    if (node.in(1).dtype != dtype) fail("it updates {} with {}", name_of(dtype), name_of(node.in(1).dtype));
    if (node.has(2)) Indices::require(node.in(2).dtype);
    require_rank(node, 2, 1);
    node.outputs[0].dims = node.in(0).dims;
    if (!node.yields(dtype)) return;
    const Dims& cache = node.dims(0);
    const size_t axis = resolve_axis(axis_, cache.size());
    if (axis == 0) fail("its axis must not be that of the batch");
    require_rank(node, 1, cache.size());
    for (size_t i = 0; i < cache.size(); ++i) {
      if (i != axis) unify(cache[i], node.dims(1)[i]);
    }
    if (node.has(2)) unify(cache[0], node.dims(2)[0]);
    if (cache[axis].known() && node.dims(1)[axis].size > cache[axis].size) {
      fail("an update of shape {} does not fit a cache of shape {}", to_string(node.dims(1)),
           to_string(cache));
    }
  }

  void run(const Call& call) const override {
    Tensor& out = call.out(0);
    const size_t axis = resolve_axis(axis_, out.rank());
    const AxisView cache(out.shape(), axis);
    const int64_t length = call.in(1).shape()[axis];
    copy_elements(call.in(0), 0, out, 0, out.size());
    for (int64_t o = 0; o < cache.outer; ++o) {
      int64_t start = call.has(2) ? integer_at(call.in(2), o / (cache.outer / out.shape()[0])) : 0;
      if (circular_) {
        start = (start % cache.size + cache.size) % cache.size;
      } else if (start < 0 || start > cache.size - length) {
        fail("an update of length {} at {} is out of range for a cache of {}", length, start, cache.size);
      }
      const auto write = [&](int64_t from, int64_t to, int64_t count) {
        copy_elements(call.in(1), (o * length + from) * cache.inner, out, (o * cache.size + to) * cache.inner,
                      count * cache.inner);
      };
      const int64_t before_end = std::min(length, cache.size - start);
      write(0, start, before_end);
      write(before_end, 0, length - before_end);
    }
  }

 private:
  int64_t axis_;
  bool circular_;
};

}  // namespace

std::vector<OpDef> indexing_ops() {
  return {
      {"Gather", make_op<Gather>, 1, 2, 2},
      {"GatherElements", make_op<Pick<ElementIndices>>, 11, 2, 2},
      {"GatherND", make_op<Pick<TupleIndices>>, 11, 2, 2},
      {.name = "Scatter",
       .since = 9,
       .min_inputs = 3,
       .max_inputs = 3,
       .expand = expand_scatter<ElementIndices>},
      {.name = "ScatterElements",
       .since = 11,
       .min_inputs = 3,
       .max_inputs = 3,
       .expand = expand_scatter<ElementIndices>},
      {.name = "ScatterND",
       .since = 11,
       .min_inputs = 3,
       .max_inputs = 3,
       .expand = expand_scatter<TupleIndices>},
      {"TensorScatter", make_op<TensorScatter>, 24, 2, 3},
  };
}

}  // namespace kilter::engine
