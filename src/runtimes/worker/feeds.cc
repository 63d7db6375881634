#include "runtimes/worker/feeds.h"

#include <algorithm>

#include "base/elements.h"
#include "base/text.h"

namespace kilter {
namespace {

bool fits(const Shape& shape, const Dims& dims) {
  if (shape.size() != dims.size()) return false;
  for (size_t axis = 1; axis < dims.size(); ++axis) {
    if (dims[axis].known() && dims[axis].size != shape[axis]) return false;
  }
  return true;
}

Tensor rows_in_rotation(const Tensor& tensor, int64_t first, int64_t count) {
  Shape shape = tensor.shape();
  const int64_t rows = std::exchange(shape[0], count);
  if (first + count <= rows) return tensor.rows(first, first + count);
  Tensor part(tensor.dtype(), shape);
  if (rows == 0) return part;
  const int64_t width = tensor.size() / rows;
  for (int64_t row = 0; row < count; ++row) {
    copy_elements(tensor, (first + row) % rows * width, part, row * width, width);
  }
  return part;
}

}  // namespace

std::optional<int64_t> fixed_batch(const Signature& signature) {
  std::optional<int64_t> batch;
  for (const Port& input : signature.inputs) {
    const int64_t size = input.dims && !input.dims->empty() ? input.dims->front().size : 0;
    if (size <= 0 || size != batch.value_or(size)) return std::nullopt;
    batch = size;
  }
  return batch;
}

Feed fit_to(const Signature& signature, Feed feed) {
  if (feed.size() != signature.inputs.size()) {
    fail("the model has {}, but the data has {}", count_of(std::ssize(signature.inputs), "input"),
         feed.size());
  }
  for (size_t i = 0; i < feed.size(); ++i) {
    const Port& input = signature.inputs[i];
    const bool castable = (input.dtype == DType::kString) == (feed[i].dtype() == DType::kString);
    if (!castable || (input.dims && !fits(feed[i].shape(), *input.dims))) {
      fail("the input {} is {}, but the data is {}{}", quote(input.name), type_of(input),
           name_of(feed[i].dtype()), to_string(feed[i].shape()));
    }
    with_context([&] { return "the input " + quote(input.name); },
                 [&] { feed[i] = cast_to(feed[i], input.dtype); });
  }
  return feed;
}

int64_t rows_of(const Feed& feed) {
  if (feed.empty()) fail("the model has no inputs, so it has no batch");
  for (const Tensor& tensor : feed) {
    if (tensor.rank() == 0) fail("a scalar input cannot be cut into batches");
    if (tensor.shape()[0] != feed[0].shape()[0]) {
      fail("inputs of shapes {} and {} cannot be cut into batches: their numbers of rows differ",
           to_string(feed[0].shape()), to_string(tensor.shape()));
    }
  }
  return feed[0].shape()[0];
}

Feed slice(const Feed& feed, int64_t first, int64_t count) {
  Feed part;
  for (const Tensor& tensor : feed) part.push_back(rows_in_rotation(tensor, first, count));
  return part;
}

std::vector<Value> run_in_pieces(LoadedModel& model, const Feed& feed) {
  const std::optional<int64_t> batch = fixed_batch(model.signature());
  if (!batch || rows_of(feed) == *batch) return model.run(feed);

  const int64_t rows = rows_of(feed);
  std::vector<Value> values;
  std::vector<std::vector<Tensor>> parts(model.signature().outputs.size());
  for (int64_t first = 0; first == 0 || first < rows; first += *batch) {
    const Feed piece = slice(feed, first, *batch);
    values = model.run(piece);
    for (size_t i = 0; i < values.size(); ++i) {
      const Tensor& tensor = values[i].tensor;
      if (tensor.rank() == 0 || tensor.shape()[0] != *batch) {
        fail(
            "the model takes exactly {}, and the data has {}; it cannot be fed in pieces, because its output "
            "{} has the shape {}, not one row for each",
            count_of(*batch, "row"), grouped(rows), quote(model.signature().outputs[i].name),
            to_string(tensor.shape()));
      }
      parts[i].push_back(tensor.rows(0, std::min(*batch, rows - first)).clone());
    }
  }
  for (size_t i = 0; i < values.size(); ++i) values[i].tensor = stack_rows(parts[i]);
  return values;
}

}  // namespace kilter
