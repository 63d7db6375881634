#include "engine/kernels/forest/encode.h"

#include <algorithm>
#include <bit>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/forest/encode.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace kilter::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t kGroup = Columns::kGroup;
using Keys = hn::CappedTag<float, kGroup>;
using Ints = hn::RebindToSigned<Keys>;
constexpr size_t kLanes = hn::MaxLanes(Keys());

// A block is transposed a tile at a time. The odd stride spreads a tile over the cache's sets.
constexpr size_t kTileLanes = 8;
constexpr size_t kTileStride = kBlockRows + kGroup;

// Values on their way to ranks: the lanes of one row, or one lane of many rows.
template <class T>
struct Work {
  Work(Carver& scratch, size_t values_count, size_t count)
      : values(scratch.take<T>(values_count)),
        keys(scratch.take<float>(count)),
        places(scratch.take<int32_t>(count)) {}

  T* values;
  float* keys;
  int32_t* places;  // indices into Columns::keys
};

// How many of the sorted `items` are less than `value`. It has no branch to mispredict.
size_t count_below(const double* items, size_t count, double value) {
  size_t first = 0;
  for (; count > 1; count -= count / 2) first += items[first + count / 2 - 1] < value ? count / 2 : 0;
  return first + (count == 1 && items[first] < value ? 1 : 0);
}

HWY_INLINE hn::Vec<Keys> load_keys(const float* values) { return hn::Load(Keys(), values); }

HWY_INLINE hn::Vec<Keys> load_keys(const double* values) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(Keys(), static_cast<float>(*values));
#else
  const hn::Half<Keys> half;
  const hn::Rebind<double, decltype(half)> wide;
  return hn::Combine(Keys(), hn::DemoteTo(half, hn::Load(wide, values + kLanes / 2)),
                     hn::DemoteTo(half, hn::Load(wide, values)));
#endif
}

HWY_INLINE hn::Vec<Ints> count_if_less(hn::Vec<Ints> count, hn::Vec<Keys> separator, hn::Vec<Keys> key) {
  return hn::Sub(count, hn::BitCast(Ints(), hn::VecFromMask(Keys(), hn::Lt(separator, key))));
}

HWY_INLINE size_t count_in_group(const float* group, float key) {
  const auto wanted = hn::Set(Keys(), key);
#if HWY_TARGET == HWY_AVX2
  // One pack saves a second mask extraction. The order of the lanes does not matter to a count.
  const hn::Repartition<int16_t, Keys> halves;
  const hn::Repartition<int8_t, Keys> bytes;
  const auto less = [&](size_t at) HWY_ATTR {
    return hn::BitCast(Ints(), hn::VecFromMask(Keys(), hn::Lt(hn::Load(Keys(), group + at), wanted)));
  };
  return hn::CountTrue(bytes,
                       hn::MaskFromVec(hn::BitCast(bytes, hn::ReorderDemote2To(halves, less(0), less(8))))) /
         2;
#else
  size_t count = 0;
  for (size_t at = 0; at < kGroup; at += kLanes)
    count += hn::CountTrue(Keys(), hn::Lt(hn::Load(Keys(), group + at), wanted));
  return count;
#endif
}

// The second level of the search: moves each place from the start of its group to its threshold.
template <class T>
HWY_INLINE void finish_search(const Columns& columns, const T* HWY_RESTRICT values,
                              const float* HWY_RESTRICT keys, int32_t* HWY_RESTRICT places, size_t count) {
  const float* all_keys = columns.keys.data();
  const double* thresholds = columns.thresholds.data();
  HWY_UNROLL(4)
  for (size_t i = 0; i < count; ++i) {
    places[i] += static_cast<int32_t>(count_in_group(all_keys + static_cast<uint32_t>(places[i]), keys[i]));
  }
  if constexpr (std::is_same_v<T, float>) return;
  // Rounding keeps order, so float32 keys settle all but the thresholds that round as the value does.
  // Comparing bits is cheaper than comparing floats; the shift drops the sign, for the two zeros.
  HWY_UNROLL(4)
  for (size_t i = 0; i < count; ++i) {
    const auto key = std::bit_cast<uint32_t>(all_keys[static_cast<uint32_t>(places[i])]);
    if (HWY_LIKELY((key ^ std::bit_cast<uint32_t>(keys[i])) << 1 != 0)) continue;
    while (thresholds[places[i]] < values[i]) ++places[i];
  }
}

