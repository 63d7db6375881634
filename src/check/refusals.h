#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "check/subject.h"

namespace kilter {

// Which generated shapes each subject ran on, and which it failed on.
class Refusals {
 public:
  using Shapes = std::vector<Shape>;

  explicit Refusals(std::vector<Port> inputs) : inputs_(std::move(inputs)) {}

  void ran(const Subject& subject, const Shapes& shapes) { records_[&subject].ran.push_back(shapes); }
  void refused(const Subject& subject, int sample, const Shapes& shapes, std::string error);

  // The error of a subject that ran on nothing.
  std::optional<std::string> fatal(const Subject& subject) const;

  // Tells of a sample that it failed on although it ran on others, and although `other`, if given, ran on it.
  std::optional<std::string> finding(const Subject& subject, const Subject* other = nullptr) const;

  // How many different shapes it was given.
  size_t shapes_tried(const Subject& subject) const;

 private:
  struct Refusal {
    Shapes shapes;
    std::string error;
  };
  struct Record {
    std::vector<Shapes> ran;
    std::map<int, Refusal> refused;  // by sample
  };

  const Record& of(const Subject* subject) const;
  std::string describe(const Shapes& shapes, const Shapes& unlike) const;

  std::vector<Port> inputs_;
  std::map<const Subject*, Record> records_;
};

}  // namespace kilter
