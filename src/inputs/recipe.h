#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/random.h"
#include "inputs/ranges.h"
#include "kilter/input_analysis.h"

namespace kilter {

// How to draw one input.
struct Recipe {
  enum class Kind : uint8_t {
    kNumbers,   // from `low` to `high`
    kPicture,   // the same, but half of the rows are smooth
    kMask,      // each row is `high`, which lets a token be seen, and then `low`
    kSegments,  // each row rises from `low` to `high`
    kLengths,   // as kNumbers, and the first of several is `high`
    kValues,    // `choices`, in order
    kChoices,   // any of `choices`
  };

  // "0 to 99 (indices into a table of 100 rows)"
  std::string describe() const;

  Kind kind = Kind::kNumbers;
  DType dtype = DType::kUndefined;  // to draw in
  double low = 0;
  double high = 0;
  double step = 0;  // between values, from `low` on; 0 for any
  bool distinct = false;
  Tensor choices;
  Tensor keys;  // of a map, if the model knows certain ones
  std::string reason;
};

// What is known of the inputs together.
struct Setting {
  std::vector<Port> ports;     // float32 where the reference is quantised
  std::vector<InputUse> uses;  // for these shapes
  std::vector<Shape> shapes;
  std::vector<std::optional<Range>> ranges;
  bool convolves = false;
};

// By its use, or else by its name.
bool is_mask(const Port& port, const InputUse& use);

std::vector<Recipe> recipes_for(const Setting& setting);

// Throws if there is no way to make up a value of the port's kind.
Value draw_value(const Port& port, const Recipe& recipe, const Shape& shape, Random& random);

}  // namespace kilter
