#pragma once

#include <variant>

#include "base/memory.h"
#include "base/thread_pool.h"
#include "engine/kernels/gemm/tiles.h"

namespace kilter::kernels {

// A constant right operand, in the order in which this processor's tiles read it.
class PackedMatrix {
 public:
  PackedMatrix(const Matrix& matrix, size_t depth, size_t columns);

  // Of the block that starts there.
  Panels panels(size_t first_row, size_t first_column) const;

 private:
  size_t depth_;
  size_t width_;
  size_t padded_columns_;
  AlignedVector<float> elements_;
};

// out = epilogue(left * right), in dense rows. A right operand that is not packed is packed by blocks.
struct Product {
  Matrix left;
  std::variant<Matrix, Patches, const PackedMatrix*> right;
  float* out = nullptr;
  Epilogue epilogue;
};

// Float32 products of one size, cut into tasks. Results do not depend on the number of threads.
class Gemm {
 public:
  struct Sizes {
    size_t products;
    size_t rows;
    size_t depth;
    size_t columns;
  };

  // Neither this nor run() allocates.
  Gemm(const Sizes& sizes, ThreadPool& pool);

  // A PackedMatrix needs none.
  size_t scratch_bytes() const { return (is_shared_ ? pool_->size() : 1) * thread_bytes_; }

  // product_at(index) describes each product.
  template <class ProductAt>
  void run(const ProductAt& product_at, std::byte* scratch) const {
    const size_t parts = row_parts_ * column_parts_;
    const auto task = [&](size_t index, size_t thread) {
      run_part(product_at(index / parts), index % parts, scratch, thread);
    };
    if (is_shared_) {
      pool_->for_each(sizes_.products * parts, task);
    } else {
      for (size_t index = 0; index < sizes_.products * parts; ++index) task(index, 0);
    }
  }

 private:
  void run_part(const Product& product, size_t part, std::byte* scratch, size_t thread) const;

  Sizes sizes_;
  ThreadPool* pool_;
  bool is_shared_;
  size_t thread_bytes_;
  size_t column_parts_;
  size_t part_rows_;
  size_t row_parts_;
};

}  // namespace kilter::kernels
