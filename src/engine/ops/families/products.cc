#include <cmath>

#include "engine/ops/input_shapes.h"
#include "engine/ops/matmul_geometry.h"
#include "engine/ops/matrix_product.h"
#include "engine/ops/op_def.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

using ProductTypes = TypeSet<float, double, int32_t, int64_t, uint64_t>;

void require_same_depth(const Inference& node, const Dim& left, const Dim& right) {
  if (!left.known() || !right.known() || left.size == right.size) return;
  fail("the shapes {} and {} cannot be multiplied", to_string(node.dims(0)), to_string(node.dims(1)));
}

class MatMul final : public Op {
 public:
  void infer(Inference& node) const override {
    if (!node.yields(ProductTypes::require(common_dtype(node)))) return;
    const Dims& a = node.dims(0);
    const Dims& b = node.dims(1);
    if (a.empty() || b.empty()) fail("it multiplies matrices and vectors, but an input is a scalar");
    require_same_depth(node, a.back(), b.size() == 1 ? b[0] : b[b.size() - 2]);
    Dims dims = broadcast(batch_of(a), batch_of(b));
    if (a.size() > 1) dims.push_back(a[a.size() - 2]);
    if (b.size() > 1) dims.push_back(b.back());
    node.outputs[0].dims = std::move(dims);
  }

  double flops(const Inference& node) const override {
    return 2 * count_elements(*node.outputs[0].dims) * static_cast<double>(node.dims(0).back().size);
  }

  void run(const Call& call) const override {
    const MatMulGeometry shape(call.in(0).shape(), call.in(1).shape());
    ProductTypes::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
      for (int64_t batch = 0; batch < shape.batches; ++batch) {
        const MatMulGeometry::Offsets start = shape.offsets(batch);
        T* out = call.out(0).data<T>() + batch * shape.rows * shape.columns;
        multiply(MatrixView<T>::dense(call.in(0).data<T>() + start.a, shape.rows, shape.depth),
                 MatrixView<T>::dense(call.in(1).data<T>() + start.b, shape.depth, shape.columns),
                 [&](int64_t row, int64_t column, auto sum) {
                   out[row * shape.columns + column] = static_cast<T>(sum);
                 });
      }
    });
  }

 private:
  static Dims batch_of(const Dims& dims) {
    return dims.size() > 2 ? Dims(dims.begin(), dims.end() - 2) : Dims();
  }
};

// Before opset 7, C is broadcast only if an attribute says so. A valid model cannot tell the difference.
class Gemm final : public Op {
 public:
  explicit Gemm(const Attributes& attributes)
      : alpha_(attributes.get<float>("alpha", 1)),
        beta_(attributes.get<float>("beta", 1)),
        transposes_a_(attributes.flag("transA")),
        transposes_b_(attributes.flag("transB")) {}

  void infer(Inference& node) const override {
    require_rank(node, 0, 2);
    require_rank(node, 1, 2);
    node.outputs[0].dims = Dims(2);
    if (!node.yields(ProductTypes::require(common_dtype(node)))) return;
    require_same_depth(node, node.dims(0)[transposes_a_ ? 0 : 1], node.dims(1)[transposes_b_ ? 1 : 0]);
    const Dims dims{node.dims(0)[transposes_a_ ? 1 : 0], node.dims(1)[transposes_b_ ? 0 : 1]};
    if (node.has(2)) require_broadcasts_to(node, 2, dims);
    node.outputs[0].dims = dims;
  }

  double flops(const Inference& node) const override {
    return 2 * count_elements(node.dims(0)) * static_cast<double>(node.outputs[0].dims->back().size);
  }

