#include "engine/ir/infer.h"
#include "engine/ops/input_shapes.h"
#include "engine/ops/matrix_product.h"
#include "engine/ops/op_def.h"
#include "engine/ops/shapes.h"
#include "engine/ops/window.h"

namespace kilter::engine {
namespace {

// The sizes in a shape input, as far as they are known. Absent if not even their number is.
std::optional<Dims> sizes_in(const Inference& node, size_t index) {
  TypeSet<int64_t>::require(node.in(index).dtype);
  require_rank(node, index, 1);
  if (const Tensor* contents = node.contents(index)) {
    const Ints sizes(contents);
    for (const int64_t size : sizes) {
      if (size < 0) fail("its input {} must hold sizes, but holds {}", index, size);
    }
    return Dims(sizes.begin(), sizes.end());
  }
  return node.in(index).elements();
}

// As in the standard's test case, indices count in the shape that the attributes give, and output_shape only
// pads or crops the result.
class MaxUnpool final : public Op {
 public:
  explicit MaxUnpool(const Attributes& attributes) : windows_(attributes) {
    if (windows_.kernel_shape().empty()) fail("the attribute kernel_shape is missing");
  }

  void infer(Inference& node) const override {
    TypeSet<int64_t>::require(node.in(1).dtype);
    if (!node.yields(Floats::require(node.in(0).dtype))) return;
    require_image(node);
    const Dims& in = node.dims(0);
    require_dims(node, 1, in);
    const Dims kernel(windows_.kernel_shape().begin(), windows_.kernel_shape().end());
    Dims dims = image_dims(in[0], in[1], windows_.transposed_dims(spatial(in), kernel));
    require_allowed(node.in(0).dtype, dims);
    if (node.has(2)) {
      require_dims(node, 2, {std::ssize(in)});
      dims = sizes_in(node, 2).value_or(Dims(in.size()));
      for (const size_t axis : {0, 1}) dims[axis] = unify(dims[axis], in[axis]);
    }
    node.outputs[0].dims = std::move(dims);
  }

  void run(const Call& call) const override {
    const Tensor& in = call.in(0);
    Tensor& out = call.out(0);
    const Window window = windows_.resolve_transposed(spatial(in.shape()), windows_.kernel_shape());
    std::fill_n(out.data(), out.byte_size(), std::byte{0});
    for (int64_t i = 0; i < in.size(); ++i) {
      copy_elements(in, i, out, place(call.in(1).data<int64_t>()[i], window, out.shape()), 1);
    }
  }

 private:
  static int64_t place(int64_t index, const Window& window, const Shape& shape) {
    bool inside = index >= 0 && index < shape[0] * shape[1] * window.input_size;
    int64_t rest = index;
    int64_t offset = 0;
    int64_t stride = 1;
    for (size_t axis = window.rank; inside && axis-- > 0;) {
      const int64_t position = rest % window.axes[axis].input;
      inside = position < shape[axis + 2];
      offset += inside ? position * stride : 0;
      stride *= shape[axis + 2];
      rest /= window.axes[axis].input;
    }
    if (!inside) fail("the index {} is out of range for an output of the shape {}", index, to_string(shape));
    return rest * stride + offset;
  }

  WindowAttributes windows_;
};

class Col2Im final : public Op {
 public:
  explicit Col2Im(const Attributes& attributes) : windows_(attributes) {}

  void infer(Inference& node) const override {
    require_rank(node, 0, 3);
    const std::optional<Dims> image = sizes_in(node, 1);
    const std::optional<Dims> block = sizes_in(node, 2);
    if (!node.yields(Types::require(node.in(0).dtype)) || !image || !block) return;
    const Dims& in = node.dims(0);
    const Dim blocks = product(windows_.output_dims(*image, *block));
    const Dim taps = product(*block);
    const Dim channels = floor_div(in[1], taps);
    require_dims(node, 0, {in[0], channels * taps, blocks});
    node.outputs[0].dims = image_dims(in[0], channels, *image);
  }

  void run(const Call& call) const override {
    const Tensor& in = call.in(0);
    const Window window = windows_.resolve(call.in(1).values<int64_t>(), call.in(2).values<int64_t>());
    const int64_t taps = in.shape()[1] / call.out(0).shape()[1];
    Types::visit(in.dtype(), [&]<class T>(std::type_identity<T>) {
      using Sum = ProductSum<T>;
      const std::span<T> out = call.out(0).values<T>();
      std::ranges::fill(out, 0);
      for (int64_t i = 0; i < in.size(); ++i) {
        const int64_t row = i / window.output_size;
        const int64_t target = window.source(i % window.output_size, row % taps);
        if (target == Window::kPadding) continue;
        T& total = out[row / taps * window.input_size + target];
        total = static_cast<T>(static_cast<Sum>(total) + static_cast<Sum>(in.data<T>()[i]));
      }
    });
  }

 private:
  using Types = TypeSet<float, double, int32_t, int64_t, uint64_t>;

  WindowAttributes windows_;
};

}  // namespace

std::vector<OpDef> unpooling_ops() {
  return {
      {.name = "MaxUnpool",
       .make = make_op<MaxUnpool>,
       .since = 9,
       .min_inputs = 2,
       .max_inputs = 3,
       .widen = Widen::kHalves},
      {.name = "Col2Im",
       .make = make_op<Col2Im>,
       .since = 18,
       .min_inputs = 3,
       .max_inputs = 3,
       .widen = Widen::kSmall},
  };
}

}  // namespace kilter::engine
