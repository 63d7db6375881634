#include "inputs/shape_planner.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "base/text.h"
#include "inputs/recipe.h"

namespace kilter {
namespace {

// Marks a dimension that nothing fixes.
constexpr int64_t kOpen = -1;

constexpr int64_t kUsualSide = 224;

// The sizes that models tend to be exported at, nearest first.
std::vector<int64_t> sizes_near(int64_t wish) {
  std::vector<int64_t> sizes{197, 200,  227,  250,  257,  299,  300,  500,
                             513, 1000, 1500, 2048, 3000, 4096, 8000, 16000};
  for (int64_t size = 2; size <= 1024; size += size < 160 ? 1 : 16) sizes.push_back(size);
  std::ranges::sort(sizes, {}, [&](int64_t size) { return std::pair(std::abs(size - wish), size); });
  return sizes;
}

bool has_word(const std::string& text, std::string_view word) {
  return ascii_lower(text).find(word) != std::string::npos;
}

// Masks and indices get values, so that positions which follow from them can be checked.
Tensor probe_for(const Port& port, const InputUse& use, const Shape& shape) {
  const bool is_index = use.role == InputUse::Role::kIndex && !use.unclear && use.high >= 2;
  if ((!is_index && !is_mask(port, use)) || is_floating(port.dtype) || element_count(shape) > (1 << 17))
    return Tensor::view(DType::kBool, shape, nullptr);
  Tensor probe(DType::kFloat64, shape);
  std::ranges::fill(probe.values<double>(), is_index ? use.high : !use.hides_ones);
  return probe;
}

void add_note(std::string note, ShapePlanner::Plan& plan) {
  if (std::ranges::count(plan.notes, note) == 0) plan.notes.push_back(std::move(note));
}

}  // namespace

ShapePlanner::ShapePlanner(InputShapes shapes, const ShapeSettings& settings,
                           const std::vector<TargetGraph>& graphs)
    : shapes_(std::move(shapes)),
      graphs_(graphs),
      uses_(common_uses(graphs)),
      usual_length_(settings.sequence_length) {
  if (settings.length_given) fixed_length_ = settings.sequence_length;
  const std::vector<Shape> fixed = shapes_.choose([](size_t, size_t) { return kOpen; });
  const bool convolves = std::ranges::any_of(graphs, &TargetGraph::convolves);
  for (size_t input = 0; input < fixed.size(); ++input) sort_axes(input, fixed[input], convolves);
  for (const TargetGraph& graph : graphs) {
    for (size_t input = 0; input < fixed.size(); ++input) {
      const Dims dims = graph.link(input).port.dims.value_or(Dims{});
      const bool is_open = !axes_[input].empty() && axes_[input][0] == Axis::kBatch;
      if (is_open && !dims.empty() && dims[0].size > 0 && !fixed_batch_) fixed_batch_ = dims[0].size;
    }
  }
}

void ShapePlanner::sort_axes(size_t input, const Shape& fixed, bool convolves) {
  const Port& port = shapes_.ports()[input];
  const InputUse& use = uses_[input];
  const Dims dims = port.dims.value_or(Dims{});
  std::vector<Axis>& axes = axes_.emplace_back(dims.size(), Axis::kFixed);
  const bool is_named_cache = dims.size() >= 3 &&
                              (has_word(port.name, "past") || has_word(port.name, "cache")) &&
                              !has_word(port.name, "encoder");
  const bool is_picture = convolves && dims.size() == 4 && !fixed_length_;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis].known()) continue;
    Axis& kind = axes[axis];
    const bool is_mask_input = is_mask(port, use);
    if (use.sizes.contains(axis)) {
      kind = Axis::kWeighed;
    } else if (convolves && (has_word(dims[axis].symbol, "height") || has_word(dims[axis].symbol, "width"))) {
      kind = has_word(dims[axis].symbol, "height") ? Axis::kHeight : Axis::kWidth;
    } else if (shapes_.is_batch(input, axis)) {
      kind = Axis::kBatch;
    } else if (use.cache_axis ? use.cache_axis == axis : is_named_cache && !is_mask_input) {
      kind = Axis::kPast;
    } else if (is_picture) {
      kind = std::ranges::count(axes, Axis::kHeight) == 0 ? Axis::kHeight : Axis::kWidth;
    } else {
      kind = Axis::kLength;
    }
    if (fixed[axis] == kOpen) continue;
    // What the user gave for one input holds for its like in the others.
    if (kind == Axis::kLength && !fixed_length_ && !is_mask_input) fixed_length_ = fixed[axis];
    if (kind == Axis::kPast && !fixed_past_) fixed_past_ = fixed[axis];
    kind = Axis::kFixed;
  }
}

