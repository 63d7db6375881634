#include "explain/distance.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/elements.h"
#include "base/floats.h"
#include "base/numbers.h"

namespace kilter::explain {
namespace {

// Attention masks add -10,000 or less. They must not set the scale for the scores beside them.
constexpr double kMaskBound = -9000;

// Calls visit(index, reference, candidate), converting a block at a time.
template <class Visit>
void for_each_pair(const Tensor& reference, const Tensor& candidate, const Visit& visit) {
  constexpr int64_t kBlock = 1024;
  std::array<double, kBlock> left{};
  std::array<double, kBlock> right{};
  for (int64_t first = 0; first < reference.size(); first += kBlock) {
    const int64_t count = std::min(kBlock, reference.size() - first);
    convert_numbers({reference.dtype(), reference.data(), first}, {DType::kFloat64, left.data()}, count);
    convert_numbers({candidate.dtype(), candidate.data(), first}, {DType::kFloat64, right.data()}, count);
    for (int64_t i = 0; i < count; ++i) visit(first + i, left[i], right[i]);
  }
}

double gap(double reference, double candidate) {
  if (reference == candidate || (std::isnan(reference) && std::isnan(candidate))) return 0;
  return std::isfinite(reference) && std::isfinite(candidate) ? std::abs(candidate - reference) : kInfinity;
}

bool are_numbers(const Tensor& left, const Tensor& right) {
  return left.shape() == right.shape() && is_real_number(left.dtype()) && is_real_number(right.dtype());
}

bool are_identical(const Tensor& left, const Tensor& right) {
  if (left.dtype() != right.dtype() || left.shape() != right.shape()) return false;
  if (left.dtype() == DType::kString)
    return std::ranges::equal(left.values<std::string>(), right.values<std::string>());
  return left.size() == 0 || std::string_view(left.data<char>(), left.byte_size()) ==
                                 std::string_view(right.data<char>(), right.byte_size());
}

}  // namespace

Distance distance(const Tensor& reference, const Tensor& candidate) {
  if (are_identical(reference, candidate)) return {};
  if (!are_numbers(reference, candidate)) return {kInfinity, kInfinity, kInfinity, 0, reference.size()};
  Distance found;
  double squares = 0;
  double gap_squares = 0;
  int64_t counted = 0;
  for_each_pair(reference, candidate, [&](int64_t index, double left, double right) {
    const double apart = gap(left, right);
    found.count += apart > 0 ? 1 : 0;
    if (apart > found.max_abs) {
      found.max_abs = apart;
      found.worst = index;
    }
    if (!std::isfinite(left) || left < kMaskBound) return;
    squares += left * left;
    gap_squares += apart * apart;
    ++counted;
  });
  if (found.count == 0) return found;
  if (std::isinf(found.max_abs)) return {kInfinity, kInfinity, kInfinity, found.worst, found.count};
  const double scale = std::sqrt(squares / static_cast<double>(std::max<int64_t>(counted, 1)));
  for_each_pair(reference, candidate, [&](int64_t /*index*/, double left, double right) {
    const double apart = gap(left, right);
    if (apart > 0)
      found.error = std::max(found.error, apart / (std::max(std::abs(left), std::abs(right)) + scale));
  });
  found.relative = squares > 0 ? std::sqrt(gap_squares / squares) : found.error;
  // A wrong integer is not a rounded one, however large it is.
  if (!is_floating(reference.dtype()) && !is_floating(candidate.dtype()))
    found.error = std::max(found.error, 1e-3);
  return found;
}

double needed_atol(const Tensor& reference, const Tensor& candidate, double rtol) {
  if (!are_numbers(reference, candidate)) return are_identical(reference, candidate) ? 0 : kInfinity;
  double needed = 0;
  for_each_pair(reference, candidate, [&](int64_t /*index*/, double left, double right) {
    const double apart = gap(left, right);
    if (apart > 0) needed = std::max(needed, std::isinf(apart) ? apart : apart - rtol * std::abs(left));
  });
  return needed;
}

bool agrees(const Tensor& reference, const Tensor& candidate, double rtol, double atol) {
  const double needed = needed_atol(reference, candidate, rtol);
  return std::isfinite(needed) && needed <= atol;
}

int64_t count_over(const Tensor& reference, const Tensor& candidate, double rtol) {
  if (!are_numbers(reference, candidate)) return 0;
  int64_t count = 0;
  for_each_pair(reference, candidate, [&](int64_t /*index*/, double left, double right) {
    const double apart = gap(left, right);
    count += std::isinf(apart) || apart > rtol * std::abs(left) ? 1 : 0;
  });
  return count;
}

double root_mean_square(const Tensor& tensor) {
  if (!is_real_number(tensor.dtype())) return 0;
  double squares = 0;
  int64_t counted = 0;
  for_each_pair(tensor, tensor, [&](int64_t /*index*/, double value, double /*again*/) {
    if (!std::isfinite(value)) return;
    squares += value * value;
    ++counted;
  });
  return std::sqrt(squares / static_cast<double>(std::max<int64_t>(counted, 1)));
}

double epsilon_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat64: return 0x1p-52;
    case DType::kFloat16: return 0x1p-10;
    case DType::kBfloat16: return 0x1p-7;
    default: return 0x1p-23;
  }
}

double noise_of(DType dtype) {
  // Runtimes add up 16-bit floats in float32, so long sums cost those no more than one rounding.
  return epsilon_of(dtype) * (bits_of(dtype) == 16 && is_floating(dtype) ? 4 : 128);
}

std::string place_of(const Shape& shape, int64_t index) {
  Shape place(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int64_t size = std::max<int64_t>(shape[axis], 1);
    place[axis] = index % size;
    index /= size;
  }
  return to_string(place);
}

}  // namespace kilter::explain
