#pragma once

#include <cstdint>
#include <tuple>

#include "data/row_writer.h"
#include "data/table_query.h"
#include "ipc/message.h"

namespace kilter {

// A request to the table worker starts with one of these.
enum class TableRequest : uint8_t {
  kOpen,    // Path, TableQuery -> notes
  kRead,    // -> a block of rows that is empty at the end, its other columns, progress, notes
  kCreate,  // the Path of a Parquet file
  kWrite,   // its columns, as NamedTensors
  kClose,
};

template <>
struct ipc::Fields<TableQuery> {
  static auto of(auto& self) {
    return std::tie(self.features.names, self.features.categories, self.options.decimal, self.options.keep,
                    self.options.text_is_missing, self.text_features);
  }
};
template <>
struct ipc::Fields<NamedTensor> {
  static auto of(auto& self) { return std::tie(self.name, self.tensor); }
};

}  // namespace kilter
