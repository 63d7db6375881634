#pragma once

#include <memory>
#include <span>

#include "base/file.h"
#include "data/arrays.h"

namespace kilter {

// Writes outputs, batch by batch, in constant memory. Without commit() nothing is left.
//
// An npz has one array for each name. A table has the column NAME for an output with one value a
// row, and NAME_KEY for each value of a wider one.
class RowWriter {
 public:
  // The ending decides the format: .npz, .csv, .tsv or .parquet. Throws for any other.
  static std::unique_ptr<RowWriter> create(const Path& path);

  virtual ~RowWriter() = default;

  // Appends along the first axis. Every call has the same names, types and other axes.
  virtual void write(std::span<const NamedTensor> outputs) = 0;
  virtual void commit() = 0;
};

}  // namespace kilter
