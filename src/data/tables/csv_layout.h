#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"
#include "data/table_query.h"

namespace kilter {

// Where the table is in a text file.
struct CsvLayout {
  char delimiter = ',';
  std::vector<std::string> header;  // "1", "2", ... if the file has none
  bool has_header = true;
  int64_t first_row = 1;  // that of the header, if there is one
  int64_t title_rows = 0;
};

// Decides by the start of the file. The header is the row with the most feature names.
CsvLayout find_layout(const Path& path, const TableQuery& query);

}  // namespace kilter
