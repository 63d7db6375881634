#include <numbers>

#include "engine/ops/fourier.h"
#include "engine/ops/op_def.h"
#include "engine/ops/shapes.h"

namespace kilter::engine {
namespace {

using Complex = Fourier::Complex;

// The one integer of an input, which must be at least `least`. Unknown until it is computed.
Dim count_in(const Inference& node, size_t index, int64_t least, std::string_view name) {
  Indices::require(node.in(index).dtype);
  const Tensor* contents = node.contents(index);
  if (contents == nullptr) return {};
  const int64_t count = single_integer(*contents);
  if (count < least) fail("its {} is {}, but must be at least {}", name, count, least);
  return count;
}

void require_parts(const Dim& parts) {
  if (!parts.known() || parts.size == 1 || parts.size == 2) return;
  fail("a signal's last dimension is {}, but must be 1 for real numbers or 2 for complex ones", parts.size);
}

// Some of the numbers of a tensor, each of which has `parts` elements.
struct Line {
  void read(const Tensor& tensor, std::span<Complex> values) const {
    Floats::visit(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
      for (int64_t i = 0; i < std::ssize(values); ++i) {
        const T* number = tensor.data<T>() + (first + i * stride) * parts;
        values[i] = {number[0], parts == 2 ? number[1] : 0};
      }
    });
  }

  void write(std::span<const Complex> values, Tensor& tensor) const {
    Floats::visit(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
      for (int64_t i = 0; i < std::ssize(values); ++i) {
        T* number = tensor.data<T>() + (first + i * stride) * parts;
        number[0] = static_cast<T>(values[i].real());
        if (parts == 2) number[1] = static_cast<T>(values[i].imag());
      }
    });
  }

  int64_t first;
  int64_t stride;
  int64_t parts;
};

class Dft final : public Op {
 public:
  Dft(const Attributes& attributes, int opset)
      : default_axis_(opset < 20 ? 1 : -2),
        inverse_(attributes.flag("inverse")),
        onesided_(attributes.flag("onesided")) {}

  void infer(Inference& node) const override {
    node.outputs[0].dtype = Floats::require(node.in(0).dtype);
    Dim length = node.has(kLength) ? count_in(node, kLength, 1, "dft_length") : Dim();
    if (node.has(kAxis)) Indices::require(node.in(kAxis).dtype);
    if (!node.in(0).dims) return;
    const Dims& from = node.dims(0);
    if (from.size() < 2)
      fail("its input 0 must have 2 or more dimensions, but has the shape {}", to_string(from));
    require_parts(from.back());
    Dims& to = node.outputs[0].dims.emplace(from.size());
    if (!node.has(kAxis) || node.contents(kAxis) != nullptr) {
      const size_t axis = axis_of(node.contents(kAxis), from.size());
      if (!node.has(kLength)) length = gives_reals() ? (from[axis] - 1) * 2 : from[axis];
      if (length.known() && length.size < 1) fail("a signal of shape {} is too short", to_string(from));
      to = from;
      to[axis] = onesided_ && !inverse_ ? floor_div(length, 2) + 1 : length;
    }
    to.back() = gives_reals() ? 1 : 2;
  }

  void run(const Call& call) const override {
    const Shape& from = call.in(0).shape();
    const Shape& to = call.out(0).shape();
    const size_t axis = axis_of(call.contents(kAxis), from.size());
    const int64_t length = call.has(kLength) ? single_integer(call.in(kLength))
                           : inverse_        ? to[axis]
                                             : from[axis];
    const int64_t given = std::min(from[axis], gives_reals() ? length / 2 + 1 : length);
    const AxisView view(to, axis);
    const int64_t stride = view.inner / to.back();
    Fourier fourier(length);
    const std::span<Complex> values = fourier.values();
    for (int64_t line = 0; line < view.outer * stride; ++line) {
      const int64_t outer = line / stride;
      std::ranges::fill(values, 0);
      Line{outer * from[axis] * stride + line % stride, stride, from.back()}.read(call.in(0),
                                                                                  values.first(given));
      for (int64_t i = 1; gives_reals() && i < length - i; ++i) values[length - i] = std::conj(values[i]);
      inverse_ ? fourier.inverse() : fourier.forward();
      Line{outer * to[axis] * stride + line % stride, stride, to.back()}.write(values.first(to[axis]),
                                                                               call.out(0));
    }
  }

