#include "inputs/recipe.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "base/text.h"
#include "pairing/quantize.h"

namespace kilter {
namespace {

using Kind = Recipe::Kind;
using Role = InputUse::Role;

// Added to a score, it leaves nothing after a softmax, and float16 can still add to it.
constexpr double kPenalty = -1e4;

bool is_named(const Port& port, std::initializer_list<std::string_view> words) {
  const std::string name = ascii_lower(port.name);
  return std::ranges::any_of(words,
                             [&](std::string_view word) { return name.find(word) != std::string::npos; });
}

bool is_integer(DType dtype) {
  return !is_floating(dtype) && dtype != DType::kComplex64 && dtype != DType::kComplex128;
}

bool has_one_for_each_row(const Shape& shape) { return shape.empty() || element_count(shape) == shape[0]; }

// Both of its ends, where it has them, and otherwise a part as wide as `usual`.
Range within(const InputUse& use, Range usual) {
  const double width = usual.high - usual.low;
  if (std::isfinite(use.low) && std::isfinite(use.high)) return {use.low, use.high};
  const Range overlap{std::max(usual.low, use.low), std::min(usual.high, use.high)};
  if (overlap.high - overlap.low >= width / 4) return overlap;
  if (use.low > usual.low) return {use.low, std::min(use.high, use.low + width)};
  return {std::max(use.low, use.high - width), use.high};
}

Recipe numbers(DType dtype, Range range, bool whole, std::string reason) {
  if ((whole && std::ceil(range.low) <= range.high) || is_integer(dtype)) {
    const auto [least, most] = is_integer(dtype) ? limits_of(dtype) : std::pair(-HUGE_VAL, HUGE_VAL);
    const double low = std::clamp(std::ceil(range.low), least, most) + 0.0;  // never -0
    return {.dtype = dtype,
            .low = low,
            .high = std::clamp(std::floor(range.high), low, most) + 0.0,
            .step = 1,
            .reason = std::move(reason)};
  }
  return {.dtype = dtype, .low = range.low + 0.0, .high = range.high, .reason = std::move(reason)};
}

Recipe text_for(const InputUse& use) {
  using Texts = std::vector<std::string>;
  Recipe recipe{.kind = Kind::kChoices, .dtype = DType::kString, .choices = use.choices};
  if (use.choices.dtype() == DType::kString && use.choices.size() > 0) {
    recipe.reason = "those that the model looks up";
  } else if (use.numeric_text) {
    recipe.choices = Tensor::of(Texts{"1", "2", "3", "7", "10", "42"});
    recipe.reason = "the model reads them as numbers";
  } else {
    recipe.choices = Tensor::of(Texts{"a", "b", "the", "Cat", "sat down", "on 2 mats"});
  }
  return recipe;
}

Recipe mask_for(const Port& port, const InputUse& use) {
  Recipe recipe{.kind = Kind::kMask, .dtype = port.dtype, .low = 0, .high = 1, .reason = "a mask"};
  if (use.role == Role::kMask) {
    if (use.hides_ones) std::swap(recipe.low, recipe.high);
  } else if (use.added_to_scores && is_floating(port.dtype)) {
    recipe = {.kind = Kind::kMask,
              .dtype = port.dtype,
              .low = kPenalty,
              .high = 0,
              .reason = "a mask that is added to scores"};
  } else {
    recipe.reason = "a mask, by its name";
  }
  return recipe;
}

// The axis that a length is likeliest to count along: the first open one after the batch.
std::optional<int64_t> padded_length(const Setting& setting) {
  for (const bool must_be_open : {true, false}) {
    for (size_t input = 0; input < setting.ports.size(); ++input) {
      const Dims dims = setting.ports[input].dims.value_or(Dims{});
      for (size_t axis = 1; axis < dims.size(); ++axis) {
        if (!dims[axis].known() || (!must_be_open && dims[axis].size > 1)) return setting.shapes[input][axis];
      }
    }
  }
  return std::nullopt;
}

std::optional<Recipe> lengths_for(const Setting& setting, size_t input) {
  const Port& port = setting.ports[input];
  const InputUse& use = setting.uses[input];
  Recipe recipe = numbers(port.dtype, {use.low, use.high}, true, use.reason);
  if (use.role != Role::kLength) {
    const std::optional<int64_t> longest = padded_length(setting);
    if (use.role > Role::kLength || !is_integer(port.dtype) || !longest ||
        !is_named(port, {"length", "_len", "lens"}) || !has_one_for_each_row(setting.shapes[input])) {
      return std::nullopt;
    }
    const double most = std::min(static_cast<double>(*longest), use.high);
    recipe =
        numbers(port.dtype, {std::max(std::ceil(most / 2), use.low), most}, true, "lengths, by its name");
  }
  recipe.kind = Kind::kLengths;
  return recipe;
}

bool holds_segments(const Setting& setting, size_t input) {
  const Port& port = setting.ports[input];
  const InputUse& use = setting.uses[input];
  if (setting.shapes[input].empty() || use.distinct || (use.role != Role::kIndex && use.role != Role::kData))
    return false;
  if (use.role == Role::kData) return is_integer(port.dtype) && is_named(port, {"token_type", "segment_id"});
  if (use.high - use.low < 16 && is_named(port, {"token_type", "segment"})) return true;
  for (size_t other = 0; other < setting.ports.size() && use.high - use.low == 1; ++other) {
    if (is_mask(setting.ports[other], setting.uses[other]) && setting.shapes[other] == setting.shapes[input])
      return true;
  }
  return false;
}

Recipe plain_numbers(const Port& port, const InputUse& use) {
  const DType dtype = port.dtype;
  Range usual{-2, 2};
  std::string reason = use.reason;
  if (dtype == DType::kFloat8E8M0) usual = {0.25, 4};
  if (use.role == Role::kSize) {
    usual = {1, 4};
  } else if (is_integer(dtype) && bits_of(dtype) <= 8) {
    usual = {limits_of(dtype).first, limits_of(dtype).second};
  } else if (use.unclear && (is_integer(dtype) || use.whole)) {
    usual = {0, 1};
    if (reason.empty()) reason = "it may be an index, and its table is unknown";
  } else if (is_integer(dtype)) {
    usual = {0, 9};
  }
  Recipe recipe = numbers(dtype, within(use, usual), use.whole, reason);
  recipe.distinct = use.distinct;
  if (use.step > recipe.step && std::isfinite(use.low) && std::isfinite(use.high) && !is_integer(dtype)) {
    // On the steps, so that no target is blamed for rounding its input. Zero is always one of them.
    const double first = std::ceil(recipe.low / use.step - 1e-6) * use.step + 0.0;
    if (first < recipe.high) std::tie(recipe.low, recipe.step) = std::pair(first, use.step);
  }
  return recipe;
}

Recipe recipe_for(const Setting& setting, size_t input) {
  const Port& port = setting.ports[input];
  const InputUse& use = setting.uses[input];
  if (const std::optional<Range>& range = setting.ranges[input]) {
    Recipe recipe = numbers(port.dtype, *range, use.whole, "--range");
    recipe.distinct = use.distinct;
    return recipe;
  }
  if (port.kind == ValueKind::kMap) {
    Recipe recipe = port.dtype == DType::kString ? text_for({}) : plain_numbers(port, {});
    if (use.choices.dtype() == port.key_dtype) recipe.keys = use.choices;
    return recipe;
  }
  if (port.dtype == DType::kString) return text_for(use);
  if (is_mask(port, use)) return mask_for(port, use);
  if (!use.values.empty()) {
    return {
        .kind = Kind::kValues, .dtype = port.dtype, .choices = Tensor::of(use.values), .reason = use.reason};
  }
  if (use.role == Role::kData && use.choices.size() > 0 && use.choices.dtype() != DType::kString &&
      !use.weighed && (is_integer(port.dtype) || has_one_for_each_row(setting.shapes[input]))) {
    return {.kind = Kind::kChoices,
            .dtype = port.dtype,
            .choices = use.choices,
            .reason = "those that the model looks up"};
  }
  if (port.dtype == DType::kBool && is_named(port, {"use_cache"}))
    return numbers(port.dtype, {1, 1}, true, "the cache is in use");
  if (const std::optional<Recipe> lengths = lengths_for(setting, input)) return *lengths;
  if (holds_segments(setting, input)) {
    Recipe recipe = numbers(port.dtype, within(use, {0, 1}), true, "segment ids, unlike the mask");
    recipe.kind = Kind::kSegments;
    return recipe;
  }
  Recipe recipe = plain_numbers(port, use);
  if (setting.convolves && setting.shapes[input].size() == 4 && use.role == Role::kData)
    recipe.kind = Kind::kPicture;
  return recipe;
}

}  // namespace

bool is_mask(const Port& port, const InputUse& use) {
  if (port.dtype == DType::kString || port.kind != ValueKind::kTensor) return false;
  // Features may hide their own padding, as a row of zeros does.
  if (use.role == Role::kMask) return !use.weighed || !is_floating(port.dtype);
  return use.role == Role::kData && is_named(port, {"mask"}) && !is_named(port, {"masked"}) && use.low <= 0;
}

std::vector<Recipe> recipes_for(const Setting& setting) {
  std::vector<Recipe> recipes(setting.ports.size());
  for (size_t input = 0; input < recipes.size(); ++input) recipes[input] = recipe_for(setting, input);
  return recipes;
}

std::string Recipe::describe() const {
  const auto number = [](double value) {
    return value == std::floor(value) && std::abs(value) < 1e15 ? fmt::format("{:.0f}", value)
                                                                : fmt::format("{:.4g}", value);
  };
  std::string text;
  switch (kind) {
    case Kind::kMask: text = fmt::format("{}s, then {}s", number(high), number(low)); break;
    case Kind::kSegments:
      text = fmt::format("{}s, then {}{}s", number(low), high > low + 1 ? "up to " : "", number(high));
      break;
    case Kind::kValues: text = fmt::format("[{}]", fmt::join(choices.values<double>(), ", ")); break;
    case Kind::kChoices:
      text = "any of " + count_of(choices.size(), dtype == DType::kString ? "text" : "value");
      break;
    default: text = low == high ? number(low) : fmt::format("{} to {}", number(low), number(high));
  }
  return reason.empty() ? text : fmt::format("{} ({})", text, reason);
}

}  // namespace kilter
