#include <cctype>

#include "base/memory.h"
#include "base/text.h"
#include "engine/ops/activations.h"
#include "engine/ops/input_shapes.h"
#include "engine/ops/op_def.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

struct Activation {
  double operator()(double x) const { return function(x, alpha, beta); }

  std::string_view name;
  double (*function)(double x, double alpha, double beta);
  int parameters = 0;  // it takes none, alpha, or both
  double alpha = 1;
  double beta = 0;
};

constexpr std::array<Activation, 11> kActivations{{
    {"sigmoid", [](double x, double, double) { return sigmoid(x); }},
    {"tanh", [](double x, double, double) { return std::tanh(x); }},
    {"relu", [](double x, double, double) { return std::max(x, 0.0); }},
    {"softsign", [](double x, double, double) { return x / (1 + std::abs(x)); }},
    {"softplus",
     [](double x, double, double) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }},
    {"leakyrelu", [](double x, double alpha, double) { return x >= 0 ? x : alpha * x; }, 1, 0.01},
    {"thresholdedrelu", [](double x, double alpha, double) { return x >= alpha ? x : 0; }, 1},
    {"elu", [](double x, double alpha, double) { return x >= 0 ? x : alpha * std::expm1(x); }, 1},
    {"affine", [](double x, double alpha, double beta) { return alpha * x + beta; }, 2},
    {"scaledtanh", [](double x, double alpha, double beta) { return alpha * std::tanh(beta * x); }, 2, 1, 1},
    {"hardsigmoid",
     [](double x, double alpha, double beta) { return std::clamp(alpha * x + beta, 0.0, 1.0); }, 2, 0.2, 0.5},
}};

// Each alpha and beta goes to the next activation that takes one.
std::vector<Activation> read_activations(const Attributes& attributes,
                                         const std::vector<std::string>& names) {
  const std::span<const float> alphas = attributes.list<float>("activation_alpha");
  const std::span<const float> betas = attributes.list<float>("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<Activation> activations;
  for (const std::string& name : names) {
    const auto* found = std::ranges::find_if(kActivations, [&](const Activation& known) {
      return std::ranges::equal(name, known.name,
                                [](unsigned char a, char b) { return std::tolower(a) == b; });
    });
    if (found == kActivations.end()) fail("there is no activation {}", quote(name));
    Activation& activation = activations.emplace_back(*found);
    if (activation.parameters >= 1 && alpha != alphas.end()) activation.alpha = *alpha++;
    if (activation.parameters >= 2 && beta != betas.end()) activation.beta = *beta++;
  }
  return activations;
}

// An input, which may be absent, as rows of `width` elements counted from row `first`.
class Rows {
 public:
  Rows(const Tensor* tensor, int64_t first, int64_t width) : tensor_(tensor), first_(first), width_(width) {}

  // Copies one row, or zeros for an absent input.
  void read(int64_t row, double* out) const {
    if (tensor_ == nullptr) {
      std::fill_n(out, width_, 0);
      return;
    }
    visit(row, [&](const auto* elements) { std::copy_n(elements, width_, out); });
  }

  // Adds the product of each of `count` rows with `vector` to `sums`.
  void multiply(int64_t row, int64_t count, const double* vector, double* sums) const {
    visit(row, [&](const auto* elements) {
      for (int64_t i = 0; i < count; ++i) sums[i] += dot(elements + i * width_, vector);
    });
  }

 private:
  template <class Visitor>
  void visit(int64_t row, const Visitor& visitor) const {
    Floats::visit(tensor_->dtype(), [&]<class T>(std::type_identity<T>) {
      visitor(tensor_->data<T>() + (first_ + row) * width_);
    });
  }

  // Several sums, so that no addition waits for the one before.
  template <class T>
  double dot(const T* row, const double* vector) const {
    constexpr int64_t kLanes = 8;
    std::array<double, kLanes> sums{};
    int64_t k = 0;
    for (; k + kLanes <= width_; k += kLanes) {
      for (int64_t lane = 0; lane < kLanes; ++lane) sums[lane] += row[k + lane] * vector[k + lane];
    }
    double total = 0;
    for (; k < width_; ++k) total += row[k] * vector[k];
    for (const double sum : sums) total += sum;
    return total;
  }

  const Tensor* tensor_;
  int64_t first_;
  int64_t width_;
};

void write_row(const Call& call, size_t output, int64_t row, const double* values, int64_t width) {
  if (!call.wants(output)) return;
  Floats::visit(call.out(output).dtype(), [&]<class T>(std::type_identity<T>) {
    std::copy_n(values, width, call.out(output).data<T>() + row * width);
  });
}

enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };

