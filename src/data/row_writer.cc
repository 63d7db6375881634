#include "data/row_writer.h"

#include <set>

#include "base/elements.h"
#include "base/fail.h"
#include "base/text.h"
#include "data/backends.h"

namespace kilter {

std::vector<NamedTensor> table_columns(std::span<const NamedTensor> outputs) {
  const auto rows_of = [](const Tensor& tensor) { return tensor.rank() == 0 ? 1 : tensor.shape()[0]; };
  std::vector<NamedTensor> columns;
  std::set<std::string> names;
  for (const auto& [name, own, keys] : outputs) {
    const Tensor tensor =
        cast_to(own, own.dtype() == DType::kFloat16 ? DType::kFloat32 : numpy_type_for(own.dtype()));
    if (as_real(tensor).dtype() != tensor.dtype()) fail("{} is complex; write an .npz file", quote(name));
    const int64_t rows = rows_of(outputs[0].tensor);
    if (rows_of(tensor) != rows) {
      fail("{} has {} and {} has {}, so they make no table; write an .npz file", quote(outputs[0].name),
           count_of(rows, "row"), quote(name), grouped(rows_of(tensor)));
    }
    const int64_t width =
        tensor.rank() == 0 ? 1 : element_count(Shape(tensor.shape().begin() + 1, tensor.shape().end()));
    for (int64_t at = 0; at < width; ++at) {
      NamedTensor column{name, Tensor(tensor.dtype(), {rows})};
      if (width > 1)
        column.name += "_" + (keys.size() == width ? element_text(keys, at) : std::to_string(at));
      if (!names.insert(column.name).second) {
        fail("two columns would be named {}; write an .npz file", quote(column.name));
      }
      for (int64_t row = 0; row < rows; ++row) copy_elements(tensor, row * width + at, column.tensor, row, 1);
      columns.push_back(std::move(column));
    }
  }
  return columns;
}

std::unique_ptr<RowWriter> RowWriter::create(const Path& path) {
  const std::string ending = extension_of(path);
  if (ending == ".npz") return create_npz(path);
  if (ending == ".csv") return create_csv(path, ',');
  if (ending == ".tsv") return create_csv(path, '\t');
  if (ending == ".parquet") return create_parquet(path);
  fail("cannot write {}: its name must end in .npz, .csv, .tsv or .parquet", path.string());
}

}  // namespace kilter
