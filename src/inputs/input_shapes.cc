#include "inputs/input_shapes.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"

namespace kilter {
namespace {

constexpr int64_t kLargestSize = int64_t{1} << 40;

bool names_the_batch(const Dim& dim) {
  return !dim.known() && ascii_lower(dim.symbol).find("batch") != std::string::npos;
}

// The one named so, as in [sequence, batch, features], or else the first.
size_t batch_axis_of(const Dims& dims) {
  const auto named = std::ranges::find_if(dims, names_the_batch);
  return named == dims.end() ? 0 : named - dims.begin();
}

Shape parse_shape(std::string text) {
  Shape shape;
  if (text == "scalar") return shape;
  std::ranges::replace(text, ',', 'x');
  for (const std::string_view part : split(text, 'x')) {
    const std::optional<int64_t> size = parse_integer(trim(part));
    if (!size || *size < 0 || *size > kLargestSize) fail("expected sizes such as NAME=1x128, or NAME=scalar");
    shape.push_back(*size);
  }
  return shape;
}

}  // namespace

InputShapes::InputShapes(std::vector<Port> inputs, const ShapeSettings& settings)
    : ports_(std::move(inputs)),
      sequence_length_(settings.sequence_length),
      given_(!settings.shapes.empty()) {
  find_batch_symbols();
  given_shapes_.resize(ports_.size());
  for (const std::string& setting : settings.shapes) {
    with_context([&] { return "--shape " + quote(setting); }, [&] { accept(setting); });
  }
  first_step_shapes_ = shapes_ = choose([](size_t, size_t) { return std::nullopt; });
  has_batch_axis_ = !ports_.empty();
  for (size_t i = 0; i < ports_.size(); ++i) {
    const Port& port = ports_[i];
    const Dims dims = port.dims.value_or(Dims{});
    const Shape& shape = shapes_[i];
    for (size_t axis = 0; axis < dims.size() && !given_shapes_[i] && port.name.starts_with("past"); ++axis) {
      if (!dims[axis].known() && !is_batch(i, axis) && !sizes_.contains(dims[axis].symbol))
        first_step_shapes_[i][axis] = 0;
    }
    has_batch_axis_ = has_batch_axis_ && port.kind == ValueKind::kTensor && !port.optional && !dims.empty() &&
                      (dims[0].known() || is_batch(i, 0)) && dims[0].size == ports_[0].dims->front().size &&
                      shape[0] == shapes_[0][0] && shape[0] > 0 &&
                      (dims[0].symbol.empty() || std::ranges::count(dims, dims[0]) == 1);
  }
}

// A name has the role that it first appears in.
void InputShapes::find_batch_symbols() {
  for (const Port& port : ports_) {
    const Dims dims = port.dims.value_or(Dims{});
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (!dims[axis].symbol.empty()) is_batch_.try_emplace(dims[axis].symbol, axis == batch_axis_of(dims));
    }
  }
}

void InputShapes::accept(const std::string& setting) {
  const size_t equals = setting.rfind('=');
  const bool named = equals != std::string::npos;
  const Shape shape = parse_shape(named ? setting.substr(equals + 1) : setting);
  if (!named && ports_.size() != 1) fail("say which input it is for, as in NAME=1x128");
  const std::string name = named ? setting.substr(0, equals) : ports_[0].name;
  const auto port = std::ranges::find(ports_, name, &Port::name);
  if (port == ports_.end()) {
    std::vector<std::string> names(ports_.size());
    std::ranges::transform(ports_, names.begin(), &Port::name);
    if (!is_batch_.contains(name)) {
      fail("the model has no input or dimension of that name; its inputs are: {}",
           names.empty() ? "none" : quote_some(names));
    }
    if (shape.size() != 1) fail("{} is a dimension, so it takes one size", quote(name));
    sizes_[name] = shape[0];
    return;
  }
  given_shapes_[port - ports_.begin()] = shape;
  if (!port->dims) return;
  const auto allows = [](const Dim& dim, int64_t size) { return !dim.known() || dim.size == size; };
  if (!std::ranges::equal(*port->dims, shape, allows)) fail("that input is {}", type_of(*port));
  if (const size_t axis = batch_axis_of(*port->dims); !batch_ && !shape.empty()) {
    const Dim& dim = (*port->dims)[axis];
    if (!dim.known() && (dim.symbol.empty() || is_batch_[dim.symbol])) batch_ = shape[axis];
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (const std::string& symbol = (*port->dims)[axis].symbol; !symbol.empty())
      sizes_.try_emplace(symbol, shape[axis]);
  }
}

bool InputShapes::is_batch(size_t input, size_t axis) const {
  const Dims& dims = ports_[input].dims.value();
  return dims[axis].symbol.empty() ? axis == batch_axis_of(dims) : is_batch_.at(dims[axis].symbol);
}

// A decoder's mask covers its cache and its new tokens: "past_length + 1", "total_sequence_length".
std::string InputShapes::sum_of(const Dim& dim) const {
  if (!dim.symbol.starts_with("total_")) return dim.symbol;
  const std::string rest = dim.symbol.substr(6);
  if (!is_batch_.contains("past_" + rest)) return dim.symbol;
  return fmt::format("past_{}+{}", rest, is_batch_.contains(rest) ? rest : "1");
}

int64_t InputShapes::add_up(const std::string& sum, const Sizes& sizes) const {
  int64_t total = 0;
  for (const std::string_view part : split(sum, '+')) {
    const std::string term(trim(part));
    const int64_t size =
        parse_integer(term).value_or(sizes.contains(term) ? sizes.at(term) : sequence_length_);
    total = std::min(total + std::clamp<int64_t>(size, 0, kLargestSize), kLargestSize);
  }
  return total;
}

std::vector<Shape> InputShapes::choose(const Chooser& chooser) const {
  Sizes sizes = sizes_;
  const auto size_of = [&](size_t input, size_t axis, const Dim& dim) {
    if (dim.known()) return dim.size;
    if (const auto set = sizes.find(dim.symbol); set != sizes.end()) return set->second;
    const bool batch = is_batch(input, axis);
    const std::optional<int64_t> chosen = batch && batch_ ? batch_ : chooser(input, axis);
    if (!batch && is_sum(dim)) return chosen.value_or(add_up(sum_of(dim), sizes));
    const int64_t size = chosen.value_or(batch ? 1 : sequence_length_);
    if (!dim.symbol.empty()) sizes[dim.symbol] = size;
    return size;
  };
  std::vector<Shape> shapes(ports_.size());
  // Sums come last, once their terms have sizes.
  for (const bool sums : {false, true}) {
    for (size_t input = 0; input < ports_.size(); ++input) {
      const Dims dims = ports_[input].dims.value_or(Dims{});
      if (!sums) shapes[input] = given_shapes_[input].value_or(Shape(dims.size()));
      for (size_t axis = 0; axis < dims.size() && !given_shapes_[input]; ++axis) {
        if (is_sum(dims[axis]) == sums) shapes[input][axis] = size_of(input, axis, dims[axis]);
      }
    }
  }
  return shapes;
}

bool InputShapes::has_free_dims() const {
  return std::ranges::any_of(
      ports_, [](const Port& port) { return !port.dims || !std::ranges::all_of(*port.dims, &Dim::known); });
}

std::vector<Shape> InputShapes::shapes_for(int64_t rows) const {
  std::vector<Shape> shapes = shapes_;
  for (size_t i = 0; has_batch_axis_ && i < shapes.size(); ++i) {
    if (!ports_[i].dims->front().known()) shapes[i][0] = rows;
  }
  return shapes;
}

}  // namespace kilter
