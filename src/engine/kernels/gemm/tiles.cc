#include "engine/kernels/gemm/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/gemm/tiles.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace kilter::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Floats>;
constexpr size_t kLanes = hn::MaxLanes(Floats());
constexpr size_t kPanelWidth = 2 * kLanes;

HWY_INLINE Vector load(const float* from, size_t count) {
  return count >= kLanes ? hn::LoadU(Floats(), from) : hn::LoadN(Floats(), from, count);
}

HWY_INLINE void store(Vector vector, float* to, size_t count) {
  if (count >= kLanes) {
    hn::StoreU(vector, Floats(), to);
  } else {
    hn::StoreN(vector, Floats(), to, count);
  }
}

// Takes `rows` lines of `width` sums to the output. All tile shapes share it, to keep the code small.
HWY_NOINLINE void finish(const Block& block, size_t first_row, size_t first_column, const float* sums,
                         size_t rows, size_t width) {
  const Floats floats;
  const Matrix addend = block.epilogue.addend;
  const Vector scale = hn::Set(floats, block.epilogue.scale);
  const Vector addend_scale = hn::Set(floats, block.epilogue.addend_scale);
  const Vector low = hn::Set(floats, block.epilogue.low);
  const Vector high = hn::Set(floats, block.epilogue.high);
  const bool adds_to_out = block.adds_to_out;
  const size_t columns = HWY_MIN(width, block.columns - first_column);
  for (size_t row = 0; row < rows; ++row) {
    float* out = block.out + (first_row + row) * block.out_step + first_column;
    const float* adds = addend.data == nullptr ? nullptr : addend.from(first_row + row, first_column).data;
    for (size_t at = 0; at < columns; at += kLanes) {
      Vector value = hn::Load(floats, sums + row * width + at);
      if (adds_to_out) value = hn::Add(value, load(out + at, columns - at));
      value = hn::Mul(value, scale);
      if (adds != nullptr) {
        const Vector term = addend.column_step == 0 ? hn::Set(floats, *adds) : load(adds + at, columns - at);
        value = hn::MulAdd(term, addend_scale, value);
      }
      // Min and Max treat NaN differently on each instruction set.
      value = hn::IfThenElse(hn::Lt(value, low), low, value);
      store(hn::IfThenElse(hn::Gt(value, high), high, value), out + at, columns - at);
    }
  }
}

// Every shape adds in the same order, so a row's result does not depend on the rows beside it.
template <size_t kRows, size_t kPanels>
HWY_NOINLINE void multiply_tile(const Block& block, size_t first_row, size_t first_panel) {
  constexpr size_t kVectors = 2 * kPanels;
  const Floats floats;
  const Matrix left = block.left.from(first_row, 0);
  const Panels right = block.right;
  const float* panels = right.data + first_panel * right.panel_step;
  Vector sums[kRows * kVectors];
  HWY_UNROLL(12)
  for (size_t i = 0; i < kRows * kVectors; ++i) sums[i] = hn::Zero(floats);
  for (size_t k = 0; k < block.depth; ++k) {
    Vector line[kVectors];
    HWY_UNROLL(8)
    for (size_t v = 0; v < kVectors; ++v) {
      line[v] = hn::LoadU(floats, panels + k * right.row_step + v / 2 * right.panel_step + v % 2 * kLanes);
    }
    HWY_UNROLL(6)
    for (size_t row = 0; row < kRows; ++row) {
      const Vector factor = hn::Set(floats, *left.from(row, k).data);
      HWY_UNROLL(8)
      for (size_t v = 0; v < kVectors; ++v) {
        sums[row * kVectors + v] = hn::MulAdd(factor, line[v], sums[row * kVectors + v]);
      }
    }
  }
  HWY_ALIGN float tile[kRows * kVectors * kLanes];
  HWY_UNROLL(12)
  for (size_t i = 0; i < kRows * kVectors; ++i) hn::Store(sums[i], floats, tile + i * kLanes);
  finish(block, first_row, first_panel * kPanelWidth, tile, kRows, kVectors * kLanes);
}

// Takes as many strips of kRows as fit, then hands the rest to a lower strip. One or two rows take
// several panels at once, as a multiply-add would otherwise wait for the one before it.
template <size_t kRows>
HWY_INLINE void multiply_strips(const Block& block, size_t row) {
  constexpr size_t kPanels = kRows <= 2 ? 4 / kRows : 1;
  const size_t panels = (block.columns + kPanelWidth - 1) / kPanelWidth;
  for (; row + kRows <= block.rows; row += kRows) {
    size_t panel = 0;
    for (; panel + kPanels <= panels; panel += kPanels) multiply_tile<kRows, kPanels>(block, row, panel);
    for (; panel < panels; ++panel) multiply_tile<kRows, 1>(block, row, panel);
  }
  if constexpr (kRows > 1) multiply_strips<kRows - 1>(block, row);
}

}  // namespace

size_t panel_width() { return kPanelWidth; }

void multiply_block(const Block& block) { multiply_strips<kTileRows>(block, 0); }

void spread_row(const float* row, size_t columns, float* panels, size_t panel_step) {
  const Floats floats;
  for (size_t at = 0; at < columns; at += kPanelWidth) {
    float* line = panels + at / kPanelWidth * panel_step;
    const size_t rest = columns - at;
    hn::StoreU(load(row + at, rest), floats, line);
    hn::StoreU(rest > kLanes ? load(row + at + kLanes, rest - kLanes) : hn::Zero(floats), floats,
               line + kLanes);
  }
}

}  // namespace kilter::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kilter::kernels {

HWY_EXPORT(panel_width);
HWY_EXPORT(multiply_block);
HWY_EXPORT(spread_row);

size_t panel_width() { return HWY_DYNAMIC_DISPATCH(panel_width)(); }

void multiply_block(const Block& block) { HWY_DYNAMIC_DISPATCH(multiply_block)(block); }

void spread_row(const float* row, size_t columns, float* panels, size_t panel_step) {
  HWY_DYNAMIC_DISPATCH(spread_row)(row, columns, panels, panel_step);
}

}  // namespace kilter::kernels
#endif
