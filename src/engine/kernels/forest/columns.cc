#include "engine/kernels/forest/columns.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "base/floats.h"

namespace kilter::kernels {
namespace {

constexpr size_t kGroup = Columns::kGroup;
constexpr size_t kMaxSetTableBytes = size_t{256} << 20;

// The splits that read one feature in one way.
struct Source {
  uint32_t feature;
  Forest::Reading reading;
  std::vector<uint32_t> splits;
};

struct Lane {
  const Source* source;
  std::vector<double> thresholds;
  uint32_t missing_rank;
  bool twinned;
};

// "Less than minus infinity" has no threshold at or below which a value goes left: it is the empty set.
bool tests_a_set(const Forest::Split& split) {
  return split.test == Forest::Test::kMember ||
         (split.test == Forest::Test::kLess && split.threshold == -kInfinity);
}

std::vector<Source> find_sources(const Forest& forest, bool of_sets) {
  std::vector<Source> sources;
  std::unordered_map<uint64_t, size_t> places;
  for (uint32_t i = 0; i < forest.splits.size(); ++i) {
    const Forest::Split& split = forest.splits[i];
    if (tests_a_set(split) != of_sets) continue;
    const uint64_t key = uint64_t{split.feature} << 8 | static_cast<uint8_t>(split.reading);
    const auto [place, added] = places.try_emplace(key, sources.size());
    if (added) sources.push_back({split.feature, split.reading});
    sources[place->second].splits.push_back(i);
  }
  return sources;
}

// Also gives each of the source's splits its cut.
Lane rank_thresholds(const Forest& forest, const Source& source, bool doubles,
                     std::vector<Columns::Test>& tests) {
  std::vector<std::pair<double, uint32_t>> limits;
  limits.reserve(source.splits.size());
  for (const uint32_t i : source.splits) {
    const Forest::Split& split = forest.splits[i];
    const double limit = split.test == Forest::Test::kLess ? next_down(split.threshold) : split.threshold;
    limits.emplace_back(doubles ? limit : round_down<float>(limit), i);
  }
  std::ranges::sort(limits, {}, [](const auto& entry) { return entry.first; });

  Lane lane{&source, {}, 0, false};
  bool any_missing_left = false;
  uint32_t lowest_missing_left = 0;
  for (const auto& [limit, i] : limits) {
    if (lane.thresholds.empty() || lane.thresholds.back() != limit) lane.thresholds.push_back(limit);
    const uint32_t cut = tests[i].cut = static_cast<uint32_t>(lane.thresholds.size());
    if (!forest.splits[i].missing_left) {
      lane.missing_rank = cut;
    } else if (!std::exchange(any_missing_left, true)) {
      lowest_missing_left = cut;
    }
  }
  lane.twinned = any_missing_left && lowest_missing_left <= lane.missing_rank;
  if (lane.twinned) lane.missing_rank = 0;
  return lane;
}

void add_lane(const Lane& lane, Columns& columns) {
  const auto index = static_cast<uint32_t>(columns.lanes());
  const size_t count = lane.thresholds.size();
  if (lane.source->reading != Forest::Reading::kPlain) columns.reread_lanes.push_back(index);
  if (count > Columns::kMaxNarrow) columns.wide_lanes.push_back(index);
  columns.features.push_back(lane.source->feature);
  columns.readings.push_back(lane.source->reading);
  columns.first_key.push_back(static_cast<int32_t>(columns.thresholds.size()));
  columns.threshold_count.push_back(static_cast<int32_t>(count));
  columns.missing_rank.push_back(static_cast<int32_t>(lane.missing_rank));
  columns.max_code = std::max(columns.max_code, static_cast<uint32_t>(count));
  columns.thresholds.insert(columns.thresholds.end(), lane.thresholds.begin(), lane.thresholds.end());
  columns.thresholds.resize(round_up(columns.thresholds.size() + 1, kGroup), kInfinity);
}

void add_separators(Columns& columns) {
  const auto count_for = [&](size_t lane) -> size_t {
    const auto thresholds = static_cast<size_t>(columns.threshold_count[lane]);
    return thresholds > Columns::kMaxNarrow ? 0 : thresholds / kGroup;
  };
  columns.separator_rows = {0};
  for (size_t first = 0; first < columns.lanes(); first += kGroup) {
    size_t rows = 0;
    for (size_t lane = first; lane < first + kGroup; ++lane) rows = std::max(rows, count_for(lane));
    for (size_t row = 0; row < rows; ++row) {
      for (size_t lane = first; lane < first + kGroup; ++lane) {
        const size_t key = columns.first_key[lane] + (row + 1) * kGroup - 1;
        columns.separators.push_back(row < count_for(lane) ? columns.keys[key]
                                                           : static_cast<float>(kInfinity));
      }
    }
    columns.separator_rows.push_back(static_cast<uint32_t>(columns.separators.size() / kGroup));
  }
}

void plan_lanes(const Forest& forest, Columns& columns, std::vector<Columns::Test>& tests) {
  const std::vector<Source> sources = find_sources(forest, false);
  std::vector<Lane> lanes;
  lanes.reserve(sources.size());
  for (const Source& source : sources)
    lanes.push_back(rank_thresholds(forest, source, columns.doubles, tests));
  // In feature order, so that neighbouring lanes read the same cache lines of a row.
  std::ranges::sort(lanes, {}, [](const Lane& lane) {
    return std::tuple(!lane.twinned, lane.source->feature, lane.source->reading);
  });

  const size_t padded = round_up(lanes.size(), kGroup);
  for (const Lane& lane : lanes) {
    for (const uint32_t i : lane.source->splits) {
      const bool twin = lane.twinned && !forest.splits[i].missing_left;
      tests[i].column = static_cast<uint32_t>(columns.lanes() + (twin ? padded : 0));
    }
    add_lane(lane, columns);
  }
  const Source filler{0, Forest::Reading::kPlain};
  while (columns.lanes() < padded) add_lane({&filler}, columns);
  columns.twins = round_up(std::ranges::count_if(lanes, &Lane::twinned), kGroup);
  columns.count = padded + columns.twins;
  columns.keys.assign(columns.thresholds.begin(), columns.thresholds.end());
  add_separators(columns);

  std::set<uint32_t> lines;
  for (const uint32_t feature : columns.features)
    lines.insert(feature * (columns.doubles ? 8 : 4) / kCacheLine * kCacheLine);
  columns.row_lines.assign(lines.begin(), lines.end());
}

bool plan_sets(const Forest& forest, const Source& source, Columns& columns,
               std::vector<Columns::Test>& tests) {
  Columns::SetTable table{source.feature, source.reading, static_cast<uint32_t>(columns.count)};
  std::map<std::pair<std::vector<double>, bool>, uint32_t> numbers;
  for (const uint32_t i : source.splits) {
    const Forest::Split& split = forest.splits[i];
    std::vector<double> members;
    if (split.test == Forest::Test::kMember) members = forest.sets[split.set];
    const auto [entry, added] = numbers.try_emplace({std::move(members), split.missing_left}, numbers.size());
    if (added)
      table.members.insert(table.members.end(), entry->first.first.begin(), entry->first.first.end());
    tests[i] = {table.first_column + entry->second, 1};
  }
  std::ranges::sort(table.members);
  table.members.erase(std::ranges::unique(table.members).begin(), table.members.end());
  table.row_bytes = round_up(numbers.size(), kGroup) / 8;
  const size_t bytes = (table.members.size() + 2) * table.row_bytes;
  if (bytes > kMaxSetTableBytes) return false;

  // The padding is for vector loads of the last row.
  table.bits.assign(bytes + 8, 0xff);
  for (const auto& [set, number] : numbers) {
    const auto send_left = [&](size_t row) {
      table.bits[row * table.row_bytes + number / 8] &= ~(1U << number % 8);
    };
    for (const double member : set.first) {
      send_left(std::ranges::lower_bound(table.members, member) - table.members.begin());
    }
    if (set.second) send_left(table.members.size() + 1);
  }
  columns.count += table.row_bytes * 8;
  columns.set_tables.push_back(std::move(table));
  return true;
}

}  // namespace

std::optional<Columns> Columns::plan(const Forest& forest, DType input, std::vector<Test>& tests) {
  Columns columns{.forest = &forest, .doubles = input == DType::kFloat64};
  tests.resize(forest.splits.size());
  plan_lanes(forest, columns, tests);
  for (const Source& source : find_sources(forest, true)) {
    if (!plan_sets(forest, source, columns, tests)) return std::nullopt;
  }
  columns.first_byte_column = {0};
  for (size_t column = 0; column < columns.count; ++column) {
    const bool ranked = column < columns.lanes() + columns.twins;
    const size_t windows =
        ranked ? ceil_div(columns.threshold_count[column % columns.lanes()], kMaxNarrow) : 1;
    columns.first_byte_column.push_back(columns.first_byte_column.back() + static_cast<uint32_t>(windows));
  }
  return columns;
}

}  // namespace kilter::kernels
