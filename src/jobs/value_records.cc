#include "jobs/value_records.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "data/arrays.h"

namespace kilter {
namespace {

template <class T>
void widen(std::optional<std::pair<T, T>>& range, const T& value) {
  if (!range) range = {value, value};
  if (value < range->first) range->first = value;
  if (range->second < value) range->second = value;
}

void record_range(const Tensor& tensor, ValueRecord& record) {
  if (tensor.size() == 0) return;
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.values<std::string>()) widen(record.text_range, text);
    return;
  }
  // In pieces, as float64 would take many times the memory. Each starts on a whole byte.
  constexpr int64_t kPiece = 1 << 14;
  const Tensor real = as_real(tensor);
  const Tensor flat = real.reshaped({real.size()});
  for (int64_t at = 0; at < flat.size(); at += kPiece) {
    for (const double value : to_vector<double>(flat.rows(at, std::min(at + kPiece, flat.size())))) {
      if (std::isnan(value)) {
        ++record.nan_count;
      } else {
        widen(record.range, value);
      }
    }
  }
}

ValueRecord record_of(const Port& port, const Value& value) {
  const DType found = port_of(value).dtype;
  ValueRecord record{port.name, value.kind, found == DType::kUndefined ? port.dtype : found,
                     value.tensor.shape()};
  if (value.kind == ValueKind::kSequence) record.shape = {std::ssize(value.items)};
  for (const Tensor& item : value.items) record.items.push_back(item.shape());
  return record;
}

}  // namespace

void record_shapes(const std::vector<Port>& ports, const std::vector<Value>& values,
                   std::vector<ValueRecord>& records) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (i == records.size()) {
      records.push_back(record_of(ports.at(i), values[i]));
    } else {
      records[i].shape.at(0) += values[i].tensor.shape().at(0);
    }
  }
}

void record_ranges(const std::vector<Value>& values, std::vector<ValueRecord>& records) {
  for (size_t i = 0; i < values.size(); ++i) {
    record_range(values[i].tensor, records[i]);
    for (const Tensor& item : values[i].items) record_range(item, records[i]);
  }
}

}  // namespace kilter