bool ShapePlanner::has(Axis axis) const {
  return std::ranges::any_of(
      axes_, [&](const std::vector<Axis>& axes) { return std::ranges::count(axes, axis) > 0; });
}

std::vector<ShapePlanner::Dial> ShapePlanner::dials() const {
  std::vector<Dial> dials;
  if (has(Axis::kLength) && !fixed_length_) dials.push_back({Axis::kLength, "length"});
  if (has(Axis::kHeight) || has(Axis::kWidth)) dials.push_back({Axis::kHeight, "image size"});
  if (dials.empty() && has(Axis::kBatch) && !fixed_batch_) dials.push_back({Axis::kBatch, "first axis"});
  return dials;
}

ShapePlanner::Sizes ShapePlanner::with(Sizes sizes, const Dial& dial, int64_t size) {
  if (dial.axis == Axis::kBatch) {
    sizes.batch = size;
  } else if (dial.axis == Axis::kHeight) {
    sizes.height = sizes.width = size;
  } else {
    if (sizes.past == sizes.length) sizes.past = size;
    sizes.length = size;
  }
  return sizes;
}

int64_t ShapePlanner::size_on(const Sizes& sizes, const Dial& dial) {
  if (dial.axis == Axis::kBatch) return sizes.batch;
  return dial.axis == Axis::kHeight ? sizes.height : sizes.length;
}

std::vector<ShapePlanner::Sizes> ShapePlanner::wishes() const {
  std::vector<Sizes> wishes{{2, 11, 4, 96, 128}, {1, 70, 9, kUsualSide, kUsualSide}, {3, 5, 17, 160, 64}};
  if (std::ranges::count(dials(), Axis::kBatch, &Dial::axis) == std::ssize(dials()) && !has(Axis::kPast)) {
    // Only the batch can change, and small rows are cheap.
    constexpr double kValuesInBatch = 1 << 17;
    double row_values = 1;
    for (const Shape& shape : shapes_of({.length = fixed_length_.value_or(1)}))
      row_values += static_cast<double>(element_count(shape));
    const bool has_tokens =
        has(Axis::kLength) || std::ranges::count(uses_, InputUse::Role::kMask, &InputUse::role) > 0;
    wishes[0].batch =
        has_tokens ? 2 : static_cast<int64_t>(std::clamp(kValuesInBatch / row_values, 2.0, 128.0));
    if (row_values > kValuesInBatch) wishes.pop_back();
  }
  for (Sizes& sizes : wishes) {
    sizes.length = fixed_length_.value_or(sizes.length);
    sizes.past = fixed_past_.value_or(sizes.past);
    if (sizes.batch == fixed_length_ && sizes.batch > 1) sizes.batch = 4;
    sizes.batch = fixed_batch_.value_or(sizes.batch);
  }
  return wishes;
}

std::vector<Shape> ShapePlanner::shapes_of(const Sizes& sizes) const {
  return shapes_.choose([&](size_t input, size_t axis) -> std::optional<int64_t> {
    switch (axes_[input][axis]) {
      case Axis::kBatch: return sizes.batch;
      case Axis::kPast: return sizes.past;
      case Axis::kHeight: return sizes.height;
      case Axis::kWidth: return sizes.width;
      case Axis::kWeighed: return uses_[input].sizes.at(axis);
      default: break;
    }
    if (axis + 1 == axes_[input].size() && std::ranges::count(sizes.totals, input) > 0)
      return sizes.past + sizes.length;
    if (shapes_.is_sum(shapes_.ports()[input].dims.value()[axis])) return std::nullopt;
    return sizes.length;
  });
}

