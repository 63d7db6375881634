#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/features.h"
#include "base/file.h"
#include "kilter/value.h"

namespace kilter {

enum class DecimalMark : uint8_t { kDetect, kPoint, kComma };

struct ReadOptions {
  DecimalMark decimal = DecimalMark::kDetect;  // --decimal point|comma
};

// Whether the file is a table, whose columns are matched to Features. Arrays need none.
bool needs_features(const Path& path);

// The rows of a Parquet, CSV, npy or npz file, read in constant memory. Errors name the file.
class RowSource {
 public:
  // The file's content decides its format. Features without names stand for placeholders, as many
  // as the input is wide.
  static std::unique_ptr<RowSource> open(const Path& path, std::span<const Port> inputs,
                                         const Features& features, const ReadOptions& options = {});

  virtual ~RowSource() = default;

  // One tensor for each input, of 1 to `max_rows` rows, or nothing at the end. A table gives
  // float64 [rows, features]; an array keeps its type, except that float16 becomes float32.
  virtual std::optional<std::vector<Tensor>> next(int64_t max_rows) = 0;

  // The share of the file read so far, from 0 to 1.
  virtual double progress() const = 0;

  // What the user should know of the reading so far: "rows.csv: skipped 3 blank rows".
  virtual std::vector<std::string> notes() const = 0;
};

}  // namespace kilter
