#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/elements.h"
#include "data/arrays.h"
#include "inputs/recipe.h"

namespace kilter {
namespace {

using Kind = Recipe::Kind;

int64_t between(int64_t least, int64_t most, Random& random) {
  return most <= least ? least : least + static_cast<int64_t>(random.below(most - least + 1));
}

// The value at this share, from 0 up to 1, of the recipe's range.
double value_at(const Recipe& recipe, double share) {
  if (recipe.step == 0) return recipe.low + share * (recipe.high - recipe.low);
  const double last = std::floor((recipe.high - recipe.low) / recipe.step + 1e-6);
  return recipe.low + recipe.step * std::min(std::floor(share * (last + 1)), last);
}

void fill_numbers(const Recipe& recipe, std::span<double> values, Random& random) {
  for (double& value : values) value = value_at(recipe, random.uniform());
  // A table that is one row short shows only at its ends.
  if (recipe.step == 1 && values.size() >= 4) {
    const size_t place = 1 + random.below(values.size() - 2);
    values[place] = recipe.high;
    values[place + 1] = recipe.low;
  }
}

// They repeat only when there are too few.
void fill_distinct(const Recipe& recipe, std::span<double> values, int64_t width, Random& random) {
  const auto count =
      static_cast<size_t>(std::min(recipe.high - recipe.low + 1, static_cast<double>(1 << 20)));
  std::vector<double> pool(count);
  std::iota(pool.begin(), pool.end(), recipe.low);
  random.shuffle(pool);
  // Rows and columns both run through the pool, as either may be the axis that is indexed.
  const auto row_size = static_cast<size_t>(width);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = pool[(values.size() <= count ? i : i / row_size + i % row_size) % count];
}

// Pooling averages noise away, and with it a wrong order of channels or axes. So each axis gets a wave.
void fill_smooth(const Recipe& recipe, const Shape& shape, std::span<double> picture, Random& random) {
  std::ranges::fill(picture, 0.4 + 0.2 * random.uniform());
  size_t stride = picture.size();
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    std::vector<double> wave(shape[axis]);
    const double phase = random.uniform();
    const double turns = 0.5 + 3 * random.uniform();
    for (size_t at = 0; at < wave.size(); ++at) {
      const double angle = phase + turns * static_cast<double>(at) / static_cast<double>(wave.size());
      wave[at] = 0.6 * std::abs(angle - std::round(angle)) - 0.15;
    }
    stride /= wave.size();
    for (size_t i = 0; i < picture.size(); ++i) picture[i] += wave[i / stride % wave.size()];
  }
  for (double& value : picture)
    value = value_at(recipe, std::clamp(value + 0.1 * (random.uniform() - 0.5), 0.0, 1.0));
}

// Segments change within the first third of a row, and a mask after it. So the two always differ, and the
// second segment is seen.
void fill_rows(const Recipe& recipe, const Shape& shape, std::span<double> values, Random& random) {
  const int64_t width = shape.empty() ? 1 : shape.back();
  const int64_t batch = shape.size() < 2 ? 1 : shape[0];
  const int64_t each = std::ssize(values) / batch;
  for (int64_t row = 0; row < batch; ++row) {
    int64_t change = between(1, width / 3, random);
    if (recipe.kind == Kind::kMask) {
      const bool is_longest = row == 0 && batch > 1;
      change = is_longest
                   ? width
                   : between(std::min(width / 3 + 1, std::max<int64_t>(width - 1, 1)), width - 1, random);
    }
    for (int64_t i = 0; i < each; ++i) {
      const int64_t at = i % width;
      double& value = values[row * each + i];
      if (recipe.kind == Kind::kMask) {
        value = at < change ? recipe.high : recipe.low;
      } else {
        const int64_t segment = at / change;
        value = std::min(recipe.low + static_cast<double>(segment), recipe.high);
      }
    }
  }
}

void fill(const Recipe& recipe, const Shape& shape, std::span<double> values, Random& random) {
  if (recipe.kind == Kind::kMask || recipe.kind == Kind::kSegments) {
    fill_rows(recipe, shape, values, random);
  } else if (recipe.distinct && recipe.step == 1) {
    fill_distinct(recipe, values, shape.empty() ? 1 : shape.back(), random);
  } else {
    fill_numbers(recipe, values, random);
  }
  if (recipe.kind == Kind::kLengths) values[0] = recipe.high;
  for (int64_t row = 0; recipe.kind == Kind::kPicture && row < shape[0]; ++row) {
    const size_t size = values.size() / shape[0];
    if (random.below(2) == 0) fill_smooth(recipe, shape, values.subspan(row * size, size), random);
  }
}

Tensor draw_tensor(const Recipe& recipe, const Shape& shape, Random& random) {
  if (recipe.kind == Kind::kChoices || recipe.kind == Kind::kValues) {
    Tensor chosen(recipe.choices.dtype(), shape);
    const int64_t count = recipe.choices.size();
    for (int64_t i = 0; i < chosen.size(); ++i)
      copy_elements(recipe.choices, recipe.kind == Kind::kValues ? i % count : between(0, count - 1, random),
                    chosen, i, 1);
    return cast_to(chosen, recipe.dtype);
  }
  Tensor tensor(recipe.dtype, shape);
  if (tensor.size() == 0) return tensor;
  Tensor real = as_real(tensor);
  Tensor drawn(DType::kFloat64, real.shape());
  fill(recipe, real.shape(), drawn.values<double>(), random);
  // Targets of other precisions can then be given the very same numbers.
  if (real.dtype() == DType::kFloat64 && recipe.step == 0 && std::max(-recipe.low, recipe.high) < 1e30) {
    for (double& value : drawn.values<double>())
      value = std::clamp<double>(static_cast<float>(value), recipe.low, recipe.high);
  }
  cast_elements(drawn, real);
  return tensor;
}

// Up to a few of the keys that the model knows, each once.
Tensor draw_keys(const Port& port, const Recipe& recipe, Random& random) {
  Tensor known = recipe.keys;
  if (known.size() == 0)
    known = port.key_dtype == DType::kString ? Tensor::of<std::string>({"a", "b", "c"})
                                             : Tensor::of<int64_t>({0, 1, 2});
  std::map<std::string, int64_t> chosen;
  for (int attempt = 0; attempt < 8; ++attempt) {
    const int64_t index = between(0, known.size() - 1, random);
    chosen[element_text(known, index)] = index;
  }
  Tensor keys(known.dtype(), {std::ssize(chosen)});
  int64_t next = 0;
  for (const auto& key : chosen) copy_elements(known, key.second, keys, next++, 1);
  return cast_to(keys, port.key_dtype);
}

}  // namespace

Value draw_value(const Port& port, const Recipe& recipe, const Shape& shape, Random& random) {
  switch (port.kind) {
    case ValueKind::kTensor: return {.tensor = draw_tensor(recipe, shape, random)};
    case ValueKind::kSequence:
      return {.kind = port.kind,
              .items = {draw_tensor(recipe, shape, random), draw_tensor(recipe, shape, random)}};
    case ValueKind::kMap: {
      const Tensor keys = draw_keys(port, recipe, random);
      return {port.kind, draw_tensor(recipe, keys.shape(), random), keys};
    }
    default: fail("cannot make up a value of type {}; give one with --input", type_of(port));
  }
}

}  // namespace kilter
