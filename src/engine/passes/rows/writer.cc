#include "engine/passes/rows/writer.h"

#include <algorithm>

namespace kilter::engine {
namespace {

using Columns = RowWriter::Columns;

uint32_t size_of(const auto& list) { return static_cast<uint32_t>(list.size()); }

Columns run_from(size_t first, size_t width, bool constant) {
  Columns run(width);
  for (size_t i = 0; i < width; ++i) run[i] = {static_cast<uint32_t>(first + i), constant};
  return run;
}

}  // namespace

Columns RowWriter::add(kernels::RowProgram::Instruction instruction) {
  instruction.out = static_cast<uint32_t>(program_.columns);
  program_.columns += instruction.width;
  program_.instructions.push_back(instruction);
  return run_from(instruction.out, instruction.width, false);
}

uint32_t RowWriter::add_table(std::span<const double> table) {
  const uint32_t first = size_of(program_.tables);
  program_.tables.insert(program_.tables.end(), table.begin(), table.end());
  return first;
}

RowWriter::Column RowWriter::side_by_side(const Columns& value) {
  if (value.empty()) return {};
  if (value == run_from(value[0].index, value.size(), value[0].constant != 0))
    return operands_.emplace_back(value[0], value.size()).first;
  if (std::ranges::all_of(value, [](Column column) { return column.constant != 0; })) {
    std::vector<double> cells;
    cells.reserve(value.size());
    for (const Column column : value) cells.push_back(program_.constants[column.index]);
    return constant(cells)[0];
  }
  for (const auto& [columns, first] : gathered_) {
    if (columns == value) return first;
  }
  const Column first =
      add({.code = Code::kGather, .width = size_of(value), .item = size_of(program_.lists)})[0];
  program_.lists.insert(program_.lists.end(), value.begin(), value.end());
  return gathered_.emplace_back(value, first).second;
}

Columns RowWriter::load(size_t input, DType dtype, size_t width) {
  return add({Code::kLoad, dtype, static_cast<uint32_t>(width), {}, {}, {}, 0, static_cast<uint32_t>(input)});
}

void RowWriter::store(size_t output, DType dtype, const Columns& value) {
  const Column first = side_by_side(value);
  program_.instructions.push_back({.code = Code::kStore,
                                   .dtype = dtype,
                                   .width = size_of(value),
                                   .a = first,
                                   .item = static_cast<uint32_t>(output)});
}

Columns RowWriter::constant(std::span<const double> cells) {
  const size_t first = program_.constants.size();
  program_.constants.insert(program_.constants.end(), cells.begin(), cells.end());
  return run_from(first, cells.size(), true);
}

std::vector<double> RowWriter::cells_of(const Tensor& tensor) {
  const Tensor& kept =
      tensor.dtype() == DType::kString ? program_.strings.emplace_back(tensor.kept()) : tensor;
  std::vector<double> cells;
  kernels::visit_cell_type(kept.dtype(), [&]<class T>(std::type_identity<T>) {
    for (const T& value : kept.values<T>()) cells.push_back(kernels::to_cell(value));
  });
  return cells;
}

Columns RowWriter::each(Code code, DType dtype, const Columns& a, const Columns& b, const Columns& c) {
  return add({code, dtype, size_of(a), side_by_side(a), side_by_side(b), side_by_side(c)});
}

Columns RowWriter::apply(double (*function)(double), const Columns& a) {
  program_.functions.push_back(function);
  return add({.code = Code::kApply,
              .width = size_of(a),
              .a = side_by_side(a),
              .item = size_of(program_.functions) - 1});
}

Columns RowWriter::pick(std::span<const double> table, const Columns& positions) {
  return add({.code = Code::kPick,
              .width = size_of(positions),
              .a = side_by_side(positions),
              .item = add_table(table)});
}

Columns RowWriter::linear(DType dtype, const Columns& x, std::span<const double> weights,
                          const Columns& bias) {
  return add({Code::kLinear,
              dtype,
              size_of(bias),
              side_by_side(x),
              side_by_side(bias),
              {},
              size_of(x),
              add_table(weights)});
}

Columns RowWriter::across(Code code, DType dtype, const Columns& a) {
  return add({code, dtype, code == Code::kSoftmax ? size_of(a) : 1, side_by_side(a), {}, {}, size_of(a)});
}

Columns RowWriter::one_hot(std::function<int64_t(double)> find, size_t categories, const Columns& a) {
  program_.finders.push_back(std::move(find));
  Columns all;
  for (const Column column : a) {
    const Columns own = add({.code = Code::kOneHot,
                             .width = static_cast<uint32_t>(categories),
                             .a = side_by_side({column}),
                             .item = size_of(program_.finders) - 1});
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

// A graph with a transform for some columns applies it to all, and then chooses.
void RowWriter::skip_unread_calls() {
  std::vector<bool> read(program_.columns);
  const auto mark = [&](Column first, size_t count) {
    for (size_t i = 0; i < count && first.constant == 0; ++i) read[first.index + i] = true;
  };
  for (const Column column : program_.lists) mark(column, 1);
  for (const auto& [first, count] : operands_) mark(first, count);
  std::vector<kernels::RowProgram::Instruction> kept;
  for (kernels::RowProgram::Instruction step : program_.instructions) {
    if (step.code != Code::kApply) {
      kept.push_back(step);
      continue;
    }
    bool continues = false;
    for (uint32_t left = std::exchange(step.width, 0); left > 0; --left, ++step.a.index, ++step.out) {
      if (read[step.out] && !continues) kept.push_back(step);
      continues = read[step.out];
      if (continues) ++kept.back().width;
    }
  }
  program_.instructions = std::move(kept);
}

kernels::RowProgram RowWriter::finish() && {
  skip_unread_calls();
  for (const double cell : program_.constants)
    program_.block_constants.insert(program_.block_constants.end(), kernels::RowProgram::kBlockRows, cell);
  return std::move(program_);
}

}  // namespace kilter::engine
