#include "pairing/layouts.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/text.h"

namespace kilter {
namespace {

constexpr size_t kMostAxes = 16;

bool could_equal(const Dim& a, const Dim& b) { return !a.known() || !b.known() || a.size == b.size; }

bool has_channels(size_t rank) { return rank >= 3 && rank <= 5; }

AxisMap map_for(Layout layout, size_t rank) {
  if (layout == Layout::kSame) return {};
  return layout == Layout::kChannelsLast ? AxisMap::to_channels_last(rank) : AxisMap::to_channels_first(rank);
}

const Dim& source_of(const Dims& dims, const AxisMap& map, size_t axis) {
  return dims[map.changes_nothing() ? axis : map.sources[axis]];
}

// A model with a fixed batch is fed in pieces, so the first axis of an input need not agree.
bool fits(const Sides& sides, const Dims& from, const Dims& to, const AxisMap& map) {
  for (size_t axis = sides.noun == "input" && to.size() > 1 ? 1 : 0; axis < to.size(); ++axis) {
    if (!could_equal(source_of(from, map, axis), to[axis])) return false;
  }
  return true;
}

// How many sizes that both models declare it lines up.
int evidence_for(const AxisMap& map, const Slot& reference, const Slot& candidate, size_t rank) {
  const Dims from = reference.port.dims.value_or(Dims{});
  const Dims to = candidate.port.dims.value_or(Dims{});
  if (from.size() != rank || to.size() != rank) return 0;
  int count = 0;
  for (size_t axis = 1; axis < rank; ++axis) count += source_of(from, map, axis).known() && to[axis].known();
  return count;
}

std::vector<Layout> likeliest_layouts(const Sides& sides, const Slot& reference, const Slot& candidate) {
  const Dims from = reference.dims().value();
  const Dims to = candidate.dims().value();
  std::vector<Layout> best;
  int most = 0;
  for (const Layout layout : {Layout::kSame, Layout::kChannelsLast, Layout::kChannelsFirst}) {
    if (layout != Layout::kSame && !has_channels(from.size())) break;
    const AxisMap map = map_for(layout, from.size());
    const int evidence = evidence_for(map, reference, candidate, from.size());
    if (!fits(sides, from, to, map) || evidence < most) continue;
    if (std::exchange(most, evidence) < evidence) best.clear();
    best.push_back(layout);
  }
  return best;
}

// The axes that are not of size 1, in their new order. Layouts that agree on it give the same array.
std::vector<int> order_of_elements(const Dims& dims, Layout layout) {
  const AxisMap map = map_for(layout, dims.size());
  std::vector<int> order;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const int source = map.changes_nothing() ? static_cast<int>(axis) : map.sources[axis];
    if (dims[source].size != 1) order.push_back(source);
  }
  return order;
}

bool conventions_differ(const Sides& sides) {
  using enum Endpoint::Format;
  const auto [low, high] = std::minmax(sides.reference.format, sides.candidate.format);
  return low == kOnnx && high == kTflite;
}

[[noreturn]] void refuse_to_choose(const Sides& sides, const Slot& reference, const Slot& candidate) {
  const bool describes_reference = sides.reference.format == Endpoint::Format::kTflite &&
                                   sides.candidate.format != Endpoint::Format::kTflite;
  const std::string described = (describes_reference ? sides.reference : sides.candidate).file.filename();
  const auto flag = [&](std::string_view word) {
    return "--layout " + printable(shell_word(fmt::format("{}={}", reference.port.name, word)));
  };
  fail(
      "the {} {} and the candidate's {} fit in more than one layout, and shapes give no hint. Choose one:\n"
      "  {}  channels are last in {}, first in the other\n"
      "  {}  the other way round\n"
      "  {}  both have the same order",
      sides.noun, reference.describe(), candidate.describe(), flag("nhwc"), printable(described),
      flag("nchw"), flag("same"));
}

// Keeps the earliest axes that it can, so that a batch stays a batch.
bool choose_kept(const Dims& longer, const Dims& shorter, size_t next, std::vector<int>& kept) {
  if (longer.size() - next < shorter.size() - kept.size()) return false;
  if (next == longer.size()) return true;
  if (kept.size() < shorter.size() && could_equal(longer[next], shorter[kept.size()])) {
    kept.push_back(static_cast<int>(next));
    if (choose_kept(longer, shorter, next + 1, kept)) return true;
    kept.pop_back();
  }
  const bool can_be_one = longer[next].size == 1 || (next == 0 && !longer[0].known());
  return can_be_one && choose_kept(longer, shorter, next + 1, kept);
}

}  // namespace

std::optional<AxisMap> across_ones(const Dims& from, const Dims& to) {
  if (from.size() < to.size()) {
    const std::optional<AxisMap> back = across_ones(to, from);
    return back ? std::optional(back->inverse()) : std::nullopt;
  }
  AxisMap map{.from_rank = from.size()};
  if (from.size() > kMostAxes || !choose_kept(from, to, 0, map.sources)) return std::nullopt;
  return map;
}

bool could_arrange(const Sides& sides, const Slot& reference, const Slot& candidate) {
  const std::optional<Dims> from = reference.dims();
  const std::optional<Dims> to = candidate.dims();
  if (!from || !to) return true;
  if (from->size() != to->size()) return across_ones(*from, *to).has_value();
  return !likeliest_layouts(sides, reference, candidate).empty();
}

std::optional<AxisMap> arrange(const Sides& sides, const Slot& reference, const Slot& candidate) {
  const std::optional<Dims> from = reference.dims();
  const std::optional<Dims> to = candidate.dims();
  // Two runs of one file have no excuse for different shapes.
  if (!from || !to || same_file(sides.reference.file, sides.candidate.file)) return AxisMap{};
  const size_t rank = from->size();

  std::vector names{reference.port.name, candidate.port.name, reference.detail.other_name,
                    candidate.detail.other_name};
  std::erase(names, "");
  if (const auto given = sides.rules.layout(sides.reference, sides.candidate, names)) {
    const bool can_move = has_channels(rank) && rank == to->size();
    if (can_move && fits(sides, *from, *to, map_for(*given, rank))) return map_for(*given, rank);
    if (*given != Layout::kSame) {
      fail("--layout does not fit the {} {} and the candidate's {}", sides.noun, reference.describe(),
           candidate.describe());
    }
    if (can_move) return std::nullopt;
  }
  if (rank != to->size()) return across_ones(*from, *to);

  const std::vector<Layout> layouts = likeliest_layouts(sides, reference, candidate);
  if (layouts.empty()) return std::nullopt;
  const auto is_like_first = [&](Layout layout) {
    return order_of_elements(*from, layout) == order_of_elements(*from, layouts[0]);
  };
  if (std::ranges::all_of(layouts, is_like_first)) return map_for(layouts[0], rank);
  const auto general = sides.rules.layout(sides.reference, sides.candidate, std::array{std::string()});
  if (general && std::ranges::count(layouts, *general) > 0) return map_for(*general, rank);
  if (layouts[0] == Layout::kSame && !conventions_differ(sides)) return AxisMap{};
  refuse_to_choose(sides, reference, candidate);
}

}  // namespace kilter
