#include "engine/kernels/forest/sweep.h"

#include "engine/kernels/forest/encode.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/forest/sweep.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace kilter::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Bytes = hn::CappedTag<int8_t, kRowGranule>;
constexpr size_t kLanes = hn::MaxLanes(Bytes());

// Takes as many tiles of kVectors vectors as fit, then hands the rest to a smaller tile.
template <size_t kVectors>
HWY_INLINE void sweep_tiles(std::span<const Sweeper::Node> nodes, const int8_t* codes, size_t rows,
                            int8_t* leaves) {
  constexpr size_t kTile = kVectors * kLanes;
  const Bytes bytes;
  for (; rows >= kTile; rows -= kTile, codes += kTile, leaves += kTile) {
    hn::Vec<Bytes> leaf[kVectors];
    HWY_UNROLL(8)
    for (size_t v = 0; v < kVectors; ++v) leaf[v] = hn::Zero(bytes);
    for (const Sweeper::Node& node : nodes) {
      const int8_t* column = codes + node.offset;
      const auto highest_left = hn::Set(bytes, node.highest_left);
      const auto here = hn::Set(bytes, static_cast<int8_t>(node.first_leaf));
      const auto right = hn::Set(bytes, static_cast<int8_t>(node.first_right_leaf));
      HWY_UNROLL(8)
      for (size_t v = 0; v < kVectors; ++v) {
        const auto moves =
            hn::And(hn::Eq(leaf[v], here), hn::Gt(hn::Load(bytes, column + v * kLanes), highest_left));
        leaf[v] = hn::IfThenElse(moves, right, leaf[v]);
      }
    }
    HWY_UNROLL(8)
    for (size_t v = 0; v < kVectors; ++v) hn::Store(leaf[v], bytes, leaves + v * kLanes);
  }
  if constexpr (kVectors > 1 && kTile > kRowGranule) sweep_tiles<kVectors / 2>(nodes, codes, rows, leaves);
}

}  // namespace

void sweep(std::span<const Sweeper::Node> nodes, const int8_t* codes, size_t rows, uint8_t* leaves) {
  sweep_tiles<HWY_MIN(8, kBlockRows / kLanes)>(nodes, codes, round_up(rows, kRowGranule),
                                               reinterpret_cast<int8_t*>(leaves));
}

size_t sweep_width() { return kLanes; }

}  // namespace kilter::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kilter::kernels {

HWY_EXPORT(sweep);
HWY_EXPORT(sweep_width);

void sweep(std::span<const Sweeper::Node> nodes, const int8_t* codes, size_t rows, uint8_t* leaves) {
  HWY_DYNAMIC_DISPATCH(sweep)(nodes, codes, rows, leaves);
}

size_t sweep_width() { return HWY_DYNAMIC_DISPATCH(sweep_width)(); }

}  // namespace kilter::kernels
#endif