int32_t search_wide(const Columns& columns, size_t lane, double value) {
  const int32_t first = columns.first_key[lane];
  return first +
         static_cast<int32_t>(count_below(&columns.thresholds[first], columns.threshold_count[lane], value));
}

template <class T>
const uint8_t* find_set_bits(const Columns& columns, const Columns::SetTable& table, const std::byte* row) {
  const double value = columns.forest->read(table.reading, reinterpret_cast<const T*>(row)[table.feature]);
  const size_t members = table.members.size();
  size_t index = count_below(table.members.data(), members, value);
  if (index == members || table.members[index] != value) index = std::isnan(value) ? members + 1 : members;
  return &table.bits[index * table.row_bytes];
}

template <class T>
void encode_row_as(const Columns& columns, const std::byte* row, int shift, int32_t* HWY_RESTRICT codes,
                   Carver scratch) {
  const size_t lanes = columns.lanes();
  const Work<T> work(scratch, lanes, lanes);
  const uint32_t* features = columns.features.data();
  for (const uint32_t offset : columns.row_lines) __builtin_prefetch(row + offset);
  for (size_t first = 0; first < lanes; first += kGroup) {
    HWY_UNROLL(16)
    for (size_t i = 0; i < kGroup; ++i)
      work.values[first + i] = reinterpret_cast<const T*>(row)[features[first + i]];
  }
  for (const uint32_t lane : columns.reread_lanes) {
    work.values[lane] = static_cast<T>(columns.forest->read(columns.readings[lane], work.values[lane]));
  }

  for (size_t group = 0; group < lanes / kGroup; ++group) {
    const float* begin = columns.separators.data() + columns.separator_rows[group] * kGroup;
    const float* end = columns.separators.data() + columns.separator_rows[group + 1] * kGroup;
    constexpr size_t kVectors = kGroup / kLanes;
    hn::Vec<Keys> key[kVectors];
    hn::Vec<Ints> below[kVectors];
    HWY_UNROLL(16)
    for (size_t v = 0; v < kVectors; ++v) {
      key[v] = load_keys(work.values + group * kGroup + v * kLanes);
      below[v] = hn::Zero(Ints());
    }
    for (const float* separator = begin; separator != end; separator += kGroup) {
      HWY_UNROLL(16)
      for (size_t v = 0; v < kVectors; ++v)
        below[v] = count_if_less(below[v], hn::Load(Keys(), separator + v * kLanes), key[v]);
    }
    HWY_UNROLL(16)
    for (size_t v = 0; v < kVectors; ++v) {
      const size_t lane = group * kGroup + v * kLanes;
      hn::Store(key[v], Keys(), work.keys + lane);
      hn::Store(hn::Add(hn::Load(Ints(), &columns.first_key[lane]), hn::ShiftLeft<4>(below[v])), Ints(),
                work.places + lane);
    }
  }
  finish_search(columns, work.values, work.keys, work.places, lanes);
  for (const uint32_t lane : columns.wide_lanes)
    work.places[lane] = search_wide(columns, lane, work.values[lane]);

  for (size_t lane = 0; lane < lanes; lane += kLanes) {
    const auto rank =
        hn::Sub(hn::Load(Ints(), work.places + lane), hn::Load(Ints(), &columns.first_key[lane]));
    const auto missing = hn::RebindMask(Ints(), hn::IsNaN(hn::Load(Keys(), work.keys + lane)));
    const auto code = [&](const int32_t& if_missing) HWY_ATTR {
      return hn::ShiftLeftSame(hn::IfThenElse(missing, hn::Load(Ints(), &if_missing), rank), shift);
    };
    hn::Store(code(columns.missing_rank[lane]), Ints(), codes + lane);
    if (lane < columns.twins) hn::Store(code(columns.threshold_count[lane]), Ints(), codes + lanes + lane);
  }

  const auto lane_bits = hn::Shl(hn::Set(Ints(), 1), hn::Iota(Ints(), 0));
  for (const Columns::SetTable& table : columns.set_tables) {
    const uint8_t* bits = find_set_bits<T>(columns, table, row);
    for (size_t byte = 0; byte < table.row_bytes; byte += kGroup / 8) {
      const int32_t word = bits[byte] | bits[byte + 1] << 8;
      HWY_UNROLL(16)
      for (size_t bit = 0; bit < kGroup; bit += kLanes) {
        const auto right = hn::TestBit(hn::Set(Ints(), word >> bit), lane_bits);
        hn::Store(hn::IfThenElseZero(right, hn::Set(Ints(), 1 << shift)), Ints(),
                  codes + table.first_column + byte * 8 + bit);
      }
    }
  }
}