// The memory of one direction. Each array has `size` elements for each gate that it covers.
struct Cell {
  Cell(Carver& carver, int64_t hidden_size, int64_t gate_count, int64_t input_size)
      : size(hidden_size),
        input(carver.take<double>(input_size)),
        gates(carver.take<double>(gate_count * size)),
        biases(carver.take<double>(2 * gate_count * size)),
        peepholes(carver.take<double>(3 * size)),
        hidden(carver.take<double>(size)),
        memory(carver.take<double>(size)) {}

  int64_t size;
  double* input;
  double* gates;   // the input's product with W, and W's bias
  double* biases;  // W's, then R's
  double* peepholes;
  double* hidden;
  double* memory;  // an LSTM's cell state, and room for a GRU's reset product
};

class Recurrent : public Op {
 public:
  Recurrent(const Attributes& attributes, int64_t gates, const std::vector<std::string>& default_activations)
      : gates_(gates),
        direction_(attributes.choice<Direction>("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == Direction::kBoth ? 2 : 1),
        batch_first_(attributes.flag("layout")),
        clip_(attributes.get<float>("clip", std::numeric_limits<float>::infinity())),
        activations_each_(default_activations.size()) {
    if (attributes.has("hidden_size")) hidden_size_ = attributes.get<int64_t>("hidden_size");
    if (!(clip_ > 0)) fail("its clip is {}, but must be positive", clip_);
    auto names = attributes.get<std::vector<std::string>>("activations", {});
    if (names.empty()) {
      for (int i = 0; i < 2; ++i)
        names.insert(names.end(), default_activations.begin(), default_activations.end());
    }
    // RNN's default has those of two directions, and files copy it.
    if (names.size() != activations_each_ * directions_ && names.size() != activations_each_ * 2) {
      fail("it has {}, but needs {}", count_of(std::ssize(names), "activation"),
           activations_each_ * directions_);
    }
    activations_ = read_activations(attributes, names);
  }

  void infer(Inference& node) const final {
    const DType dtype = Floats::require(node.in(kX).dtype);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const DType expected = i == kLengths ? DType::kInt32 : dtype;
      if (node.has(i) && node.in(i).dtype != expected) {
        fail("its input {} must be {}, but is {}", i, name_of(expected), name_of(node.in(i).dtype));
      }
    }
    require_rank(node, kX, 3);
    require_rank(node, kR, 3);
    const Dims x = node.in(kX).dims.value_or(Dims(3));
    const Dim& steps = x[batch_first_ ? 1 : 0];
    const Dim& batch = x[batch_first_ ? 0 : 1];
    const Dim hidden = unify(hidden_size_, node.in(kR).dims.value_or(Dims(3))[2]);
    const Dims state = batch_first_ ? Dims{batch, directions_, hidden} : Dims{directions_, batch, hidden};
    require_dims(node, kW, {directions_, hidden * gates_, x[2]});
    require_dims(node, kR, {directions_, hidden * gates_, hidden});
    require_dims(node, kBias, {directions_, hidden * (2 * gates_)});
    require_dims(node, kLengths, {batch});
    require_dims(node, kInitialHidden, state);
    require_dims(node, kInitialCell, state);
    require_dims(node, kPeepholes, {directions_, hidden * 3});
    for (ValueType& output : node.outputs) output = {.dtype = dtype, .dims = state};
    node.outputs[0].dims =
        batch_first_ ? Dims{batch, steps, directions_, hidden} : Dims{steps, directions_, batch, hidden};
  }

  double flops(const Inference& node) const final {
    const auto size = [&](size_t input, size_t axis) {
      return static_cast<double>(node.dims(input)[axis].size);
    };
    return 2 * size(kX, 0) * size(kX, 1) * size(kR, 0) * size(kR, 1) * (size(kX, 2) + size(kR, 2));
  }

  size_t scratch_bytes(const Call& call) const final {
    Carver carver;
    cell_in(carver, call);
    return carver.used();
  }

  void run(const Call& call) const final {
    Carver carver(call.scratch);
    const Cell cell = cell_in(carver, call);
    if (call.wants(0)) std::fill_n(call.out(0).data(), call.out(0).byte_size(), std::byte{0});
    for (int64_t direction = 0; direction < directions_; ++direction) {
      Rows(call.contents(kBias), direction, 2 * gates_ * cell.size).read(0, cell.biases);
      Rows(call.contents(kPeepholes), direction, 3 * cell.size).read(0, cell.peepholes);
      for (int64_t row = 0; row < call.in(kX).shape()[batch_first_ ? 0 : 1]; ++row)
        run_sequence(call, cell, direction, row);
    }
  }

 protected:
  // Finishes the gates with the recurrent weights, and moves the cell's state on.
  virtual void advance(const Cell& cell, const Rows& weights, const Activation* activations) const = 0;

  double clipped(double x) const { return std::clamp(x, -clip_, clip_); }

  // Adds the hidden state's product with R, and R's bias, for the first `count` gates.
  void add_recurrence(const Cell& cell, const Rows& weights, int64_t count) const {
    weights.multiply(0, count * cell.size, cell.hidden, cell.gates);
    for (int64_t i = 0; i < count * cell.size; ++i) cell.gates[i] += cell.biases[gates_ * cell.size + i];
  }

 private:
  enum class Direction : uint8_t { kForward, kReverse, kBoth };

  Cell cell_in(Carver& carver, const Call& call) const {
    return {carver, call.in(kR).shape()[2], gates_, call.in(kX).shape()[2]};
  }

  void run_sequence(const Call& call, const Cell& cell, int64_t direction, int64_t row) const {
    const Shape& shape = call.in(kX).shape();
    const int64_t steps = shape[batch_first_ ? 1 : 0];
    const int64_t batch = shape[batch_first_ ? 0 : 1];
    const int64_t length = call.has(kLengths) ? call.in(kLengths).data<int32_t>()[row] : steps;
    if (length < 0 || length > steps) fail("a sequence length is {}, but must be 0 to {}", length, steps);
    // An empty sequence ends in zeros, as it does on ONNX Runtime.
    const int64_t state = batch_first_ ? row * directions_ + direction : direction * batch + row;
    Rows(length > 0 ? call.contents(kInitialHidden) : nullptr, state, cell.size).read(0, cell.hidden);
    Rows(length > 0 ? call.contents(kInitialCell) : nullptr, state, cell.size).read(0, cell.memory);

    const int64_t gate_rows = gates_ * cell.size;
    const Rows inputs(&call.in(kX), 0, shape[2]);
    const Rows input_weights(&call.in(kW), direction * gate_rows, shape[2]);
    const Rows hidden_weights(&call.in(kR), direction * gate_rows, cell.size);
    for (int64_t i = 0; i < length; ++i) {
      const int64_t step = direction == 1 || direction_ == Direction::kReverse ? length - 1 - i : i;
      inputs.read(batch_first_ ? row * steps + step : step * batch + row, cell.input);
      std::copy_n(cell.biases, gate_rows, cell.gates);
      input_weights.multiply(0, gate_rows, cell.input, cell.gates);
      advance(cell, hidden_weights, &activations_[direction * activations_each_]);
      write_row(
          call, 0,
          batch_first_ ? (row * steps + step) * directions_ + direction : step * directions_ * batch + state,
          cell.hidden, cell.size);
    }
    write_row(call, 1, state, cell.hidden, cell.size);
    write_row(call, 2, state, cell.memory, cell.size);
  }

  int64_t gates_;
  Direction direction_;
  int64_t directions_;
  bool batch_first_;
  double clip_;
  size_t activations_each_;
  Dim hidden_size_;
  std::vector<Activation> activations_;
};

class Rnn final : public Recurrent {
 public:
  explicit Rnn(const Attributes& attributes) : Recurrent(attributes, 1, {"Tanh"}) {}

