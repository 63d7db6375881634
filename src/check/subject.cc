#include "check/subject.h"

#include <algorithm>

#include "base/fail.h"

namespace kilter {

bool Subject::takes_float32() const {
  return std::ranges::count(signature().inputs, DType::kFloat32, &Port::dtype) > 0;
}

Answer Subject::answer(std::vector<Value> values) const {
  Answer named{.values = std::move(values), .classes = classes, .implies_label = implies_label};
  for (const Port& port : signature().outputs) named.names.push_back(port.name);
  return named;
}

Answer Subject::run(const Feed& data) {
  if (!runner) fail("{}", error);
  return answer(runner->run(own_inputs(data)));
}

void Subject::drop(std::string reason) {
  error = std::move(reason);
  runner.reset();
  saved.reset();
}

const Subject* first_running(const std::vector<Subject>& subjects) {
  const auto found =
      std::ranges::find_if(subjects, [](const Subject& one) { return one.runner.has_value(); });
  return found == subjects.end() ? nullptr : &*found;
}

int64_t chunk_rows(const std::vector<Shape>& shapes) {
  constexpr double kChunkValues = 1 << 20;
  double row_values = 1;
  for (const Shape& shape : shapes) {
    double values = 1;
    for (size_t i = 1; i < shape.size(); ++i) values *= static_cast<double>(std::max<int64_t>(shape[i], 1));
    row_values += values;
  }
  return static_cast<int64_t>(std::clamp(kChunkValues / row_values, 1.0, 8192.0));
}

}  // namespace kilter
