#include "engine/kernels/rows/row_program.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/rows/row_program.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace kilter::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Code = RowProgram::Code;
using Instruction = RowProgram::Instruction;
using Doubles = hn::CappedTag<double, 4>;
using Single = hn::CappedTag<double, 1>;
constexpr size_t kLanes = hn::MaxLanes(Doubles());

template <class D>
HWY_INLINE hn::Vec<D> rounded(D d, hn::Vec<D> x, bool narrow) {
  return narrow ? hn::PromoteTo(d, hn::DemoteTo(hn::Rebind<float, D>(), x)) : x;
}

HWY_INLINE double rounded(double x, bool narrow) { return narrow ? static_cast<float>(x) : x; }

template <Code kCode, class D>
HWY_INLINE hn::Vec<D> compute(D d, const double* as, const double* bs, const double* cs, bool narrow) {
  const auto a = hn::LoadU(d, as);
  const auto one = hn::Set(d, 1);
  if constexpr (kCode == Code::kCopy) {
    return rounded(d, a, narrow);
  } else if constexpr (kCode == Code::kAbs) {
    return hn::Abs(a);
  } else if constexpr (kCode == Code::kSqrt) {
    return rounded(d, hn::Sqrt(a), narrow);
  } else if constexpr (kCode == Code::kRound) {
    return hn::CopySign(hn::Round(a), a);
  } else if constexpr (kCode == Code::kIsNan) {
    return hn::IfThenElseZero(hn::IsNaN(a), one);
  } else {
    const auto b = hn::LoadU(d, bs);
    switch (kCode) {
      case Code::kAdd: return rounded(d, hn::Add(a, b), narrow);
      case Code::kSubtract: return rounded(d, hn::Sub(a, b), narrow);
      case Code::kMultiply: return rounded(d, hn::Mul(a, b), narrow);
      case Code::kDivide: return rounded(d, hn::Div(a, b), narrow);
      case Code::kScale:
        return rounded(d, hn::Mul(rounded(d, hn::Sub(a, b), narrow), hn::LoadU(d, cs)), narrow);
      case Code::kLarger: return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(b)), b, a);
      case Code::kSmaller: return hn::IfThenElse(hn::Or(hn::Lt(b, a), hn::IsNaN(b)), b, a);
      case Code::kEqual: return hn::IfThenElseZero(hn::Eq(a, b), one);
      case Code::kLess: return hn::IfThenElseZero(hn::Lt(a, b), one);
      case Code::kLessOrEqual: return hn::IfThenElseZero(hn::Le(a, b), one);
      case Code::kFill: return hn::IfThenElse(hn::IsNaN(a), b, a);
      case Code::kChoose: return hn::IfThenElse(hn::Eq(a, hn::Zero(d)), hn::LoadU(d, cs), b);
      default: {
        const auto raised = hn::IfThenElse(hn::Lt(a, b), b, a);
        const auto high = hn::LoadU(d, cs);
        return hn::IfThenElse(hn::Lt(high, raised), high, raised);
      }
    }
  }
}

template <size_t kParts>
HWY_INLINE double sum_of(const double* parts) {
  if constexpr (kParts == 1) {
    return parts[0];
  } else {
    return sum_of<kParts / 2>(parts) + sum_of<kParts / 2>(parts + kParts / 2);
  }
}

template <size_t kParts>
HWY_INLINE hn::Vec<Doubles> sum_of(const hn::Vec<Doubles>* parts) {
  if constexpr (kParts == 1) {
    return parts[0];
  } else {
    return hn::Add(sum_of<kParts / 2>(parts), sum_of<kParts / 2>(parts + kParts / 2));
  }
}

// Runs a program on kRows rows. Each column holds its kRows cells together.
template <size_t kRows>
struct Machine {
  HWY_INLINE const double* at(RowProgram::Column column) const {
    return (column.constant != 0 ? constants : cells) + column.index * kRows;
  }
  HWY_INLINE double* result(const Instruction& step) const { return cells + step.out * kRows; }

  template <Code kCode>
  HWY_INLINE void each(const Instruction& step) const {
    const double* a = at(step.a);
    const double* b = at(step.b);
    const double* c = at(step.c);
    double* out = result(step);
    const bool narrow = step.dtype == DType::kFloat32;
    const size_t count = step.width * kRows;
    size_t i = 0;
    for (; i + kLanes <= count; i += kLanes)
      hn::StoreU(compute<kCode>(Doubles(), a + i, b + i, c + i, narrow), Doubles(), out + i);
    if constexpr (kRows % kLanes != 0) {
      for (; i < count; ++i)
        hn::StoreU(compute<kCode>(Single(), a + i, b + i, c + i, narrow), Single(), out + i);
    }
  }

