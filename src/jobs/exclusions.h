#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "check/subject.h"
#include "data/arrays.h"

namespace kilter {

// Which rows an RSMTool model gives no score, and why.
class Exclusions {
 public:
  // Both must outlive this.
  Exclusions(const Subject& model, const Features& features) : model_(model), features_(features) {}

  // The rows that follow those added before. The first of `kept`, if any, names them.
  void add(const Feed& feed, std::span<const NamedTensor> kept);

  // Empty if every row was scored.
  std::string note() const;

 private:
  struct Rows {
    int64_t count = 0;
    std::vector<std::string> first;
  };

  const Subject& model_;
  const Features& features_;
  std::map<std::pair<size_t, std::string>, Rows> by_cause_;  // a feature, and what is wrong with its value
  int64_t rows_ = 0;
  int64_t excluded_ = 0;
};

}  // namespace kilter