 private:
  enum Input : uint8_t { kLength = 1, kAxis };

  bool gives_reals() const { return inverse_ && onesided_; }

  size_t axis_of(const Tensor* given, size_t rank) const {
    const size_t axis = resolve_axis(given != nullptr ? single_integer(*given) : default_axis_, rank);
    if (axis == rank - 1) fail("its axis must not be the last, which holds the parts of each number");
    return axis;
  }

  int64_t default_axis_;
  bool inverse_;
  bool onesided_;
};

// A real signal may lack its last dimension, as PyTorch exports it so.
class Stft final : public Op {
 public:
  explicit Stft(const Attributes& attributes) : onesided_(attributes.flag("onesided", true)) {}

  void infer(Inference& node) const override {
    node.outputs[0].dtype = Floats::require(node.in(0).dtype);
    Dims signal = node.in(0).dims.value_or(Dims(3));
    if (signal.size() == 2) signal.emplace_back(1);
    if (signal.size() != 3) require_rank(node, 0, 3);
    require_parts(signal[2]);
    const Dim step = count_in(node, kStep, 1, "frame_step");
    Dim length = node.has(kLength)   ? count_in(node, kLength, 1, "frame_length")
                 : node.has(kWindow) ? Dim()
                                     : signal[1];
    if (node.has(kWindow)) {
      Floats::require(node.in(kWindow).dtype);
      require_rank(node, kWindow, 1);
      if (node.in(kWindow).dims) length = unify(length, node.dims(kWindow)[0]);
    }
    if (length.size == 0 || (signal[1].known() && length.size > signal[1].size)) {
      fail("a signal of shape {} has no frame of length {}", to_string(signal), length.size);
    }
    node.outputs[0].dims = {signal[0], floor_div(signal[1] - length, step) + 1,
                            onesided_ ? floor_div(length, 2) + 1 : length, 2};
  }

  void run(const Call& call) const override {
    const Shape& from = call.in(0).shape();
    const Shape& to = call.out(0).shape();
    const int64_t step = single_integer(call.in(kStep));
    const std::vector<double> window =
        call.has(kWindow) ? to_vector<double>(call.in(kWindow)) : std::vector<double>();
    Fourier fourier(call.has(kLength)   ? single_integer(call.in(kLength))
                    : call.has(kWindow) ? std::ssize(window)
                                        : from[1]);
    const std::span<Complex> values = fourier.values();
    for (int64_t frame = 0; frame < to[0] * to[1]; ++frame) {
      Line{frame / to[1] * from[1] + frame % to[1] * step, 1, from.size() == 3 ? from[2] : 1}.read(call.in(0),
                                                                                                   values);
      for (size_t i = 0; i < window.size(); ++i) values[i] *= window[i];
      fourier.forward();
      Line{frame * to[2], 1, 2}.write(values.first(to[2]), call.out(0));
    }
  }

 private:
  enum Input : uint8_t { kStep = 1, kWindow, kLength };

  bool onesided_;
};

// It is computed as float64, and then cast to the type that it is asked for.
class Table : public Op {
 public:
  explicit Table(const Attributes& attributes)
      : dtype_(dtype_from_onnx(attributes.get<int64_t>("output_datatype", 1))) {
    using enum DType;
    if (dtype_ == kUndefined || dtype_ == kString || dtype_ == kBool || dtype_ == kComplex64 ||
        dtype_ == kComplex128) {
      fail("its output_datatype must be a type of real numbers, not {}", name_of(dtype_));
    }
  }

  void infer(Inference& node) const final { node.outputs[0] = {.dtype = dtype_, .dims = dims_of(node)}; }

  void run(const Call& call) const final {
    Tensor zeros(DType::kFloat64, call.out(0).shape());
    fill(call, zeros.values<double>());
    cast_elements(zeros, call.out(0));
  }

 private:
  virtual Dims dims_of(const Inference& node) const = 0;
  virtual void fill(const Call& call, std::span<double> values) const = 0;

  DType dtype_;
};

using CosineWeights = std::array<double, 3>;
constexpr CosineWeights kHann{0.5, 0.5, 0};
constexpr CosineWeights kHamming{25.0 / 46, 21.0 / 46, 0};
constexpr CosineWeights kBlackman{0.42, 0.5, 0.08};

