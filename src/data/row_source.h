#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/features.h"
#include "base/file.h"
#include "data/arrays.h"
#include "kilter/value.h"

namespace kilter {

enum class DecimalMark : uint8_t { kDetect, kPoint, kComma };

struct ReadOptions {
  DecimalMark decimal = DecimalMark::kDetect;  // --decimal point|comma
  std::vector<std::string> keep;               // columns of a table to hand on as they are
  bool text_is_missing = false;                // in a numeric column, text is kTextCellBits and no error
};

// Whether the file is a table, whose columns are matched to Features. Arrays need none.
bool needs_features(const Path& path);

// The names of the arrays in an npz file. Any other data has none.
std::vector<std::string> array_names(const Path& path);

// Each array of an npz or npy file, with its type and shape. That of an npy file is named "output". Any other
// data has none.
std::vector<Port> array_ports(const Path& path);

// The rows of a Parquet, CSV, npy or npz file, read in constant memory. Errors name the file.
class RowSource {
 public:
  // Asks next() for arrays as they are, even empty ones.
  static constexpr int64_t kWhole = std::numeric_limits<int64_t>::max();

  // The file's content decides its format. Features without names stand for the inputs' names if each
  // input is one column, and otherwise for placeholders.
  static std::unique_ptr<RowSource> open(const Path& path, std::span<const Port> inputs,
                                         const Features& features, const ReadOptions& options = {});

  // Gives these values, once and whole.
  static std::unique_ptr<RowSource> of(std::vector<Value> values, std::vector<std::string> notes = {});

  virtual ~RowSource() = default;

  // One value for each input, of 1 to `max_rows` rows, or nothing at the end. Arrays that are not rows
  // of one length come whole. A table gives float64 or text; an array keeps its type, except that
  // float16 becomes float32.
  virtual std::optional<std::vector<Value>> next(int64_t max_rows) = 0;

  // The columns of ReadOptions::keep, for the rows that next() last gave.
  virtual std::vector<NamedTensor> kept() const { return {}; }

  // The share of the file read so far, from 0 to 1.
  virtual double progress() const = 0;

  // What the user should know of the reading so far: "rows.csv: skipped 3 blank rows".
  virtual std::vector<std::string> notes() const = 0;
};

}  // namespace kilter
