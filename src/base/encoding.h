#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/file.h"

namespace kilter {

// Turns a text file into UTF-8, piece by piece. It reads UTF-8, UTF-16 and UTF-32, with or without
// a byte-order mark, and takes bytes that are not valid UTF-8 as Windows-1252.
class TextDecoder {
 public:
  // Appends to `text`. A character cut by the end of `bytes` waits for the next call, unless `last`.
  void decode(std::string_view bytes, bool last, std::string& text);

 private:
  void detect();
  size_t decode_bytes(bool last, std::string& text) const;
  size_t decode_units(bool last, std::string& text) const;

  std::string pending_;
  size_t unit_bytes_ = 0;  // 0 until detected
  bool big_endian_ = false;
};

// UTF-8, with "\n" for every line end.
std::string decode_text(std::string_view bytes);

inline std::string read_text_file(const Path& path) { return decode_text(read_file(path)); }

}  // namespace kilter
