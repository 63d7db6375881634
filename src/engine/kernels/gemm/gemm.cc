#include "engine/kernels/gemm/gemm.h"

#include <algorithm>

namespace kilter::kernels {
namespace {

// A block of the right operand stays in the second cache, while each strip of the left one, which is
// read where it lies, stays in the first.
constexpr size_t kBlockDepth = 256;
constexpr size_t kBlockColumns = 192;

// Fewer multiply-adds take less time than waking a thread.
constexpr double kMinSharedWork = 1 << 18;

struct Area {
  size_t first_row;
  size_t rows;
  size_t first_column;
  size_t columns;
};

template <class Operand>
Panels pack(const Operand& operand, const Area& area, float* to) {
  const size_t width = panel_width();
  std::array<float, kBlockColumns> buffer;
  for (size_t k = 0; k < area.rows; ++k) {
    spread_row(operand.read_row(area.first_row + k, area.first_column, area.columns, buffer.data()),
               area.columns, to + k * width, area.rows * width);
  }
  return {to, width, area.rows * width};
}

}  // namespace

PackedMatrix::PackedMatrix(const Matrix& matrix, size_t depth, size_t columns)
    : depth_(depth),
      width_(panel_width()),
      padded_columns_(round_up(columns, width_)),
      elements_(depth * padded_columns_) {
  if (elements_.empty()) return;
  for (size_t row = 0; row < depth; row += kBlockDepth) {
    for (size_t column = 0; column < columns; column += kBlockColumns) {
      const Area area{row, std::min(kBlockDepth, depth - row), column,
                      std::min(kBlockColumns, columns - column)};
      pack(matrix, area, elements_.data() + row * padded_columns_ + column * area.rows);
    }
  }
}

Panels PackedMatrix::panels(size_t first_row, size_t first_column) const {
  const size_t rows = std::min(kBlockDepth, depth_ - first_row);
  return {elements_.data() + first_row * padded_columns_ + first_column * rows, width_, rows * width_};
}

Gemm::Gemm(const Sizes& sizes, ThreadPool& pool)
    : sizes_(sizes),
      pool_(&pool),
      is_shared_(pool.size() > 1 && static_cast<double>(sizes.products * sizes.rows * sizes.columns) *
                                            static_cast<double>(sizes.depth) >=
                                        kMinSharedWork),
      thread_bytes_(round_up(sizeof(float) * std::min(sizes.depth, kBlockDepth) *
                                 round_up(std::min(sizes.columns, kBlockColumns), panel_width()),
                             kCacheLine)),
      column_parts_(ceil_div(sizes.columns, kBlockColumns)) {
  // Parts that share columns each read or pack them, so rows are cut only to keep every thread busy.
  constexpr size_t kMinPartRows = 4 * kTileRows;
  const size_t cuts = is_shared_ ? ceil_div(3 * pool.size(), sizes.products * column_parts_) : 1;
  part_rows_ = std::max(round_up(ceil_div(sizes.rows, cuts), kTileRows), kMinPartRows);
  row_parts_ = ceil_div(sizes.rows, part_rows_);
}

void Gemm::run_part(const Product& product, size_t part, std::byte* scratch, size_t thread) const {
  const size_t first_row = part % row_parts_ * part_rows_;
  const size_t first_column = part / row_parts_ * kBlockColumns;
  Block block{.rows = std::min(part_rows_, sizes_.rows - first_row),
              .columns = std::min(kBlockColumns, sizes_.columns - first_column),
              .out = product.out + first_row * sizes_.columns + first_column,
              .out_step = sizes_.columns};
  const auto panels_from = [&](size_t k) -> Panels {
    if (const auto* packed = std::get_if<const PackedMatrix*>(&product.right)) {
      return (*packed)->panels(k, first_column);
    }
    const Area area{k, block.depth, first_column, block.columns};
    auto* room = reinterpret_cast<float*>(scratch + thread * thread_bytes_);
    if (const auto* patches = std::get_if<Patches>(&product.right)) return pack(*patches, area, room);
    // One strip reads each element once, so a copy would not pay.
    const auto& matrix = std::get<Matrix>(product.right);
    if (block.rows <= kTileRows && matrix.column_step == 1 && block.columns % panel_width() == 0) {
      return {matrix.from(k, first_column).data, matrix.row_step, panel_width()};
    }
    return pack(matrix, area, room);
  };
  // With no depth there is still the epilogue, and the operands may have no address.
  for (size_t k = 0; k == 0 || k < sizes_.depth; k += kBlockDepth) {
    block.depth = std::min(kBlockDepth, sizes_.depth - k);
    if (block.depth > 0) {
      block.left = product.left.from(first_row, k);
      block.right = panels_from(k);
    }
    block.adds_to_out = k > 0;
    if (k + block.depth == sizes_.depth) {
      block.epilogue = product.epilogue;
      Matrix& addend = block.epilogue.addend;
      if (addend.data != nullptr) addend = addend.from(first_row, first_column);
    }
    multiply_block(block);
  }
}

}  // namespace kilter::kernels
