#pragma once

#include <memory>
#include <vector>

#include "data/row_writer.h"

namespace kilter {

class ParquetWriter {
 public:
  explicit ParquetWriter(const Path& path);
  ParquetWriter(const ParquetWriter&) = delete;
  ParquetWriter& operator=(const ParquetWriter&) = delete;
  ~ParquetWriter();

  // Columns of rank 1 and one length. The first call fixes their names and types.
  void write(const std::vector<NamedTensor>& columns);
  void close();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace kilter
