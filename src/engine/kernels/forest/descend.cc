#include <algorithm>

#include "engine/kernels/forest/tree_tops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/forest/descend.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace kilter::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Bytes = hn::CappedTag<int8_t, TreeTops::kTrees>;
using Vector = hn::Vec<Bytes>;
constexpr size_t kLanes = hn::MaxLanes(Bytes());
constexpr size_t kVectors = TreeTops::kTrees / kLanes;
constexpr size_t kTable = TreeTops::kTableColumns;

// A shuffle gives zero for a negative index, so one run of tables can span 128 columns.
constexpr size_t kRunTables = 8;

// Each table holds its codes XOR those of the table before it in the run. A lookup reads its own
// table and all before it, and their XOR leaves its code, less 128.
void fill_tables(const TreeTops& tops, const uint32_t* codes, int shift, int8_t* HWY_RESTRICT tables) {
  const hn::CappedTag<int32_t, kTable> ints;
  const hn::Rebind<int8_t, decltype(ints)> bytes;
  constexpr size_t kStep = hn::MaxLanes(ints);
  const size_t count = tops.columns.size();
  const uint32_t* columns = tops.columns.data();
  HWY_ALIGN_MAX int32_t picked[TreeTops::kMaxColumns];
  HWY_UNROLL(8)
  for (size_t i = 0; i < count; ++i) picked[i] = static_cast<int32_t>(codes[columns[i]]);
  for (size_t i = 0; i < count; i += kStep) {
    // Saturating is safe, as no candidate's cut is above a byte.
    const auto code = hn::Sub(hn::ShiftRightSame(hn::Load(ints, picked + i), shift), hn::Set(ints, 128));
    hn::Store(hn::DemoteTo(bytes, code), bytes, tables + i);
  }
  const hn::Full128<int8_t> whole;
  for (size_t table = count / kTable; table-- > 0;) {
    if (table % kRunTables == 0) continue;
    int8_t* own = tables + table * kTable;
    hn::Store(hn::Xor(hn::Load(whole, own), hn::Load(whole, own - kTable)), whole, own);
  }
}

HWY_INLINE Vector load(const std::array<uint8_t, TreeTops::kTrees>& lanes, size_t vector) {
  return hn::Load(Bytes(), reinterpret_cast<const int8_t*>(lanes.data()) + vector * kLanes);
}

HWY_INLINE void take_round(const TreeTops::Candidates* candidates, TreeTops::Round round,
                           const int8_t* tables, Vector (&state)[kVectors]) {
  const Bytes bytes;
  Vector column[kVectors];
  Vector highest_left[kVectors];
  Vector next[kVectors];
  Vector code[kVectors];
  HWY_UNROLL(4)
  for (size_t v = 0; v < kVectors; ++v) {
    column[v] = code[v] = hn::Zero(bytes);
    highest_left[v] = hn::Set(bytes, 127);
    next[v] = state[v];
  }
  for (const TreeTops::Candidates& offered :
       std::span(candidates + round.first_candidates, round.candidates)) {
    HWY_UNROLL(4)
    for (size_t v = 0; v < kVectors; ++v) {
      const auto here = hn::Eq(state[v], load(offered.node, v));
      column[v] = hn::IfThenElse(here, load(offered.column, v), column[v]);
      highest_left[v] = hn::IfThenElse(here, load(offered.highest_left, v), highest_left[v]);
      next[v] = hn::IfThenElse(here, load(offered.left_child, v), next[v]);
    }
  }
  for (size_t first = 0; first < round.tables; first += kRunTables) {
    Vector index[kVectors];
    HWY_UNROLL(4)
    for (size_t v = 0; v < kVectors; ++v)
      index[v] = hn::Xor(column[v], hn::Set(bytes, static_cast<int8_t>(first * kTable)));
    for (size_t table = first; table < std::min<size_t>(first + kRunTables, round.tables); ++table) {
      const Vector entries = hn::LoadDup128(bytes, tables + table * kTable);
      HWY_UNROLL(4)
      for (size_t v = 0; v < kVectors; ++v) {
#if HWY_TARGET <= HWY_SSSE3
        const Vector in_table = index[v];  // x86 ignores bits 4 to 6
#else
        const Vector in_table = hn::And(index[v], hn::Set(bytes, static_cast<int8_t>(0x8f)));
#endif
        code[v] = hn::Xor(code[v], hn::TableLookupBytesOr0(entries, in_table));
        index[v] = hn::SaturatedSub(index[v], hn::Set(bytes, kTable));
      }
    }
  }
  HWY_UNROLL(4)
  for (size_t v = 0; v < kVectors; ++v)
    state[v] = hn::Sub(next[v], hn::VecFromMask(bytes, hn::Gt(code[v], highest_left[v])));
}

}  // namespace

void descend(const TreeTops& tops, const uint32_t* codes, int shift, const uint32_t* roots, size_t first,
             size_t count, uint32_t* positions) {
  HWY_ALIGN_MAX int8_t tables[TreeTops::kMaxColumns];
  fill_tables(tops, codes, shift, tables);
  for (size_t tree = 0; tree < count; tree += TreeTops::kTrees) {
    const size_t group = (first + tree) / TreeTops::kTrees;
    Vector state[kVectors];
    HWY_UNROLL(4)
    for (size_t v = 0; v < kVectors; ++v) state[v] = hn::Zero(Bytes());
    for (size_t round = tops.first_round[group]; round < tops.first_round[group + 1]; ++round) {
      take_round(tops.candidates.data(), tops.rounds[round], tables, state);
    }
    HWY_ALIGN_MAX uint8_t nodes[TreeTops::kTrees];
    HWY_UNROLL(4)
    for (size_t v = 0; v < kVectors; ++v)
      hn::Store(state[v], Bytes(), reinterpret_cast<int8_t*>(nodes) + v * kLanes);
    const hn::CappedTag<uint32_t, 16> words;
    const hn::Rebind<uint8_t, decltype(words)> bytes;
    HWY_UNROLL(8)
    for (size_t i = 0; i < TreeTops::kTrees; i += hn::MaxLanes(words)) {
      const auto node = hn::PromoteTo(words, hn::Load(bytes, nodes + i));
      hn::StoreU(hn::Add(hn::LoadU(words, roots + first + tree + i), node), words, positions + tree + i);
    }
  }
}

}  // namespace kilter::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kilter::kernels {

HWY_EXPORT(descend);

void descend(const TreeTops& tops, const uint32_t* codes, int shift, const uint32_t* roots, size_t first,
             size_t count, uint32_t* positions) {
  HWY_DYNAMIC_DISPATCH(descend)(tops, codes, shift, roots, first, count, positions);
}

}  // namespace kilter::kernels
#endif