  template <class T>
  HWY_INLINE void load_as(const Instruction& step, const Tensor& input, size_t first_row) const {
    const size_t width = step.width;
    const T* in = input.data<T>() + first_row * width;
    double* out = result(step);
    size_t column = 0;
    // A vector that was stored lane by lane is slow to load.
    if constexpr (kRows == 1 && std::is_floating_point_v<T>) {
      for (; column + kLanes <= width; column += kLanes) {
        const auto values = hn::LoadU(hn::Rebind<T, Doubles>(), in + column);
        if constexpr (std::is_same_v<T, float>) {
          hn::StoreU(hn::PromoteTo(Doubles(), values), Doubles(), out + column);
        } else {
          hn::StoreU(values, Doubles(), out + column);
        }
      }
    }
    for (; column < width; ++column) {
      HWY_UNROLL(4)
      for (size_t row = 0; row < kRows; ++row) out[column * kRows + row] = to_cell(in[row * width + column]);
    }
  }

  HWY_INLINE void load(const Instruction& step, const Tensor& input, size_t first_row) const {
    if (step.dtype == DType::kFloat32) return load_as<float>(step, input, first_row);
    if (step.dtype == DType::kFloat64) return load_as<double>(step, input, first_row);
    if (step.dtype == DType::kInt64) return load_as<int64_t>(step, input, first_row);
    if (step.dtype == DType::kInt32) return load_as<int32_t>(step, input, first_row);
    if (step.dtype == DType::kBool) return load_as<bool>(step, input, first_row);
    load_as<std::string>(step, input, first_row);
  }

  HWY_INLINE void store(const Instruction& step, Tensor& output, size_t first_row) const {
    const double* in = at(step.a);
    const size_t width = step.width;
    visit_cell_type(step.dtype, [in, width, first_row, &output]<class T>(std::type_identity<T>) {
      T* out = output.data<T>() + first_row * width;
      for (size_t column = 0; column < width; ++column) {
        for (size_t row = 0; row < kRows; ++row)
          out[row * width + column] = from_cell<T>(in[column * kRows + row]);
      }
    });
  }

  HWY_INLINE void gather(const Instruction& step) const {
    const RowProgram::Column* list = program->lists.data() + step.item;
    double* out = result(step);
    for (size_t i = 0; i < step.width; ++i)
      hwy::CopyBytes<kRows * sizeof(double)>(at(list[i]), out + i * kRows);
  }

  HWY_INLINE void linear(const Instruction& step) const {
    const Doubles d;
    const double* x = at(step.a);
    const double* weights = program->tables.data() + step.item;
    const size_t count = step.count;
    const size_t whole = count - count % kLanes;
    const bool narrow = step.dtype == DType::kFloat32;
    for (size_t target = 0; target < step.width; ++target, weights += count) {
      const double* bias = at(step.b) + target * kRows;
      double* out = result(step) + target * kRows;
      if constexpr (kRows == 1) {
        auto sums = hn::Zero(d);
        for (size_t i = 0; i < whole; i += kLanes)
          sums = hn::Add(sums, hn::Mul(hn::LoadU(d, x + i), hn::LoadU(d, weights + i)));
        double parts[kLanes];
        hn::StoreU(sums, d, parts);
        double sum = sum_of<kLanes>(parts);
        for (size_t i = whole; i < count; ++i) sum += x[i] * weights[i];
        *out = rounded(sum + *bias, narrow);
      } else {
        for (size_t row = 0; row < kRows; row += kLanes) {
          hn::Vec<Doubles> parts[kLanes];
          HWY_UNROLL(4)
          for (size_t part = 0; part < kLanes; ++part) parts[part] = hn::Zero(d);
          for (size_t i = 0; i < whole; i += kLanes) {
            HWY_UNROLL(4)
            for (size_t part = 0; part < kLanes; ++part) {
              const auto values = hn::LoadU(d, x + (i + part) * kRows + row);
              parts[part] = hn::Add(parts[part], hn::Mul(values, hn::Set(d, weights[i + part])));
            }
          }
          auto sum = sum_of<kLanes>(parts);
          for (size_t i = whole; i < count; ++i)
            sum = hn::Add(sum, hn::Mul(hn::LoadU(d, x + i * kRows + row), hn::Set(d, weights[i])));
          hn::StoreU(rounded(d, hn::Add(sum, hn::LoadU(d, bias + row)), narrow), d, out + row);
        }
      }
    }
  }