 private:
  void advance(const Cell& cell, const Rows& weights, const Activation* activations) const override {
    add_recurrence(cell, weights, 1);
    for (int64_t i = 0; i < cell.size; ++i) cell.hidden[i] = activations[0](clipped(cell.gates[i]));
  }
};

class Gru final : public Recurrent {
 public:
  explicit Gru(const Attributes& attributes)
      : Recurrent(attributes, 3, {"Sigmoid", "Tanh"}),
        linear_before_reset_(attributes.flag("linear_before_reset")) {}

 private:
  void advance(const Cell& cell, const Rows& weights, const Activation* activations) const override {
    const int64_t size = cell.size;
    add_recurrence(cell, weights, 2);
    for (int64_t i = 0; i < 2 * size; ++i) cell.gates[i] = activations[0](clipped(cell.gates[i]));
    const double* update = cell.gates;
    const double* reset = cell.gates + size;
    double* candidate = cell.gates + 2 * size;
    const double* bias = cell.biases + 5 * size;
    if (linear_before_reset_) {
      std::copy_n(bias, size, cell.memory);
      weights.multiply(2 * size, size, cell.hidden, cell.memory);
      for (int64_t i = 0; i < size; ++i) candidate[i] += reset[i] * cell.memory[i];
    } else {
      for (int64_t i = 0; i < size; ++i) cell.memory[i] = reset[i] * cell.hidden[i];
      weights.multiply(2 * size, size, cell.memory, candidate);
      for (int64_t i = 0; i < size; ++i) candidate[i] += bias[i];
    }
    for (int64_t i = 0; i < size; ++i) {
      cell.hidden[i] = (1 - update[i]) * activations[1](clipped(candidate[i])) + update[i] * cell.hidden[i];
    }
  }

