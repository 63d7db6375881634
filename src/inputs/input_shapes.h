#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kilter/value.h"

namespace kilter {

struct ShapeSettings {
  // Each is "NAME=1x128" for an input, "NAME=4" for a named dimension, or "1x128" for a lone input.
  std::vector<std::string> shapes;
  int64_t sequence_length = 128;
  bool length_given = false;  // by the user, so that no other is tried
};

// The shapes of made-up inputs. A dimension that nothing fixes is 1 if it is the batch, and otherwise
// the sequence length. Dimensions of one name get one size.
class InputShapes {
 public:
  InputShapes() = default;

  // Throws if a setting is malformed, names nothing, or contradicts the model.
  InputShapes(std::vector<Port> inputs, const ShapeSettings& settings);

  const std::vector<Port>& ports() const { return ports_; }

  // For each input; that of a sequence is its item's. One of unknown rank is a scalar unless it was given.
  const std::vector<Shape>& shapes() const { return shapes_; }

  // Whether the first axis of every input can be taken to count the same rows.
  bool has_batch_axis() const { return has_batch_axis_; }

  // Whether the user gave any shape.
  bool given() const { return given_; }

  // Whether --shape or --seq-len could change anything.
  bool has_free_dims() const;

  // The same, with `rows` for the batch if there is an open batch axis.
  std::vector<Shape> shapes_for(int64_t rows) const;

  // The same for a decoder's first step: inputs named "past..." have no tokens yet, unless the user said so.
  const std::vector<Shape>& first_step_shapes() const { return first_step_shapes_; }

  // Gives a size for a dimension that neither the model nor the user fixes. Without one, the usual size
  // holds.
  using Chooser = std::function<std::optional<int64_t>(size_t input, size_t axis)>;

  // Dimensions of one name get the size of the first. One whose name is a sum is asked about each time.
  std::vector<Shape> choose(const Chooser& chooser) const;

  bool is_batch(size_t input, size_t axis) const;

  // Whether its name says so, as "past + new" and "total_length" do.
  bool is_sum(const Dim& dim) const { return sum_of(dim).find('+') != std::string::npos; }

 private:
  using Sizes = std::map<std::string, int64_t>;  // by symbol

  void accept(const std::string& setting);
  void find_batch_symbols();
  std::string sum_of(const Dim& dim) const;
  int64_t add_up(const std::string& sum, const Sizes& sizes) const;

  std::vector<Port> ports_;
  int64_t sequence_length_ = 1;
  Sizes sizes_;  // as the user gave them
  std::vector<std::optional<Shape>> given_shapes_;
  std::map<std::string, bool> is_batch_;  // by symbol
  std::optional<int64_t> batch_;          // as the user gave it
  std::vector<Shape> shapes_;
  std::vector<Shape> first_step_shapes_;
  bool has_batch_axis_ = false;
  bool given_ = false;
};

}  // namespace kilter
