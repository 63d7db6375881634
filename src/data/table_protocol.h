#pragma once

#include <cstdint>
#include <tuple>

#include "data/row_source.h"
#include "data/row_writer.h"
#include "ipc/message.h"

namespace kilter {

// A request to the table worker starts with one of these.
enum class TableRequest : uint8_t {
  kOpen,    // Path, feature names, category lists, DecimalMark -> notes
  kRead,    // -> a block of rows that is empty at the end, progress, notes
  kCreate,  // the Path of a Parquet file
  kWrite,   // its columns, as NamedTensors
  kClose,
};

template <>
struct ipc::Fields<NamedTensor> {
  static auto of(auto& self) { return std::tie(self.name, self.tensor); }
};

}  // namespace kilter