  bool linear_before_reset_;
};

class Lstm final : public Recurrent {
 public:
  explicit Lstm(const Attributes& attributes)
      : Recurrent(attributes, 4, {"Sigmoid", "Tanh", "Tanh"}), coupled_(attributes.flag("input_forget")) {}

 private:
  void advance(const Cell& cell, const Rows& weights, const Activation* activations) const override {
    enum Gate : uint8_t { kIn, kOut, kForget, kCandidate };
    add_recurrence(cell, weights, 4);
    for (int64_t i = 0; i < cell.size; ++i) {
      double& memory = cell.memory[i];
      const auto open = [&](Gate gate) {
        const int64_t at = gate * cell.size + i;
        return activations[0](clipped(cell.gates[at] + cell.peepholes[at] * memory));
      };
      const double in = open(kIn);
      const double forget = coupled_ ? 1 - in : open(kForget);
      memory = forget * memory + in * activations[1](clipped(cell.gates[kCandidate * cell.size + i]));
      // The clip bounds the gates, and not the cell state, as on ONNX Runtime.
      cell.hidden[i] = open(kOut) * activations[2](memory);
    }
  }

  bool coupled_;
};

template <class T>
OpDef recurrent(std::string_view name, size_t inputs, size_t outputs) {
  return {.name = name,
          .make = make_op<T>,
          .min_inputs = 3,
          .max_inputs = inputs,
          .outputs = outputs,
          .required_outputs = 0,
          .widen = Widen::kHalves,
          .narrowed_outputs = 0b111};
}

}  // namespace

std::vector<OpDef> recurrent_ops() {
  return {recurrent<Rnn>("RNN", 6, 2), recurrent<Gru>("GRU", 6, 2), recurrent<Lstm>("LSTM", 8, 3)};
}

}  // namespace kilter::engine