  void run(const Call& call) const override {
    const bool adds = call.has(2) && beta_ != 0;
    const Strides steps = adds ? broadcast_strides(call.in(2).shape(), 2) : Strides{};
    ProductTypes::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
      const MatrixView<T> b = matrix<T>(call.in(1), transposes_b_);
      T* out = call.out(0).data<T>();
      multiply(matrix<T>(call.in(0), transposes_a_), b, [&](int64_t row, int64_t column, auto sum) {
        const T addend = adds ? call.in(2).data<T>()[row * steps[0] + column * steps[1]] : 0;
        out[row * b.columns + column] = combine<T>(sum, addend);
      });
    });
  }

 private:
  template <class T>
  static MatrixView<T> matrix(const Tensor& tensor, bool transposes) {
    const auto view = MatrixView<T>::dense(tensor.data<T>(), tensor.shape()[0], tensor.shape()[1]);
    return transposes ? view.transposed() : view;
  }

  template <class T>
  T combine(ProductSum<T> sum, T addend) const {
    if constexpr (std::is_floating_point_v<T>) {
      return static_cast<T>(alpha_ * sum + beta_ * addend);
    } else {
      using Sum = ProductSum<T>;
      const auto is_whole = [](double factor) {
        return std::abs(factor) < 0x1p62 && factor == std::trunc(factor);
      };
      const auto wrapped = [](double factor) { return static_cast<Sum>(static_cast<int64_t>(factor)); };
      // A double would lose the low bits of large integers.
      if (is_whole(alpha_) && is_whole(beta_)) {
        return static_cast<T>(wrapped(alpha_) * sum + wrapped(beta_) * static_cast<Sum>(addend));
      }
      const double real =
          alpha_ * static_cast<double>(static_cast<T>(sum)) + beta_ * static_cast<double>(addend);
      using Limits = std::numeric_limits<T>;
      if (real >= static_cast<double>(Limits::max())) return Limits::max();
      return std::isnan(real) ? 0 : static_cast<T>(std::max(real, static_cast<double>(Limits::min())));
    }
  }

  double alpha_;
  double beta_;
  bool transposes_a_;
  bool transposes_b_;
};

class Det final : public Op {
 public:
  void infer(Inference& node) const override {
    if (!node.yields(Floats::require(node.in(0).dtype))) return;
    const Dims& dims = node.dims(0);
    if (dims.size() < 2) fail("it needs square matrices, but its input has the shape {}", to_string(dims));
    unify(dims[dims.size() - 2], dims.back());
    node.outputs[0].dims = Dims(dims.begin(), dims.end() - 2);
  }

  void run(const Call& call) const override {
    const int64_t size = call.in(0).shape().back();
    std::vector<double> matrix(size * size);
    Floats::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
      for (int64_t i = 0; i < call.out(0).size(); ++i) {
        std::copy_n(call.in(0).data<T>() + i * size * size, size * size, matrix.begin());
        call.out(0).data<T>()[i] = static_cast<T>(eliminate(matrix.data(), size));
      }
    });
  }

 private:
  // Gaussian elimination with partial pivoting. Gives the determinant.
  static double eliminate(double* matrix, int64_t size) {
    double determinant = 1;
    for (int64_t step = 0; step < size; ++step) {
      double* top = matrix + step * size;
      double* pivot = top;
      for (double* row = top; row != matrix + size * size; row += size) {
        if (std::abs(row[step]) > std::abs(pivot[step]) || std::isnan(row[step])) pivot = row;
      }
      if (pivot[step] == 0) return 0;
      if (pivot != top) std::swap_ranges(top, top + size, pivot);
      determinant *= pivot != top ? -top[step] : top[step];
      for (double* row = top + size; row != matrix + size * size; row += size) {
        const double factor = row[step] / top[step];
        for (int64_t column = step + 1; column < size; ++column) row[column] -= factor * top[column];
      }
    }
    return determinant;
  }
};

}  // namespace

std::vector<OpDef> products_ops() {
  return {
      {.name = "MatMul", .make = make_op<MatMul>, .min_inputs = 2, .max_inputs = 2, .widen = Widen::kSmall},
      {.name = "Gemm", .make = make_op<Gemm>, .min_inputs = 2, .max_inputs = 3, .widen = Widen::kSmall},
      {.name = "Det", .make = make_op<Det>, .since = 11, .widen = Widen::kHalves},
  };
}

}  // namespace kilter::engine
