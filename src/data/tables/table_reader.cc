#include "data/tables/table_reader.h"

#include "data/tables/names.h"

namespace kilter {

void TableReader::match(const Features& features, const std::vector<std::string>& header) {
  columns_ = match_columns(features, header, match_notes_);
  for (size_t feature = 0; feature < columns_.size(); ++feature) {
    coders_.emplace_back(features, feature, header[columns_[feature]]);
  }
}

Tensor TableReader::next_block() {
  Tensor block = read_block();
  for (const ColumnCoder& coder : coders_) coder.check_not_coded(progress() == 1);
  return block;
}

std::vector<std::string> TableReader::notes() const {
  std::vector<std::string> notes = match_notes_;
  add_notes(notes);
  for (const ColumnCoder& coder : coders_) coder.add_notes(notes);
  return notes;
}

}  // namespace kilter