const std::optional<InputAnalysis::Refusal>& ShapePlanner::refusal(size_t graph, const Sizes& sizes) {
  const std::vector<Shape> shapes = shapes_of(sizes);
  const auto [place, is_new] = refusals_.try_emplace({graph, shapes});
  if (is_new) {
    std::vector<Tensor> probes(shapes.size());
    for (size_t input = 0; input < shapes.size(); ++input)
      probes[input] = probe_for(shapes_.ports()[input], uses_[input], shapes[input]);
    place->second = graphs_[graph].refusal(probes);
  }
  return place->second;
}

// The first way to relate the inputs' sizes that the reference takes.
std::optional<ShapePlanner::Sizes> ShapePlanner::arrangement_of(const Sizes& wish) {
  std::vector<Sizes> ways{wish};
  for (size_t mask = 0; mask < wish.totals.size() && wish.totals.size() > 1; ++mask)
    ways.emplace_back(wish).totals = {wish.totals[mask]};
  ways.emplace_back(wish).totals.clear();
  Sizes alike = ways.back();
  alike.past = fixed_past_.value_or(wish.length);
  ways.push_back(alike);
  if (has(Axis::kLength)) ways.push_back(with(alike, {Axis::kHeight}, wish.length));

  std::vector<int64_t> batches{wish.batch, 1, wish.length};
  for (const Port& port : shapes_.ports()) {
    if (port.dims && !port.dims->empty() && port.dims->front().size > 0)
      batches.push_back(port.dims->front().size);
  }
  for (const int64_t batch : batches) {
    for (Sizes& way : ways) {
      way.batch = batch;
      if (!refusal(0, way)) return way;
    }
  }
  return std::nullopt;
}

// A size that is not taken yet, and that suits both the reference and `graph`.
std::optional<ShapePlanner::Sizes> ShapePlanner::nearest(const Sizes& wish, const Dial& dial, size_t graph,
                                                         const std::vector<Sizes>& taken) {
  for (const int64_t size : sizes_near(size_on(wish, dial))) {
    const auto has_it = [&](const Sizes& other) { return size_on(other, dial) == size; };
    if (std::ranges::any_of(taken, has_it) || (dial.axis == Axis::kHeight && size > 1024)) continue;
    Sizes sizes = with(wish, dial, size);
    if (dial.axis != Axis::kBatch) sizes.batch = fixed_batch_.value_or(1);
    if (refusal(graph, sizes) || refusal(0, sizes)) continue;
    const Sizes batched = with(wish, dial, size);
    return refusal(graph, batched) || refusal(0, batched) ? sizes : batched;
  }
  return std::nullopt;
}

ShapePlanner::Sizes ShapePlanner::fit(const Sizes& wish, const std::vector<Sizes>& taken, Plan& plan) {
  Sizes sizes = wish;
  for (size_t input = 0; input < uses_.size() && (has(Axis::kPast) || fixed_past_); ++input) {
    if (is_mask(shapes_.ports()[input], uses_[input])) sizes.totals.push_back(input);
  }
  if (is_hopeless_) return sizes;
  std::optional<Sizes> found = arrangement_of(sizes);
  if (!found) {
    const std::string node = refusal(0, sizes).value().node;
    for (const Dial& dial : dials()) {
      if (!found) found = nearest(sizes, dial, 0, taken);
    }
    if (!found && !taken.empty()) return taken.front();
    for (const Dial& dial : dials()) {
      if (!found) found = arrangement_of(with(sizes, dial, 1));
    }
    is_hopeless_ = !found;
    if (!found) return sizes;
    add_note(fmt::format("Sizes were kept to those that {} of {} takes.", node, graphs_[0].name()), plan);
  }
  keep_within_limits(*found, plan);
  return *found;
}

