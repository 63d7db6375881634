#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/encoding.h"

namespace kilter {

// One row of a CSV file, as a spreadsheet would show it.
struct Record {
  int64_t row = 0;                          // from 1
  std::span<const std::string_view> cells;  // none for an empty line

  bool is_blank() const;
};

// Splits a text file into records of any width, a block at a time.
class CsvRecords {
 public:
  // Records with `usual_width` cells are the quickest to read.
  CsvRecords(const Path& path, char delimiter, size_t usual_width, size_t block_bytes = size_t{1} << 20);
  CsvRecords(const CsvRecords&) = delete;
  CsvRecords& operator=(const CsvRecords&) = delete;
  ~CsvRecords();

  // Valid until the next call. Empty at the end.
  std::span<const Record> next_block();

  double progress() const;

 private:
  struct Block;

  void read_more();
  size_t parse(std::string_view text);

  InputFile file_;
  char delimiter_;
  size_t usual_width_;
  size_t block_bytes_;
  TextDecoder decoder_;
  std::string text_;  // decoded, and not yet parsed
  uint64_t offset_ = 0;
  int64_t next_row_ = 1;
  std::unique_ptr<Block> block_;
};

}  // namespace kilter
