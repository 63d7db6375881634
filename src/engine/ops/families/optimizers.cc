// One step of gradient descent. Each takes a rate, a step count, and then its tensors kind by kind:
// all the weights, all their gradients, and all of each kind of state.
#include "base/text.h"
#include "engine/ops/builder.h"

namespace kilter::engine {
namespace {

using Values = std::vector<ValueId>;

ValueId times(Builder& graph, double factor, ValueId value) {
  return graph.add("Mul", {graph.scalar(factor, graph.dtype(value)), value});
}

ValueId plus(Builder& graph, double term, ValueId value) {
  return graph.add("Add", {graph.scalar(term, graph.dtype(value)), value});
}

// Scalars are worked out in float64, and take a tensor's type only when they meet it.
ValueId scaled(Builder& graph, ValueId factor, ValueId value) {
  return graph.add("Mul", {graph.cast(factor, graph.dtype(value)), value});
}

ValueId rate_of(Builder& graph, const Request& node) { return graph.cast(node.in(0), DType::kFloat64); }
ValueId step_of(Builder& graph, const Request& node) { return graph.cast(node.in(1), DType::kFloat64); }

ValueId unless_first_step(Builder& graph, const Request& node, ValueId later, ValueId first) {
  return graph.add("Where", {graph.add("Greater", {step_of(graph, node), graph.scalar(0, DType::kFloat64)}),
                             later, first});
}

// weights - rate * direction / (sqrt(squares) + epsilon)
ValueId adaptive_step(Builder& graph, const Request& node, ValueId weights, ValueId rate, ValueId direction,
                      ValueId squares) {
  const ValueId norm =
      plus(graph, node.attributes.get<float>("epsilon", 1e-6F), graph.add("Sqrt", {squares}));
  return graph.add("Sub", {weights, scaled(graph, rate, graph.add("Div", {direction, norm}))});
}

// update(weights, regularised gradient, states) gives one tensor's new weights and states.
Values update_each(Builder& graph, const Request& node, size_t state_count,
                   const std::function<Values(ValueId, ValueId, const Values&)>& update) {
  const size_t tensors = (node.inputs.size() - 2) / (2 + state_count);
  if (node.inputs.size() != 2 + tensors * (2 + state_count) ||
      node.wanted.size() != tensors * (1 + state_count)) {
    fail("it cannot have {} and {}", count_of(std::ssize(node.inputs), "input"),
         count_of(std::ssize(node.wanted), "output"));
  }
  const auto decay = node.attributes.get<float>("norm_coefficient", 0);
  Values outputs(node.wanted.size());
  for (size_t i = 0; i < tensors; ++i) {
    const auto input = [&](size_t kind) { return node.in(2 + kind * tensors + i); };
    Values states(state_count);
    for (size_t kind = 0; kind < state_count; ++kind) states[kind] = input(2 + kind);
    const Values updated =
        update(input(0), graph.add("Add", {times(graph, decay, input(0)), input(1)}), states);
    for (size_t kind = 0; kind < updated.size(); ++kind) outputs[kind * tensors + i] = updated[kind];
  }
  return outputs;
}

Values expand_adagrad(Builder& graph, const Request& node) {
  const ValueId slowing = times(graph, node.attributes.get<float>("decay_factor", 0), step_of(graph, node));
  const ValueId rate = graph.add("Div", {rate_of(graph, node), plus(graph, 1, slowing)});
  return update_each(graph, node, 1, [&](ValueId weights, ValueId gradient, const Values& states) {
    const ValueId squares = graph.add("Add", {states[0], graph.add("Mul", {gradient, gradient})});
    return Values{adaptive_step(graph, node, weights, rate, gradient, squares), squares};
  });
}

Values expand_adam(Builder& graph, const Request& node) {
  const double alpha = node.attributes.get<float>("alpha", 0.9F);
  const double beta = node.attributes.get<float>("beta", 0.999F);
  const double shrinking = node.attributes.get<float>("norm_coefficient_post", 0);
  // An average that starts from zero has gathered this share of its weight.
  const auto share = [&](double decay) {
    const ValueId left = graph.add("Pow", {graph.scalar(decay, DType::kFloat64), step_of(graph, node)});
    return graph.add("Sub", {graph.scalar(1, DType::kFloat64), left});
  };
  const auto average = [&](double decay, ValueId old, ValueId fresh) {
    return graph.add("Add", {times(graph, decay, old), times(graph, 1 - decay, fresh)});
  };
  const ValueId correction = graph.add("Div", {graph.add("Sqrt", {share(beta)}), share(alpha)});
  const ValueId plain_rate = rate_of(graph, node);
  const ValueId rate = unless_first_step(graph, node, graph.add("Mul", {plain_rate, correction}), plain_rate);
  return update_each(graph, node, 2, [&](ValueId weights, ValueId gradient, const Values& states) {
    const ValueId mean = average(alpha, states[0], gradient);
    const ValueId squares = average(beta, states[1], graph.add("Mul", {gradient, gradient}));
    return Values{times(graph, 1 - shrinking, adaptive_step(graph, node, weights, rate, mean, squares)), mean,
                  squares};
  });
}

Values expand_momentum(Builder& graph, const Request& node) {
  const bool nesterov = node.attributes.choice("mode", {"standard", "nesterov"}) == 1;
  const double alpha = node.attributes.get<float>("alpha");
  const ValueId beta =
      unless_first_step(graph, node, graph.scalar(node.attributes.get<float>("beta"), DType::kFloat64),
                        graph.scalar(1, DType::kFloat64));
  return update_each(graph, node, 1, [&](ValueId weights, ValueId gradient, const Values& states) {
    const ValueId velocity =
        graph.add("Add", {times(graph, alpha, states[0]), scaled(graph, beta, gradient)});
    const ValueId direction =
        nesterov ? graph.add("Add", {gradient, times(graph, alpha, velocity)}) : velocity;
    return Values{graph.add("Sub", {weights, scaled(graph, node.in(0), direction)}), velocity};
  });
}

OpDef optimizer(std::string_view name, decltype(OpDef::expand) expand) {
  return {.name = name,
          .min_inputs = 5,
          .max_inputs = OpDef::kAny,
          .outputs = OpDef::kAny,
          .domain = kTrainingDomain,
          .expand = expand};
}

}  // namespace

std::vector<OpDef> optimizers_ops() {
  return {optimizer("Adagrad", expand_adagrad), optimizer("Adam", expand_adam),
          optimizer("Momentum", expand_momentum)};
}

}  // namespace kilter::engine