  // The instructions that take one row at a time. `in` and `out` point at that row's first cells.
  HWY_INLINE void across(const Instruction& step, const double* in, double* out) const {
    const size_t end = step.count * kRows;
    if (step.code == Code::kOneHot) {
      for (size_t i = 0; i < step.width; ++i) out[i * kRows] = 0;
      if (const int64_t found = program->finders[step.item](*in); found >= 0) out[found * kRows] = 1;
    } else if (step.code == Code::kSoftmax) {
      double largest = *in;
      for (size_t i = 0; i < end; i += kRows) largest = std::max(largest, in[i]);
      double sum = 0;
      for (size_t i = 0; i < end; i += kRows) sum += out[i] = std::exp(in[i] - largest);
      for (size_t i = 0; i < end; i += kRows) out[i] = rounded(out[i] / sum, step.dtype == DType::kFloat32);
    } else if (step.code == Code::kArgMax) {
      size_t best = 0;
      for (size_t i = kRows; i < end; i += kRows) best = in[i] > in[best] ? i : best;
      *out = to_cell(static_cast<int64_t>(best / kRows));
    } else {
      double best = *in;
      for (size_t i = kRows; i < end; i += kRows) {
        if (std::isnan(in[i]) || (step.code == Code::kMax ? in[i] > best : in[i] < best)) best = in[i];
      }
      *out = best;
    }
  }

  HWY_INLINE void run(const Value* const* inputs, Value* const* outputs, size_t first_row) const {
    for (const Instruction& step : program->instructions) {
      switch (step.code) {
        case Code::kLoad: load(step, inputs[step.item]->tensor, first_row); break;
        case Code::kStore: store(step, outputs[step.item]->tensor, first_row); break;
        case Code::kGather: gather(step); break;
        case Code::kCopy: each<Code::kCopy>(step); break;
        case Code::kAdd: each<Code::kAdd>(step); break;
        case Code::kSubtract: each<Code::kSubtract>(step); break;
        case Code::kMultiply: each<Code::kMultiply>(step); break;
        case Code::kDivide: each<Code::kDivide>(step); break;
        case Code::kScale: each<Code::kScale>(step); break;
        case Code::kClip: each<Code::kClip>(step); break;
        case Code::kLarger: each<Code::kLarger>(step); break;
        case Code::kSmaller: each<Code::kSmaller>(step); break;
        case Code::kAbs: each<Code::kAbs>(step); break;
        case Code::kSqrt: each<Code::kSqrt>(step); break;
        case Code::kRound: each<Code::kRound>(step); break;
        case Code::kEqual: each<Code::kEqual>(step); break;
        case Code::kLess: each<Code::kLess>(step); break;
        case Code::kLessOrEqual: each<Code::kLessOrEqual>(step); break;
        case Code::kIsNan: each<Code::kIsNan>(step); break;
        case Code::kFill: each<Code::kFill>(step); break;
        case Code::kChoose: each<Code::kChoose>(step); break;
        case Code::kLinear: linear(step); break;
        case Code::kApply:
          std::transform(at(step.a), at(step.a) + step.width * kRows, result(step),
                         program->functions[step.item]);
          break;
        case Code::kPick:
          for (size_t i = 0; i < step.width * kRows; ++i)
            result(step)[i] = program->tables[step.item + from_cell<int64_t>(at(step.a)[i])];
          break;
        case Code::kSoftmax:
        case Code::kArgMax:
        case Code::kMax:
        case Code::kMin:
        case Code::kOneHot:
          for (size_t row = 0; row < kRows; ++row) across(step, at(step.a) + row, result(step) + row);
          break;
      }
    }
  }

  const RowProgram* program;
  const double* constants;
  double* cells;
};

}  // namespace

void run_row(const RowProgram& program, const Value* const* inputs, Value* const* outputs, size_t row,
             std::byte* scratch) {
  Machine<1>{&program, program.constants.data(), reinterpret_cast<double*>(scratch)}.run(inputs, outputs,
                                                                                         row);
}

void run_block(const RowProgram& program, const Value* const* inputs, Value* const* outputs, size_t first_row,
               std::byte* scratch) {
  Machine<RowProgram::kBlockRows>{&program, program.block_constants.data(),
                                  reinterpret_cast<double*>(scratch)}
      .run(inputs, outputs, first_row);
}

}  // namespace kilter::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kilter::kernels {

HWY_EXPORT(run_row);
HWY_EXPORT(run_block);

void RowProgram::run(const Value* const* inputs, Value* const* outputs, size_t rows,
                     std::byte* scratch) const {
  if (rows == 1) return HWY_DYNAMIC_DISPATCH(run_row)(*this, inputs, outputs, 0, scratch);
  size_t row = 0;
  for (; row + kBlockRows <= rows; row += kBlockRows)
    HWY_DYNAMIC_DISPATCH(run_block)(*this, inputs, outputs, row, scratch);
  for (; row < rows; ++row) HWY_DYNAMIC_DISPATCH(run_row)(*this, inputs, outputs, row, scratch);
}

}  // namespace kilter::kernels
#endif