class CosineWindow final : public Table {
 public:
  CosineWindow(const Attributes& attributes, const CosineWeights& weights)
      : Table(attributes), weights_(weights), periodic_(attributes.flag("periodic", true)) {}

 private:
  Dims dims_of(const Inference& node) const override { return {count_in(node, 0, 0, "size")}; }

  void fill(const Call& /*call*/, std::span<double> values) const override {
    const auto period = static_cast<double>(values.size() - (periodic_ ? 0 : 1));
    for (size_t i = 0; i < values.size(); ++i) {
      const double angle = 2 * std::numbers::pi * static_cast<double>(i) / period;
      values[i] = weights_[0] - weights_[1] * std::cos(angle) + weights_[2] * std::cos(2 * angle);
    }
  }

  CosineWeights weights_;
  bool periodic_;
};

template <const CosineWeights& Weights>
std::shared_ptr<const Op> make_window(const Attributes& attributes, int /*opset*/) {
  return std::make_shared<CosineWindow>(attributes, Weights);
}

class MelWeightMatrix final : public Table {
 public:
  using Table::Table;

 private:
  enum Input : uint8_t { kBands, kDftLength, kSampleRate, kLowerEdge, kUpperEdge };

  Dims dims_of(const Inference& node) const override {
    count_in(node, kSampleRate, 1, "sample_rate");
    for (const size_t edge : {kLowerEdge, kUpperEdge}) {
      if (!is_floating(node.in(edge).dtype))
        unsupported("it does not take the type {}", name_of(node.in(edge).dtype));
    }
    return {floor_div(count_in(node, kDftLength, 0, "dft_length"), 2) + 1,
            count_in(node, kBands, 0, "num_mel_bins")};
  }

  void fill(const Call& call, std::span<double> values) const override {
    const int64_t bins = call.out(0).shape()[0];
    const int64_t bands = call.out(0).shape()[1];
    const double lower = single_real(cast_to(call.in(kLowerEdge), DType::kFloat64));
    const double upper = single_real(cast_to(call.in(kUpperEdge), DType::kFloat64));
    const double points = single_real(call.in(kDftLength)) + 1;
    const double rate = single_real(call.in(kSampleRate));
    const auto mel_of = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
    const double mel_step = (mel_of(upper) - mel_of(lower)) / static_cast<double>(bands + 2);
    const auto bin_at = [&](int64_t corner) {
      const double hertz =
          700 * (std::pow(10, (mel_of(lower) + mel_step * static_cast<double>(corner)) / 2595) - 1);
      const double bin = std::floor(points * hertz / rate);
      if (!(lower <= upper && bin >= 0 && bin < static_cast<double>(bins))) {
        fail("its edges of {} and {} Hz must rise, from 0 to half the sample rate of {} Hz", lower, upper,
             rate);
      }
      return static_cast<int64_t>(bin);
    };
    for (int64_t band = 0; band < bands; ++band) {
      const int64_t left = bin_at(band);
      const int64_t peak = bin_at(band + 1);
      const int64_t right = bin_at(band + 2);
      for (int64_t bin = left; bin < right; ++bin) {
        const int64_t foot = bin < peak ? left : right;
        values[bin * bands + band] = static_cast<double>(bin - foot) / static_cast<double>(peak - foot);
      }
      values[peak * bands + band] = 1;
    }
  }
};

}  // namespace

std::vector<OpDef> signal_ops() {
  return {
      {.name = "DFT",
       .make = make_op<Dft>,
       .since = 17,
       .max_inputs = 3,
       .widen = Widen::kHalves,
       .moved = {{"axis", 2, 20}}},
      {.name = "STFT",
       .make = make_op<Stft>,
       .since = 17,
       .min_inputs = 2,
       .max_inputs = 4,
       .widen = Widen::kHalves},
      {"HannWindow", make_window<kHann>, 17},
      {"HammingWindow", make_window<kHamming>, 17},
      {"BlackmanWindow", make_window<kBlackman>, 17},
      {"MelWeightMatrix", make_op<MelWeightMatrix>, 17, 5, 5},
  };
}

}  // namespace kilter::engine
