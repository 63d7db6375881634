#include "engine/ops/trees.h"

#include "engine/ops/op_def.h"
#include "engine/ops/shapes.h"
#include "engine/ops/tree_decoding.h"

namespace kilter::engine {
namespace {

TreeHead read_head(const Attributes& attributes) {
  return {.base = read_reals(attributes, "base_values"),
          .transform = post_transform_named(attributes.get<std::string>("post_transform", "NONE"))};
}

std::shared_ptr<const Op> make_regressor(const Attributes& attributes, int /*opset*/) {
  return std::make_shared<TreeOp>(
      decode_node_list(attributes, "target", attributes.get<int64_t>("n_targets", 1)), read_head(attributes));
}

// Converters store a binary classifier as one score, the second class's, under either class id.
// It is a probability when no link follows and no leaf is negative, and otherwise a margin.
void recognise_single_score(Forest& forest, TreeHead& head) {
  if (forest.targets != 2 || forest.votes.empty()) return;
  const uint32_t voted = forest.votes[0].target;
  if (std::ranges::any_of(forest.votes, [&](const auto& vote) { return vote.target != voted; })) return;
  const bool probability =
      head.transform == PostTransform::kProbit ||
      (head.transform == PostTransform::kNone &&
       std::ranges::none_of(forest.votes, [](const auto& vote) { return vote.weight < 0; }));
  head.other_class = probability ? TreeHead::OtherClass::kComplement : TreeHead::OtherClass::kNegation;
  if (head.base.size() == 2) head.base = {head.base[voted]};
  forest.targets = 1;
  for (Forest::Vote& vote : forest.votes) vote.target = 0;
}

std::shared_ptr<const Op> make_classifier(const Attributes& attributes, int /*opset*/) {
  TreeHead head = read_head(attributes);
  head.classes = read_class_labels(attributes);
  Forest forest = decode_node_list(attributes, "class", head.classes.size());
  recognise_single_score(forest, head);
  return std::make_shared<TreeOp>(std::move(forest), std::move(head));
}

std::shared_ptr<const Op> make_ensemble(const Attributes& attributes, int /*opset*/) {
  const auto transform = attributes.get<int64_t>("post_transform", 0);
  if (transform < 0 || transform > static_cast<int>(PostTransform::kProbit)) {
    fail("the post_transform {} is unknown", transform);
  }
  return std::make_shared<TreeOp>(
      decode_tree_ensemble(attributes),
      TreeHead{.transform = static_cast<PostTransform>(transform), .score_type = DType::kUndefined});
}

}  // namespace

void TreeHead::write(double* sums, size_t targets, const Call& call) const {
  Tensor& out = call.outputs.back()->tensor;
  Floats::visit(out.dtype(), [&]<class T>(std::type_identity<T>) {
    T* next = out.data<T>();
    for (int64_t row = 0; row < out.shape()[0]; ++row) {
      std::span<double> scores(sums + row * targets, targets);
      for (size_t i = 0; i < base.size(); ++i) scores[i] += base[i];
      std::array<double, 2> pair{(other_class == OtherClass::kComplement ? 1 : 0) - scores[0], scores[0]};
      if (other_class != OtherClass::kNone) scores = pair;
      if (classifies())
        copy_elements(classes, std::ranges::max_element(scores) - scores.begin(), call.out(0), row, 1);
      apply(transform, scores);
      for (const double score : scores) *next++ = static_cast<T>(score);
    }
  });
}

TreeOp::TreeOp(Forest forest, TreeHead head)
    : forest_(std::make_shared<const Forest>(std::move(forest))),
      head_(std::move(head)),
      features_needed_(forest_->features_needed()) {
  if (!head_.base.empty() && head_.base.size() != forest_->targets) {
    fail("it has {} base values for {} outputs", head_.base.size(), forest_->targets);
  }
}

void TreeOp::infer(Inference& node) const {
  const ValueType& input = node.in(0);
  Numbers::require(input.dtype);
  const Dims rows = input.dims ? as_matrix(*input.dims) : Dims(2);
  if (rows[1].known() && rows[1].size < features_needed_) {
    fail("its trees read feature {}, but its input has only {} features", features_needed_ - 1, rows[1].size);
  }
  const int64_t width = head_.classifies() ? head_.classes.size() : forest_->targets;
  const DType scores =
      head_.score_type == DType::kUndefined ? Floats::require(input.dtype) : head_.score_type;
  node.outputs.back() = {.dtype = scores, .dims = Dims{rows[0], width}};
  if (head_.classifies()) node.outputs[0] = {.dtype = head_.classes.dtype(), .dims = Dims{rows[0]}};
}

size_t TreeOp::scratch_bytes(const Call& call) const {
  return rows_of(call) * forest_->targets * sizeof(double);
}

void TreeOp::run(const Call& call) const {
  const Forest& forest = *forest_;
  auto* sums = reinterpret_cast<double*>(call.scratch);
  Numbers::visit(call.in(0).dtype(), [&]<class T>(std::type_identity<T>) {
    for (size_t row = 0; row < rows_of(call); ++row) {
      const T* features = call.in(0).data<T>() + row * call.in(0).shape().back();
      const std::span scores(sums + row * forest.targets, forest.targets);
      forest.start_scores(scores);
      for (size_t tree = 0; tree < forest.roots.size(); ++tree) {
        forest.add_votes(forest.find_leaf(tree, features), scores.data());
      }
      forest.finish_scores(scores);
    }
  });
  head_.write(sums, forest.targets, call);
}

std::vector<OpDef> trees_ops() {
  return {
      {.name = "TreeEnsembleRegressor", .make = make_regressor, .domain = kMlDomain},
      {.name = "TreeEnsembleClassifier",
       .make = make_classifier,
       .outputs = 2,
       .required_outputs = 2,
       .domain = kMlDomain},
      {.name = "TreeEnsemble",
       .make = make_ensemble,
       .since = 5,
       .domain = kMlDomain,
       .widen = Widen::kHalves},
  };
}

}  // namespace kilter::engine
