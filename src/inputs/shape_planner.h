#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "inputs/generator.h"
#include "inputs/target_graph.h"

namespace kilter {

// Finds sizes for open dimensions, by putting shapes to the targets' shape rules.
class ShapePlanner {
 public:
  struct Plan {
    std::vector<std::vector<Shape>> sets;
    std::vector<std::string> notes;
    std::vector<InputWarning> warnings;
  };

  // `graphs` starts with the reference's, and must outlive it.
  ShapePlanner(InputShapes shapes, const ShapeSettings& settings, const std::vector<TargetGraph>& graphs);

  Plan several();
  std::vector<Shape> usual(int64_t rows);

 private:
  // What an open dimension is taken to be.
  enum class Axis : uint8_t { kFixed, kBatch, kLength, kPast, kHeight, kWidth, kWeighed };

  struct Sizes {
    int64_t batch = 1;
    int64_t length = 1;
    int64_t past = 1;
    int64_t height = 1;
    int64_t width = 1;
    std::vector<size_t> totals;  // the masks that cover the cache too
  };

  // A size to search along: the length, the side of a square picture, or else the first axis.
  struct Dial {
    Axis axis;
    std::string_view name;
  };

  static Sizes with(Sizes sizes, const Dial& dial, int64_t size);
  static int64_t size_on(const Sizes& sizes, const Dial& dial);

  void sort_axes(size_t input, const Shape& fixed, bool convolves);
  bool has(Axis axis) const;
  std::vector<Dial> dials() const;
  std::vector<Sizes> wishes() const;
  std::vector<Shape> shapes_of(const Sizes& sizes) const;
  const std::optional<InputAnalysis::Refusal>& refusal(size_t graph, const Sizes& sizes);
  std::optional<Sizes> arrangement_of(const Sizes& wish);
  std::optional<Sizes> nearest(const Sizes& wish, const Dial& dial, size_t graph,
                               const std::vector<Sizes>& taken);
  Sizes fit(const Sizes& wish, const std::vector<Sizes>& taken, Plan& plan);
  void keep_within_limits(Sizes& sizes, Plan& plan);
  void note_rigid_axes(std::vector<Sizes>& chosen, Plan& plan);

  InputShapes shapes_;
  const std::vector<TargetGraph>& graphs_;
  std::vector<InputUse> uses_;
  std::vector<std::vector<Axis>> axes_;
  int64_t usual_length_;
  std::optional<int64_t> fixed_length_;
  std::optional<int64_t> fixed_past_;
  std::optional<int64_t> fixed_batch_;  // by some target, where the reference leaves it open
  bool is_hopeless_ = false;            // no size suits the reference
  std::map<std::pair<size_t, std::vector<Shape>>, std::optional<InputAnalysis::Refusal>> refusals_;
};

}  // namespace kilter