// Writes one lane's ranks as the byte columns of `column`.
template <class T>
void store_windows(const Columns& columns, const Work<T>& work, size_t lane, size_t column,
                   int32_t if_missing, size_t rows, int8_t* HWY_RESTRICT codes) {
  const hn::Rebind<int8_t, Ints> bytes;
  int32_t floor = 128;
  for (size_t at = columns.first_byte_column[column]; at < columns.first_byte_column[column + 1]; ++at) {
    const auto origin = hn::Set(Ints(), columns.first_key[lane] + floor);
    const auto missing_code = hn::Set(Ints(), if_missing - floor);
    for (size_t row = 0; row < rows; row += kLanes) {
      const auto missing = hn::RebindMask(Ints(), hn::IsNaN(hn::Load(Keys(), work.keys + row)));
      const auto code =
          hn::IfThenElse(missing, missing_code, hn::Sub(hn::Load(Ints(), work.places + row), origin));
      // Saturation clamps the rank to this window.
      hn::Store(hn::DemoteTo(bytes, code), bytes, codes + at * kBlockRows + row);
    }
    floor += static_cast<int32_t>(Columns::kMaxNarrow);
  }
}

template <class T>
void encode_lane(const Columns& columns, const Work<T>& work, size_t lane, size_t rows, int8_t* codes) {
  const auto thresholds = static_cast<size_t>(columns.threshold_count[lane]);
  if (thresholds == 0) return;
  T* values = work.values + lane % kTileLanes * kTileStride;
  if (const Forest::Reading reading = columns.readings[lane]; reading != Forest::Reading::kPlain) {
    for (size_t row = 0; row < rows; ++row)
      values[row] = static_cast<T>(columns.forest->read(reading, values[row]));
  }
  const float* lane_keys = &columns.keys[columns.first_key[lane]];
  const bool wide = thresholds > Columns::kMaxNarrow;
  constexpr size_t kVectors = 4;
  for (size_t row = 0; row < rows; row += kVectors * kLanes) {
    hn::Vec<Keys> key[kVectors];
    hn::Vec<Ints> below[kVectors];
    HWY_UNROLL(4)
    for (size_t v = 0; v < kVectors; ++v) {
      key[v] = load_keys(values + row + v * kLanes);
      below[v] = hn::Zero(Ints());
    }
    for (size_t last = kGroup - 1; last < thresholds && !wide; last += kGroup) {
      const auto separator = hn::Set(Keys(), lane_keys[last]);
      HWY_UNROLL(4)
      for (size_t v = 0; v < kVectors; ++v) below[v] = count_if_less(below[v], separator, key[v]);
    }
    HWY_UNROLL(4)
    for (size_t v = 0; v < kVectors; ++v) {
      hn::Store(key[v], Keys(), work.keys + row + v * kLanes);
      hn::Store(hn::Add(hn::Set(Ints(), columns.first_key[lane]), hn::ShiftLeft<4>(below[v])), Ints(),
                work.places + row + v * kLanes);
    }
  }
  if (wide) {
    for (size_t row = 0; row < rows; ++row) work.places[row] = search_wide(columns, lane, values[row]);
  } else {
    finish_search(columns, values, work.keys, work.places, rows);
  }
  store_windows(columns, work, lane, lane, columns.missing_rank[lane], rows, codes);
  if (lane < columns.twins) {
    store_windows(columns, work, lane, columns.lanes() + lane, columns.threshold_count[lane], rows, codes);
  }
}

