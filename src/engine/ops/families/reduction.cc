#include "engine/ops/extremes.h"
#include "engine/ops/index_lists.h"
#include "engine/ops/op_def.h"

namespace kilter::engine {
namespace {

using Summable = TypeSet<float, double, int32_t, int64_t, uint64_t>;
// Widening would change the result for an empty set, which is a limit of the type.
using Comparable = TypeSet<float, double, int32_t, int64_t, uint64_t, uint32_t, int8_t, uint8_t, bool>;

// Integers wrap around, and floats are added up in float64.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

// The input in order, as runs whose elements all go to one result, or each to the next.
class Runs {
 public:
  Runs(const Shape& shape, AxisSet axes) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      count_ *= shape[axis];
      if (shape[axis] == 1) continue;
      if (rank_ == 0 || reduced_[rank_ - 1] != axes[axis]) {
        reduced_[rank_] = axes[axis];
        sizes_[rank_++] = 1;
      }
      sizes_[rank_ - 1] *= shape[axis];
    }
    int64_t stride = 1;
    for (size_t axis = rank_; axis-- > 0;) {
      if (!reduced_[axis]) strides_[axis] = std::exchange(stride, stride * sizes_[axis]);
    }
  }

  // Sets each result to step(result, element, the result's index) for each of its elements in turn.
  template <class T, class Result, class Step>
  void fold(const T* in, Result* results, const Step& step) const {
    const size_t last = rank_ > 0 ? rank_ - 1 : 0;
    const int64_t length = rank_ > 0 ? sizes_[last] : 1;
    Strides position{};
    int64_t at = 0;
    for (int64_t first = 0; first < count_; first += length) {
      if (reduced_[last]) {
        Result result = results[at];
        for (int64_t i = 0; i < length; ++i) result = step(result, in[first + i], at);
        results[at] = result;
      } else {
        for (int64_t i = 0; i < length; ++i) results[at + i] = step(results[at + i], in[first + i], at + i);
      }
      at += advance(position, last);
    }
  }

 private:
  // Moves to the next run, and gives the distance to its first result.
  int64_t advance(Strides& position, size_t last) const {
    int64_t distance = 0;
    for (size_t axis = last; axis-- > 0;) {
      if (++position[axis] < sizes_[axis]) return distance + strides_[axis];
      position[axis] = 0;
      distance -= strides_[axis] * (sizes_[axis] - 1);
    }
    return distance;
  }

  // Neighbouring axes that are both reduced, or both kept, count as one.
  Strides sizes_{};
  Strides strides_{};
  AxisSet reduced_;
  size_t rank_ = 0;
  int64_t count_ = 1;
};

enum class Kind : uint8_t { kSum, kSumSquare, kL1, kProd, kMean, kL2, kLogSum, kLogSumExp, kMax, kMin };

class Reduce final : public Op {
 public:
  Reduce(Kind kind, const Attributes& attributes)
      : kind_(kind),
        keep_dims_(attributes.flag("keepdims", true)),
        none_means_none_(attributes.flag("noop_with_empty_axes")) {}

  void infer(Inference& node) const override {
    const DType dtype = node.in(0).dtype;
    node.outputs[0].dtype = compares() ? Comparable::require(dtype) : Summable::require(dtype);
    const std::optional<Dims> axes = listed(node, 1);
    std::optional<Dims>& dims = node.outputs[0].dims;
    if (!node.in(0).dims) {
      if (axes && axes->empty() && !none_means_none_ && !keep_dims_) dims = Dims();
      return;
    }
    const size_t rank = node.dims(0).size();
    if (!all_known(axes)) {
      // An axis may be listed twice, so a longer list does not tell how many go.
      if (keep_dims_) dims = Dims(rank);
      if (!keep_dims_ && axes && axes->size() == 1 && rank > 0) dims = Dims(rank - 1);
      return;
    }
    const AxisSet reduced = axis_set(std::ssize(*axes), rank, [&](int64_t i) { return (*axes)[i].size; });
    dims = reduced_dims(node.dims(0), reduced, keep_dims_);
    if (kind_ == Kind::kProd && reduced[0] && node.in(0).symbolic && !node.in(0).contents) {
      node.elements = Dims{product(*node.in(0).symbolic)};
    }
  }

