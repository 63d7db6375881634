#pragma once

#include <span>

#include "engine/kernels/rows/row_program.h"

namespace kilter::engine {

// Writes a row program. A value is a list of columns, so picking and joining them costs nothing until
// an instruction needs them side by side.
class RowWriter {
 public:
  using Code = kernels::RowProgram::Code;
  using Columns = std::vector<kernels::RowProgram::Column>;

  Columns load(size_t input, DType dtype, size_t width);
  void store(size_t output, DType dtype, const Columns& value);

  Columns constant(std::span<const double> cells);
  Columns constant(double cell, size_t width) { return constant(std::vector(width, cell)); }

  double constant_at(kernels::RowProgram::Column column) const { return program_.constants[column.index]; }

  // Empty if cells cannot hold its type.
  std::vector<double> cells_of(const Tensor& tensor);

  // The operands are equally wide.
  Columns each(Code code, DType dtype, const Columns& a, const Columns& b = {}, const Columns& c = {});
  Columns apply(double (*function)(double), const Columns& a);
  Columns pick(std::span<const double> table, const Columns& positions);

  // `weights` is [bias][x].
  Columns linear(DType dtype, const Columns& x, std::span<const double> weights, const Columns& bias);
  Columns across(Code code, DType dtype, const Columns& a);
  Columns one_hot(std::function<int64_t(double)> find, size_t categories, const Columns& a);

  kernels::RowProgram finish() &&;

 private:
  using Column = kernels::RowProgram::Column;

  Column side_by_side(const Columns& value);
  Columns add(kernels::RowProgram::Instruction instruction);
  void skip_unread_calls();
  uint32_t add_table(std::span<const double> table);

  kernels::RowProgram program_;
  std::vector<std::pair<Column, size_t>> operands_;  // each run that is read where it was made
  std::vector<std::pair<Columns, Column>> gathered_;
};

}  // namespace kilter::engine
