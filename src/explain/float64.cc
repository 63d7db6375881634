#include "explain/float64.h"

#include <fmt/ranges.h>

#include <cmath>

#include "base/elements.h"
#include "base/random.h"
#include "base/text.h"
#include "explain/inquiry.h"

namespace kilter::explain {
namespace {

Tensors shaken(Tensors given, double epsilon) {
  Random random(1);
  for (auto& [name, tensor] : given) {
    if (!is_floating(tensor.dtype())) continue;
    tensor = cast_to(tensor, DType::kFloat64).clone();
    for (double& value : tensor.values<double>()) value *= 1 + epsilon * (2 * random.uniform() - 1);
  }
  return given;
}

// A step, as in Round or ArgMax, moves as far for a much smaller push. It must not excuse a wrong tie.
double spread_of(Experiment& experiment, const Piece& piece, const Tensor& exact, double epsilon) {
  const auto moved = [&](double by) {
    return distance(exact, experiment.run(shaken(piece.given, by)).at(piece.outputs[0])).error;
  };
  const double spread = moved(epsilon);
  return moved(epsilon / 1024) < spread / 64 ? spread : 0;
}

// One digit, upward.
double rounded_up(double value) {
  const double unit = std::pow(10, std::floor(std::log10(value)));
  return parse_double(fmt::format("{:.0e}", std::ceil(value / unit) * unit)).value_or(value);
}

void offer_tolerance(Inquiry& inquiry, std::string_view condition) {
  const ComparedOutput& output = inquiry.output;
  const double needed = needed_atol(output.expected, output.found, output.rtol);
  if (!std::isfinite(needed) || needed <= 0) return;
  // With room for other inputs than this one.
  const FittingTolerance fitting{output.rtol, rounded_up(2 * std::max(needed, inquiry.observed.max_abs))};
  inquiry.result.fitting = fitting;
  inquiry.result.next_step =
      fmt::format("if {}, pass --rtol {:g} --atol {:g}", condition, fitting.rtol, fitting.atol);
}

void blame_precision(Inquiry& inquiry, const Acquittal& acquittal) {
  constexpr double kMostTolerableLoss = 0.1;
  Explanation& result = inquiry.result;
  result.cause = Cause::kPrecision;
  result.summary = acquittal.narrowing;
  if (!acquittal.lossiest.empty()) result.summary += "; " + acquittal.lossiest;
  if (acquittal.largest_loss <= kMostTolerableLoss && acquittal.complete) {
    offer_tolerance(inquiry, "that loss is acceptable");
  } else if (!acquittal.lossiest.empty()) {
    result.next_step = "check that node's weights and ranges, or keep it in float32";
  }
}

}  // namespace

Float64Values evaluate_in_float64(const Lab& reference, const Piece& reference_piece, const Lab& candidate,
                                  const Piece& candidate_piece, double epsilon) {
  Float64Values values;
  const auto evaluate = [&](const Lab& lab, const Piece& piece) {
    const std::unique_ptr<Experiment> experiment = lab.open_in_float64(piece);
    const Tensor exact = experiment->run(piece.given).at(piece.outputs[0]);
    values.narrow_operators.insert(experiment->narrow_operators().begin(),
                                   experiment->narrow_operators().end());
    if (epsilon > 0) values.spread = std::max(values.spread, spread_of(*experiment, piece, exact, epsilon));
    return exact;
  };
  values.reference = evaluate(reference, reference_piece);
  values.candidate =
      &reference.graph() == &candidate.graph() ? values.reference : evaluate(candidate, candidate_piece);
  values.gap = distance(values.reference, values.candidate);
  return values;
}

std::string describe_distances(const Float64Values& exact, const Distance& reference,
                               const Distance& candidate) {
  std::string text = fmt::format("against {}, the reference is off by {:.2g} and the candidate by {:.2g}",
                                 exact.gap.count == 0 ? "a float64 evaluation" : "its own file in float64",
                                 reference.max_abs, candidate.max_abs);
  if (exact.narrow_operators.empty()) return text;
  return fmt::format("{} ({} cannot run in float64, and stayed in float32)", text,
                     printable(fmt::to_string(fmt::join(exact.narrow_operators, ", "))));
}

void weigh_rounding(Inquiry& inquiry, const Acquittal& acquittal) {
  Explanation& result = inquiry.result;
  const ComparedOutput& output = inquiry.output;
  if (acquittal.quantised) return blame_precision(inquiry, acquittal);
  result.summary = acquittal.complete ? "no node differs by more than rounding, given the same inputs"
                                      : "no single node accounts for the difference";
  const Float64Values exact =
      with_context([] { return "no float64 evaluation"; },
                   [&] {
                     return evaluate_in_float64(inquiry.reference, inquiry.reference.whole, inquiry.candidate,
                                                inquiry.candidate.whole);
                   });
  const Distance reference = distance(exact.reference, output.expected);
  const Distance candidate = distance(exact.candidate, output.found);
  result.float64 = {reference.max_abs, candidate.max_abs};
  result.details.push_back(describe_distances(exact, reference, candidate));

  const bool is_narrowed = !acquittal.narrowing.empty();
  const double coarsest =
      noise_of(acquittal.narrowing.ends_with("bfloat16") ? DType::kBfloat16 : DType::kFloat16);
  if (is_narrowed && exact.gap.relative <= 4 * coarsest) return blame_precision(inquiry, acquittal);
  const bool gap_fails = exact.gap.error > 1e4 * epsilon_of(DType::kFloat64) &&
                         !agrees(exact.reference, exact.candidate, output.rtol, output.atol);
  if (gap_fails || exact.gap.max_abs > inquiry.observed.max_abs / 4) {
    result.cause = Cause::kGraph;
    result.summary = fmt::format(
        "the files differ by {:.2g} even in float64, so this is not rounding; no single node stands out",
        exact.gap.max_abs);
    result.next_step = "compare how the two files were exported";
    return;
  }
  if (!acquittal.complete) return;
  result.cause = Cause::kRounding;
  result.summary =
      acquittal.amplifier.empty()
          ? "this is rounding: given the same inputs, no node differs by more than that"
          : fmt::format("this is rounding, which {} magnifies on these inputs", acquittal.amplifier);
  offer_tolerance(inquiry, "that is acceptable");
}

}  // namespace kilter::explain
