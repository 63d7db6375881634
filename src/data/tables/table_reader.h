#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/table_query.h"
#include "data/tables/column_coder.h"

namespace kilter {

// Gives a table's features in blocks of a few megabytes. Its errors and notes leave out the file's name.
class TableReader {
 public:
  virtual ~TableReader() = default;

  // float64 [rows, features], with no rows only at the end. A text feature's values are 0.
  Tensor next_block();

  // For the rows of that block: the text features, then the columns to keep.
  const std::vector<Tensor>& verbatim_columns() const { return verbatim_; }

  virtual double progress() const = 0;
  std::vector<std::string> notes() const;

 protected:
  // Fills the members below, but for `verbatim_`, which read_block() does.
  void match(const TableQuery& query, const std::vector<std::string>& header);

  virtual Tensor read_block() = 0;
  virtual void add_notes(std::vector<std::string>& /*notes*/) const {}

  std::vector<size_t> columns_;           // by feature
  std::vector<ColumnCoder> coders_;       // by feature
  std::vector<bool> is_text_;             // by feature
  std::vector<size_t> verbatim_sources_;  // the column of each of `verbatim_`
  std::vector<Tensor> verbatim_;

 private:
  std::vector<std::string> match_notes_;
};

std::unique_ptr<TableReader> read_csv(const Path& path, const TableQuery& query);
std::unique_ptr<TableReader> read_parquet(const Path& path, const TableQuery& query);

}  // namespace kilter
