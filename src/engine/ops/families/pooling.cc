#include <cmath>

#include "engine/ops/op_def.h"
#include "engine/ops/shapes.h"
#include "engine/ops/window.h"

namespace kilter::engine {
namespace {

// One window at a time, in row-major order, and round again after the last.
class WindowCursor {
 public:
  explicit WindowCursor(const Window& window) : window_(&window) {
    for (size_t axis = 0; axis < window.rank; ++axis) move(axis, 0);
  }

  void advance() {
    for (size_t axis = window_->rank; axis-- > 0;) {
      const bool wraps = at_[axis] + 1 == window_->axes[axis].output;
      move(axis, wraps ? 0 : at_[axis] + 1);
      if (!wraps) return;
    }
  }

  // Calls visit(index) for each element under the window. Padding is skipped, however much there is.
  template <class Visitor>
  void for_each_element(const Visitor& visit) const {
    if (window_->input_size > 0) descend(0, 0, visit);
  }

  double tap_count(bool with_padding) const {
    double count = 1;
    for (size_t axis = 0; axis < window_->rank; ++axis) {
      const WindowAxis& along = window_->axes[axis];
      const WindowAxis::Taps taps =
          with_padding ? along.taps_within(at_[axis], -along.pad_begin, along.input + along.pad_end)
                       : taps_[axis];
      count *= static_cast<double>(taps.end - taps.begin);
    }
    return count;
  }

 private:
  void move(size_t axis, int64_t to) {
    at_[axis] = to;
    taps_[axis] = window_->axes[axis].taps_within(to, 0, window_->axes[axis].input);
  }

  template <class Visitor>
  void descend(size_t axis, int64_t outer, const Visitor& visit) const {
    const WindowAxis& along = window_->axes[axis];
    for (int64_t tap = taps_[axis].begin; tap < taps_[axis].end; ++tap) {
      const int64_t index = outer * along.input + along.position(at_[axis], tap);
      axis + 1 == window_->rank ? visit(index) : descend(axis + 1, index, visit);
    }
  }

  const Window* window_;
  std::array<int64_t, kMaxSpatialRank> at_{};
  std::array<WindowAxis::Taps, kMaxSpatialRank> taps_{};
};

// A global pool has one window, which is the whole image.
enum class Reach : uint8_t { kKernel, kGlobal };

class Pool : public Op {
 public:
  Pool(const Attributes& attributes, Reach reach)
      : windows_(reach == Reach::kGlobal ? Attributes() : attributes), reach_(reach) {
    if (reach == Reach::kKernel && windows_.kernel_shape().empty())
      fail("the attribute kernel_shape is missing");
  }

 protected:
  void infer_pooled(Inference& node, DType dtype) const {
    if (!node.yields(dtype)) return;
    require_image(node);
    const Dims& in = node.dims(0);
    const Dims kernel(windows_.kernel_shape().begin(), windows_.kernel_shape().end());
    node.outputs[0].dims = image_dims(
        in[0], in[1],
        reach_ == Reach::kGlobal ? Dims(in.size() - 2, 1) : windows_.output_dims(spatial(in), kernel));
  }

  Window window_of(const Call& call) const {
    const auto sizes = spatial(call.in(0).shape());
    return windows_.resolve(sizes, reach_ == Reach::kGlobal ? sizes : windows_.kernel_shape());
  }

  // Calls visit(output index, index of the plane's first input, cursor) for each output element.
  template <class Visitor>
  static void for_each_window(const Call& call, const Window& window, const Visitor& visit) {
    WindowCursor cursor(window);
    for (int64_t index = 0, plane = 0; index < call.out(0).size(); plane += window.input_size) {
      for (int64_t i = 0; i < window.output_size; ++i, cursor.advance()) visit(index++, plane, cursor);
    }
  }

 private:
  WindowAttributes windows_;
  Reach reach_;
};

class MaxPool final : public Pool {
 public:
  MaxPool(const Attributes& attributes, Reach reach)
      : Pool(attributes, reach), column_major_(attributes.flag("storage_order")) {}

  void infer(Inference& node) const override {
    infer_pooled(node, Types::require(node.in(0).dtype));
    if (node.wants(1)) node.outputs[1] = {.dtype = DType::kInt64, .dims = node.outputs[0].dims};
  }