  size_t scratch_bytes(const Call& call) const override {
    return compares() ? 0 : call.out(0).size() * sizeof(double) * (kind_ == Kind::kLogSumExp ? 2 : 1);
  }

  void run(const Call& call) const override {
    const Tensor& in = call.in(0);
    const Runs runs(in.shape(), axis_set(call.has(1) ? call.in(1).size() : 0, in.rank(),
                                         [&](int64_t i) { return integer_at(call.in(1), i); }));
    if (compares()) {
      Comparable::visit(in.dtype(), [&]<class T>(std::type_identity<T>) {
        find_extremes(runs, in.data<T>(), call.out(0).values<T>(), kind_ == Kind::kMax);
      });
      return;
    }
    Summable::visit(in.dtype(), [&]<class T>(std::type_identity<T>) {
      const bool real = kind_ == Kind::kL2 || kind_ == Kind::kLogSum || kind_ == Kind::kLogSumExp;
      real ? reduce_as_reals<T>(runs, call) : reduce_in_kind<T>(runs, call);
    });
  }

 private:
  bool compares() const { return kind_ == Kind::kMax || kind_ == Kind::kMin; }

  template <class AxisAt>
  AxisSet axis_set(int64_t count, size_t rank, const AxisAt& axis_at) const {
    AxisSet axes;
    for (int64_t i = 0; i < count; ++i) axes.set(resolve_axis(axis_at(i), rank));
    return count == 0 && !none_means_none_ ? axes.set() : axes;
  }

  template <class T, class Result>
  static void find_extremes(const Runs& runs, const T* in, std::span<Result> results, bool largest) {
    using Limits = std::numeric_limits<Result>;
    if constexpr (Limits::has_infinity) {
      std::ranges::fill(results, largest ? -Limits::infinity() : Limits::infinity());
    } else {
      std::ranges::fill(results, largest ? Limits::min() : Limits::max());
    }
    runs.fold(in, results.data(), [largest](Result best, T x, int64_t /*at*/) {
      return extreme_of(largest, best, static_cast<Result>(x));
    });
  }

  template <class T>
  void reduce_in_kind(const Runs& runs, const Call& call) const {
    using Sum = Total<T>;
    const T* in = call.in(0).data<T>();
    const std::span totals(reinterpret_cast<Sum*>(call.scratch), call.out(0).size());
    std::ranges::fill(totals, kind_ == Kind::kProd ? 1 : 0);
    const auto add_up = [&](const auto& term) {
      runs.fold(in, totals.data(), [&](Sum total, T x, int64_t /*at*/) { return total + term(x); });
    };
    if (kind_ == Kind::kProd) {
      runs.fold(in, totals.data(),
                [](Sum total, T x, int64_t /*at*/) { return total * static_cast<Sum>(x); });
    } else if (kind_ == Kind::kSumSquare) {
      add_up([](T x) { return static_cast<Sum>(x) * static_cast<Sum>(x); });
    } else if (kind_ == Kind::kL1) {
      add_up([](T x) { return x > 0 ? static_cast<Sum>(x) : 0 - static_cast<Sum>(x); });
    } else {
      add_up([](T x) { return static_cast<Sum>(x); });
    }
    using Signed = std::conditional_t<std::is_integral_v<T> && std::is_signed_v<T>, int64_t, Sum>;
    const int64_t count = kind_ == Kind::kMean ? call.in(0).size() / call.out(0).size() : 1;
    std::ranges::transform(totals, call.out(0).data<T>(), [count](Sum total) {
      return static_cast<T>(count > 1 ? static_cast<Signed>(total) / static_cast<Signed>(count)
                                      : static_cast<Signed>(total));
    });
  }

