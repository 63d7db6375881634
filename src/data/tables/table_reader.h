#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/row_source.h"
#include "data/tables/column_coder.h"

namespace kilter {

// Gives a table's features in blocks of a few megabytes. Its errors and notes leave out the file's name.
class TableReader {
 public:
  virtual ~TableReader() = default;

  // float64 [rows, features], with no rows only at the end.
  Tensor next_block();

  virtual double progress() const = 0;
  std::vector<std::string> notes() const;

 protected:
  // Fills `columns_` and `coders_`.
  void match(const Features& features, const std::vector<std::string>& header);

  virtual Tensor read_block() = 0;
  virtual void add_notes(std::vector<std::string>& /*notes*/) const {}

  std::vector<size_t> columns_;      // by feature
  std::vector<ColumnCoder> coders_;  // by feature

 private:
  std::vector<std::string> match_notes_;
};

std::unique_ptr<TableReader> read_csv(const Path& path, const Features& features, const ReadOptions& options);
std::unique_ptr<TableReader> read_parquet(const Path& path, const Features& features,
                                          const ReadOptions& options);

}  // namespace kilter
