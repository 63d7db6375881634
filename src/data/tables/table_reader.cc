#include "data/tables/table_reader.h"

#include "data/tables/names.h"

namespace kilter {

void TableReader::match(const TableQuery& query, const std::vector<std::string>& header) {
  columns_ = match_columns(query.features, header, match_notes_);
  for (size_t feature = 0; feature < columns_.size(); ++feature) {
    coders_.emplace_back(query.features, feature, header[columns_[feature]], query.options.text_is_missing);
  }
  is_text_.resize(columns_.size());
  for (const size_t feature : query.text_features) {
    is_text_[feature] = true;
    verbatim_sources_.push_back(columns_[feature]);
  }
  for (const std::string& name : query.options.keep)
    verbatim_sources_.push_back(find_kept_column(name, header));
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