  template <class T>
  void reduce_as_reals(const Runs& runs, const Call& call) const {
    const T* in = call.in(0).data<T>();
    Tensor& out = call.out(0);
    const std::span totals(reinterpret_cast<double*>(call.scratch), out.size());
    std::ranges::fill(totals, 0);
    if (kind_ == Kind::kLogSumExp) {
      const std::span shifts(totals.data() + totals.size(), totals.size());
      find_extremes(runs, in, shifts, true);
      std::ranges::replace_if(shifts, [](double shift) { return !std::isfinite(shift); }, 0);
      runs.fold(in, totals.data(), [&](double total, T x, int64_t at) {
        return total + std::exp(static_cast<double>(x) - shifts[at]);
      });
      for (size_t i = 0; i < totals.size(); ++i) totals[i] = std::log(totals[i]) + shifts[i];
    } else {
      const bool squares = kind_ == Kind::kL2;
      runs.fold(in, totals.data(), [squares](double total, T x, int64_t /*at*/) {
        return total + static_cast<double>(x) * (squares ? static_cast<double>(x) : 1);
      });
      for (double& total : totals) total = squares ? std::sqrt(total) : std::log(total);
    }
    if constexpr (std::is_integral_v<T>) {
      cast_elements(Tensor::view(DType::kFloat64, out.shape(), totals.data()), out);
    } else {
      std::ranges::transform(totals, out.data<T>(), [](double total) { return static_cast<T>(total); });
    }
  }

  Kind kind_;
  bool keep_dims_;
  bool none_means_none_;
};

template <Kind Which>
OpDef reduce_row(std::string_view name) {
  return {.name = name,
          .make = [](const Attributes& attributes, int /*opset*/) -> std::shared_ptr<const Op> {
            return std::make_shared<Reduce>(Which, attributes);
          },
          .max_inputs = 2,
          .widen = Which == Kind::kMax || Which == Kind::kMin ? Widen::kHalves : Widen::kSmall,
          .moved = {{"axes", 1, Which == Kind::kSum ? 13 : 18}}};
}

// CumSum and CumProd.
template <class Combine, int Neutral>
class Cumulative final : public Op {
 public:
  explicit Cumulative(const Attributes& attributes)
      : exclusive_(attributes.flag("exclusive")), reverse_(attributes.flag("reverse")) {}

  void infer(Inference& node) const override {
    node.outputs[0].dtype = Summable::require(node.in(0).dtype);
    node.outputs[0].dims = node.in(0).dims;
    Indices::require(node.in(1).dtype);
  }

  void run(const Call& call) const override {
    const Tensor& in = call.in(0);
    const AxisView view(in.shape(), resolve_axis(single_integer(call.in(1)), in.rank()));
    Summable::visit(in.dtype(), [&]<class T>(std::type_identity<T>) {
      T* out = call.out(0).data<T>();
      view.for_each_line([&](int64_t first, int64_t /*line*/) {
        Total<T> total = Neutral;
        for (int64_t i = 0; i < view.size; ++i) {
          const int64_t at = first + (reverse_ ? view.size - 1 - i : i) * view.inner;
          const Total<T> before =
              std::exchange(total, Combine()(total, static_cast<Total<T>>(in.data<T>()[at])));
          out[at] = static_cast<T>(exclusive_ ? before : total);
        }
      });
    });
  }

 private:
  bool exclusive_;
  bool reverse_;
};

template <class T>
OpDef cumulative_row(std::string_view name, int since) {
  return {.name = name,
          .make = make_op<T>,
          .since = since,
          .min_inputs = 2,
          .max_inputs = 2,
          .widen = Widen::kSmall};
}

}  // namespace

std::vector<OpDef> reduction_ops() {
  return {
      reduce_row<Kind::kSum>("ReduceSum"),
      reduce_row<Kind::kSumSquare>("ReduceSumSquare"),
      reduce_row<Kind::kL1>("ReduceL1"),
      reduce_row<Kind::kProd>("ReduceProd"),
      reduce_row<Kind::kMean>("ReduceMean"),
      reduce_row<Kind::kL2>("ReduceL2"),
      reduce_row<Kind::kLogSum>("ReduceLogSum"),
      reduce_row<Kind::kLogSumExp>("ReduceLogSumExp"),
      reduce_row<Kind::kMax>("ReduceMax"),
      reduce_row<Kind::kMin>("ReduceMin"),
      cumulative_row<Cumulative<std::plus<>, 0>>("CumSum", 11),
      cumulative_row<Cumulative<std::multiplies<>, 1>>("CumProd", 26),
  };
}

}  // namespace kilter::engine