template <class T>
void encode_sets(const Columns& columns, const Columns::SetTable& table, Rows rows, size_t padded,
                 int8_t* codes) {
  const hn::CappedTag<int8_t, kRowGranule> bytes;
  const uint8_t* bits[kBlockRows];
  for (size_t row = 0; row < rows.count; ++row) bits[row] = find_set_bits<T>(columns, table, rows.row(row));
  HWY_ALIGN_MAX int8_t eight_sets[kBlockRows] = {};
  for (size_t byte = 0; byte < table.row_bytes; ++byte) {
    HWY_UNROLL(4)
    for (size_t row = 0; row < rows.count; ++row) eight_sets[row] = static_cast<int8_t>(bits[row][byte]);
    int8_t* out = codes + (columns.first_byte_column[table.first_column] + byte * 8) * kBlockRows;
    for (size_t bit = 0; bit < 8; ++bit, out += kBlockRows) {
      const auto mask = hn::Set(bytes, static_cast<int8_t>(1U << bit));
      for (size_t row = 0; row < padded; row += hn::Lanes(bytes)) {
        const auto right = hn::TestBit(hn::Load(bytes, eight_sets + row), mask);
        hn::Store(hn::Sub(hn::Set(bytes, -128), hn::VecFromMask(bytes, right)), bytes, out + row);
      }
    }
  }
}

template <class T>
HWY_NOINLINE void transpose_tile(const Columns& columns, size_t first_lane, Rows rows, T* HWY_RESTRICT tile) {
  size_t features[kTileLanes];
  std::copy_n(&columns.features[first_lane], kTileLanes, features);
  // The hardware does not prefetch across strides this long.
  const size_t upcoming = columns.features[std::min(first_lane + 2 * kTileLanes, columns.lanes()) - 1];
  for (size_t row = 0; row < rows.count; ++row) {
    const T* values = reinterpret_cast<const T*>(rows.row(row));
    __builtin_prefetch(values + upcoming, 0, 2);
    HWY_UNROLL(8)
    for (size_t i = 0; i < kTileLanes; ++i) tile[i * kTileStride + row] = values[features[i]];
  }
}

template <class T>
void encode_block_as(const Columns& columns, Rows rows, int8_t* codes, Carver scratch) {
  const size_t padded = round_up(rows.count, kRowGranule);
  const Work<T> work(scratch, kTileLanes * kTileStride, kBlockRows);
  std::fill_n(work.values, kTileLanes * kTileStride, 0);
  for (size_t first = 0; first < columns.lanes(); first += kTileLanes) {
    transpose_tile(columns, first, rows, work.values);
    for (size_t lane = first; lane < first + kTileLanes; ++lane)
      encode_lane(columns, work, lane, padded, codes);
  }
  for (const Columns::SetTable& table : columns.set_tables)
    encode_sets<T>(columns, table, rows, padded, codes);
}

}  // namespace

void encode_row(const Columns& columns, const std::byte* row, int shift, uint32_t* codes,
                std::byte* scratch) {
  const auto encode = columns.doubles ? encode_row_as<double> : encode_row_as<float>;
  encode(columns, row, shift, reinterpret_cast<int32_t*>(codes), Carver(scratch));
}

void encode_block(const Columns& columns, Rows rows, int8_t* codes, std::byte* scratch) {
  (columns.doubles ? encode_block_as<double> : encode_block_as<float>)(columns, rows, codes, Carver(scratch));
}

}  // namespace kilter::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kilter::kernels {

HWY_EXPORT(encode_row);
HWY_EXPORT(encode_block);

size_t encode_scratch_bytes(const Columns& columns) {
  const size_t values = std::max(columns.lanes(), Columns::kGroup * kBlockRows);
  return values * sizeof(double) + std::max(columns.lanes(), kBlockRows) * (sizeof(float) + sizeof(int32_t));
}

void encode_row(const Columns& columns, const std::byte* row, int shift, uint32_t* codes,
                std::byte* scratch) {
  HWY_DYNAMIC_DISPATCH(encode_row)(columns, row, shift, codes, scratch);
}

void encode_block(const Columns& columns, Rows rows, int8_t* codes, std::byte* scratch) {
  HWY_DYNAMIC_DISPATCH(encode_block)(columns, rows, codes, scratch);
}

}  // namespace kilter::kernels
#endif