// A candidate that takes every length up to some limit has a shorter table of positions.
void ShapePlanner::keep_within_limits(Sizes& sizes, Plan& plan) {
  if (!has(Axis::kLength) || fixed_length_) return;
  const Dial dial{Axis::kLength};
  for (size_t graph = 1; graph < graphs_.size(); ++graph) {
    const auto takes = [&](int64_t length) { return !refusal(graph, with(sizes, dial, length)); };
    if (takes(sizes.length) || sizes.length <= 3 || !takes(2) || !takes(3)) continue;
    int64_t longest = 3;
    for (int64_t refused = sizes.length; refused - longest > 1;) {
      const int64_t middle = (longest + refused) / 2;
      (takes(middle) ? longest : refused) = middle;
    }
    if (!takes(longest - 1) || refusal(0, with(sizes, dial, longest))) continue;
    add_note(fmt::format("Longer inputs were left out: {} of {} refuses them, though the reference does not.",
                         refusal(graph, with(sizes, dial, longest + 1)).value().node, graphs_[graph].name()),
             plan);
    sizes = with(sizes, dial, longest);
  }
}

void ShapePlanner::note_rigid_axes(std::vector<Sizes>& chosen, Plan& plan) {
  const auto warn = [&](size_t graph, std::string_view axis, int64_t good, int64_t bad,
                        const Sizes& refused) {
    const InputAnalysis::Refusal& why = refusal(graph, refused).value();
    plan.warnings.push_back(
        {InputWarning::Kind::kRigidAxis, graphs_[graph].index(),
         fmt::format("The {} of {} is declared dynamic, and works at {} but not at {}: {}: {}.", axis,
                     graphs_[graph].name(), good, bad, why.node, why.reason)});
  };
  for (const Dial& dial : dials()) {
    const int64_t first = size_on(chosen[0], dial);
    if (dial.axis == Axis::kBatch && first == 1) continue;  // told of below
    const auto is_first = [&](const Sizes& sizes) { return size_on(sizes, dial) == first; };
    if (const Sizes other = with(chosen[0], dial, first + 1);
        std::ranges::all_of(chosen, is_first) && refusal(0, other))
      warn(0, dial.name, first, first + 1, other);
  }
  const auto note_batch = [&](size_t graph, Sizes sizes) {
    sizes.batch = 1;
    Sizes pair = sizes;
    pair.batch = 2;
    if (shapes_.has_batch_axis() && has(Axis::kBatch) && !refusal(graph, sizes) && refusal(graph, pair) &&
        (graph == 0 || !refusal(0, pair))) {
      warn(graph, "batch", 1, 2, pair);
    }
  };
  for (size_t graph = 0; graph < graphs_.size(); ++graph) {
    note_batch(graph, chosen[0]);
    const auto refused = std::ranges::find_if(chosen, [&](Sizes sizes) {
      sizes.batch = fixed_batch_.value_or(1);
      return refusal(graph, sizes) && !refusal(0, sizes);
    });
    if (refused == chosen.end()) continue;
    Sizes bad = *refused;
    bad.batch = fixed_batch_.value_or(1);
    for (const Dial& dial : dials()) {
      const std::optional<Sizes> good = nearest(bad, dial, graph, {});
      if (!good) continue;
      warn(graph, dial.name, size_on(*good, dial), size_on(bad, dial), bad);
      // It goes first, so that the result shows what works before what does not.
      chosen.insert(chosen.begin(), *good);
      break;
    }
  }
}

ShapePlanner::Plan ShapePlanner::several() {
  Plan plan;
  std::vector<Sizes> chosen;
  for (const Sizes& wish : wishes()) chosen.push_back(fit(wish, chosen, plan));
  if (!is_hopeless_) note_rigid_axes(chosen, plan);
  for (const Sizes& sizes : chosen) {
    if (std::vector<Shape> set = shapes_of(sizes); std::ranges::count(plan.sets, set) == 0)
      plan.sets.push_back(std::move(set));
  }
  return plan;
}

std::vector<Shape> ShapePlanner::usual(int64_t rows) {
  const int64_t length = fixed_length_.value_or(usual_length_);
  Plan ignored;
  const Sizes sizes = fit({1, length, fixed_past_.value_or(length), kUsualSide, kUsualSide}, {}, ignored);
  std::vector<Shape> shapes = shapes_of(sizes);
  for (size_t input = 0; shapes_.has_batch_axis() && input < shapes.size(); ++input) {
    if (!shapes_.ports()[input].dims.value()[0].known()) shapes[input][0] = rows;
  }
  return shapes;
}

}  // namespace kilter
