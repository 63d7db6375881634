#pragma once

#include <span>
#include <vector>

#include "data/table_query.h"

namespace kilter {

// How the features of a table are shared among a model's inputs: each takes the next few.
class TableInputs {
 public:
  // Throws unless each input is a column or a matrix, and the features are as many as they take.
  TableInputs(std::span<const Port> inputs, const Features& features, const ReadOptions& options);

  // The ways to find the columns, the best first.
  const std::vector<TableQuery>& queries() const { return queries_; }

  // `numbers` has a column for each feature, and `texts` starts with one for each text feature.
  // `first_row` counts the rows before these, for messages.
  std::vector<Value> values_of(const Tensor& numbers, std::span<const Tensor> texts, int64_t first_row) const;

 private:
  std::vector<Port> inputs_;
  std::vector<int64_t> widths_;
  std::vector<TableQuery> queries_;
};

}  // namespace kilter