  void run(const Call& call) const override {
    const Window window = window_of(call);
    Types::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
      for_each_window(call, window, [&](int64_t index, int64_t plane, const WindowCursor& cursor) {
        const T* in = call.in(0).data<T>() + plane;
        int64_t best = -1;
        cursor.for_each_element([&](int64_t at) {
          if (best < 0 || in[at] > in[best] || std::isnan(in[best])) best = at;
        });
        call.out(0).data<T>()[index] = best < 0 ? std::numeric_limits<T>::lowest() : in[best];
        if (call.wants(1))
          call.out(1).data<int64_t>()[index] = best < 0 ? -1 : plane + stored_index(window, best);
      });
    });
  }

 private:
  using Types = TypeSet<float, double, int8_t, uint8_t>;

  int64_t stored_index(const Window& window, int64_t row_major) const {
    if (!column_major_) return row_major;
    int64_t index = 0;
    for (size_t axis = window.rank; axis-- > 0;) {
      const int64_t size = window.axes[axis].input;
      index = index * size + row_major % size;
      row_major /= size;
    }
    return index;
  }

  bool column_major_;
};

class AveragePool final : public Pool {
 public:
  AveragePool(const Attributes& attributes, Reach reach)
      : Pool(attributes, reach), counts_padding_(attributes.flag("count_include_pad")) {}

  void infer(Inference& node) const override { infer_pooled(node, Floats::require(node.in(0).dtype)); }

  void run(const Call& call) const override {
    Floats::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
      for_each_window(call, window_of(call), [&](int64_t index, int64_t plane, const WindowCursor& cursor) {
        const T* in = call.in(0).data<T>() + plane;
        double sum = 0;
        cursor.for_each_element([&](int64_t at) { sum += in[at]; });
        call.out(0).data<T>()[index] = static_cast<T>(sum / std::max(cursor.tap_count(counts_padding_), 1.0));
      });
    });
  }

 private:
  bool counts_padding_;
};

class LpPool final : public Pool {
 public:
  LpPool(const Attributes& attributes, Reach reach, double power) : Pool(attributes, reach), power_(power) {
    if (!(power > 0)) fail("p must be positive, but is {}", power);
  }

  void infer(Inference& node) const override { infer_pooled(node, Floats::require(node.in(0).dtype)); }

  void run(const Call& call) const override {
    Floats::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
      for_each_window(call, window_of(call), [&](int64_t index, int64_t plane, const WindowCursor& cursor) {
        const T* in = call.in(0).data<T>() + plane;
        double sum = 0;
        cursor.for_each_element([&](int64_t at) { sum += std::pow(std::abs(in[at]), power_); });
        call.out(0).data<T>()[index] = static_cast<T>(std::pow(sum, 1 / power_));
      });
    });
  }

 private:
  double power_;
};

template <class T, Reach kReach>
std::shared_ptr<const Op> make_pool(const Attributes& attributes, int opset) {
  if constexpr (std::is_same_v<T, LpPool>) {
    const double power =
        opset < 2 ? attributes.get<float>("p", 2) : static_cast<double>(attributes.get<int64_t>("p", 2));
    return std::make_shared<T>(attributes, kReach, power);
  } else {
    return std::make_shared<T>(attributes, kReach);
  }
}

}  // namespace

std::vector<OpDef> pooling_ops() {
  using enum Reach;
  return {
      {.name = "MaxPool", .make = make_pool<MaxPool, kKernel>, .outputs = 2, .widen = Widen::kHalves},
      {.name = "AveragePool", .make = make_pool<AveragePool, kKernel>, .widen = Widen::kHalves},
      {.name = "LpPool", .make = make_pool<LpPool, kKernel>, .widen = Widen::kHalves},
      {.name = "GlobalMaxPool", .make = make_pool<MaxPool, kGlobal>, .widen = Widen::kHalves},
      {.name = "GlobalAveragePool", .make = make_pool<AveragePool, kGlobal>, .widen = Widen::kHalves},
      {.name = "GlobalLpPool", .make = make_pool<LpPool, kGlobal>, .widen = Widen::kHalves},
  };
}

}  // namespace kilter::engine
