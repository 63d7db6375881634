#include "convert/xgboost.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <set>

#include "base/encoding.h"
#include "base/fail.h"
#include "base/floats.h"
#include "base/text.h"
#include "convert/lightgbm.h"
#include "convert/xgboost_features.h"
#include "convert/xgboost_tree.h"

namespace kilter {
namespace {

using Version = std::vector<double>;

constexpr std::string_view kSave = "Booster.save_model(\"model.json\")";
constexpr size_t kStartBytes = 4096;

struct Objective {
  std::string_view name;
  Link link = Link::kIdentity;
  bool is_classifier = false;
};

constexpr auto kObjectives = std::to_array<Objective>({
    {"reg:squarederror"},
    {"reg:linear"},
    {"reg:squaredlogerror"},
    {"reg:pseudohubererror"},
    {"reg:absoluteerror"},
    {"reg:quantileerror"},
    {"reg:logistic", Link::kSigmoid},
    {"reg:gamma", Link::kExp},
    {"reg:tweedie", Link::kExp},
    {"count:poisson", Link::kExp},
    {"survival:cox", Link::kExp},
    {"survival:aft", Link::kExp},
    {"rank:pairwise"},
    {"rank:ndcg"},
    {"rank:map"},
    {"binary:logistic", Link::kSigmoid, true},
    {"binary:logitraw"},
    {"binary:hinge", Link::kStep},
    {"multi:softprob", Link::kSoftmax, true},
    {"multi:softmax", Link::kSoftmax, true},
});

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// It has an optional mark, then 136 bytes of parameters, then the objective's name after its length.
bool starts_as_old_binary(std::string_view bytes) {
  if (bytes.starts_with("binf") || bytes.starts_with("CONFIG-offset:")) return true;
  constexpr size_t kLengthAt = 136;
  constexpr size_t kNameAt = kLengthAt + sizeof(uint64_t);
  return bytes.size() > kNameAt && std::ranges::any_of(kObjectives, [&](const Objective& objective) {
           return bytes.substr(kNameAt).starts_with(objective.name) &&
                  static_cast<size_t>(static_cast<unsigned char>(bytes[kLengthAt])) == objective.name.size();
         });
}

bool starts_as_dump(std::string_view text) {
  return text.starts_with("booster[0]:") || (text.starts_with('[') && contains(text.substr(0, 64), "nodeid"));
}

XgboostValue parse(std::string_view bytes) {
  std::string decoded;
  if (!starts_as_ubjson(bytes)) {
    if (starts_as_old_binary(bytes)) {
      fail("this is XGBoost's old binary format; load it with XGBoost 3.0 or older, and save it with {}",
           kSave);
    }
    decoded = decode_text(bytes);
    const std::string_view text = trim(decoded);
    if (text.empty()) fail("the file is empty; copy it again, or save it again with {}", kSave);
    if (is_lfs_pointer(text)) {
      fail("this is a Git LFS pointer, not the model itself; fetch the model with `git lfs pull`");
    }
    if (starts_as_dump(text)) {
      fail("this is a dump from dump_model(), which has no base score or objective; save the model with {}",
           kSave);
    }
    if (!text.starts_with('{')) {
      fail("expected an XGBoost model in JSON or UBJSON, but found {}; save the model with {}", quote(text),
           kSave);
    }
  }
  try {
    return decoded.empty() ? parse_xgboost_ubjson(bytes) : parse_xgboost_json(decoded);
  } catch (const Error& error) {
    fail("{}; copy it again, or save it again with {}", error.what(), kSave);
  }
}

// Runs `work` on a part of the file, where any fault means that the file was changed.
template <class Work>
decltype(auto) reading(std::string_view part, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("{}: {}. If the file was edited or damaged, copy it again, or save it again with {}", part,
         error.what(), kSave);
  }
}

const XgboostValue& learner_of(const XgboostValue& root) {
  if (root.find("Model") != nullptr && root.find("Config") != nullptr) {
    fail("this is a snapshot of XGBoost's memory, not a model file; save the model with {}", kSave);
  }
  if (root.find("learner") == nullptr) {
    fail("this is not an XGBoost model, as it has no 'learner'; save the model with {}", kSave);
  }
  const XgboostValue& learner = root.object("learner");
  if (learner.find("learner_train_param") != nullptr) {
    fail("these are settings from save_config(), without trees; save the model with {}", kSave);
  }
  return learner;
}

const Objective& objective_named(std::string_view name) {
  const auto* objective = std::ranges::find(kObjectives, name, &Objective::name);
  if (objective == kObjectives.end()) {
    fail("the objective {} is not supported, so keep this model on XGBoost. Kilter reads {}", quote(name),
         fmt::join(std::views::transform(kObjectives, &Objective::name), ", "));
  }
  return *objective;
}

// The file holds a prediction. XGBoost takes it back through the link, in float32.
double margin_of(float score, Link link) {
  if (link == Link::kExp) return std::log(score);
  if (link != Link::kSigmoid) return score;
  if (score < 0 || score > 1) return kNan;
  constexpr float kEdge = 1e-6F;
  return -std::log(1 / std::clamp(score, kEdge, 1 - kEdge) - 1);
}

// One number, or from 3.1 on a list with one for each output.
std::vector<double> base_margins(const std::string& text, const Objective& objective, size_t targets) {
  const std::string list = trim(text).starts_with('[') ? text : "[" + text + "]";
  const XgboostValue parsed =
      with_context([] { return "base_score"; }, [&] { return parse_xgboost_json(list); });
  std::vector<double> margins = parsed.scalars;
  if (margins.size() == 1) margins.resize(targets, parsed.scalars.front());
  if (margins.size() != targets || !parsed.children.empty()) {
    fail("base_score is {}, but the model has {}", quote(text),
         count_of(static_cast<int64_t>(targets), "output"));
  }
  for (double& margin : margins) {
    margin = margin_of(static_cast<float>(margin), objective.link);
    if (!std::isfinite(margin))
      fail("base_score is {}, which {} cannot start from", quote(text), objective.name);
  }
  return margins;
}

void read_outputs(const XgboostValue& parameters, const Objective& objective, TreeModel& model) {
  constexpr int64_t kMostOutputs = 1 << 20;
  const int64_t classes =
      parameters.integer("num_class", objective.link == Link::kSoftmax ? 2 : 0, kMostOutputs);
  const int64_t targets =
      parameters.find("num_target") == nullptr ? 1 : parameters.integer("num_target", 1, kMostOutputs);
  if (classes > 1 && targets > 1) fail("num_class and num_target are both above 1");
  model.forest.targets = static_cast<uint32_t>(std::max(classes, targets));
  model.base = base_margins(parameters.text("base_score"), objective, model.forest.targets);
  model.link = objective.link;
  // Several binary labels have no one best class.
  model.is_classifier =
      objective.is_classifier && (objective.link == Link::kSoftmax || model.forest.targets == 1);
  model.description = fmt::format("XGBoost {}", objective.name);
}

// Where each round's trees start, and where the last round's end.
std::vector<size_t> round_starts(const XgboostValue& model, size_t trees, size_t targets) {
  std::vector<size_t> starts;
  if (model.find("iteration_indptr") != nullptr) {
    int64_t start = 0;
    for (const double value : model.numbers("iteration_indptr")) {
      start =
          whole_number("iteration_indptr", value, start, starts.empty() ? 0 : static_cast<int64_t>(trees));
      starts.push_back(start);
    }
  } else {
    const XgboostValue& parameters = model.object("gbtree_model_param");
    const size_t parallel =
        parameters.find("num_parallel_tree") == nullptr ? 1 : parameters.integer("num_parallel_tree", 1);
    for (size_t start = 0; start <= trees; start += parallel * targets) starts.push_back(start);
  }
  if (starts.empty() || starts.back() != trees) fail("its rounds do not add up to its {} trees", trees);
  return starts;
}

// Before 1.6 a file does not say how many parallel trees a round has, so each counts as a round here, and
// only best_ntree_limit tells how many of those to use.
std::optional<int64_t> best_rounds(const XgboostValue& attributes, const XgboostValue& model) {
  if (attributes.find("best_iteration") == nullptr) return std::nullopt;
  const int64_t rounds = attributes.integer("best_iteration", 0) + 1;
  if (model.object("gbtree_model_param").find("num_parallel_tree") != nullptr ||
      attributes.find("best_ntree_limit") == nullptr) {
    return rounds;
  }
  const int64_t limit = attributes.integer("best_ntree_limit", 1);
  const std::vector<double>& targets = model.numbers("tree_info");
  const auto second_target = std::ranges::find(targets, 1.0);
  if (limit % rounds != 0 ||
      (second_target != targets.end() && limit / rounds != second_target - targets.begin())) {
    fail("best_ntree_limit is {}, which does not suit best_iteration {}", limit, rounds - 1);
  }
  return limit;
}

size_t trees_in_use(const XgboostValue& learner, const XgboostValue& stored, XgboostModel& model) {
  const size_t trees = stored.items("trees").size();
  const std::vector<size_t> starts = round_starts(stored, trees, model.trees.forest.targets);
  const XgboostValue& attributes = learner.object("attributes");
  const std::optional<int64_t> rounds = best_rounds(attributes, stored);
  if (!rounds || *rounds >= std::ssize(starts) - 1) return trees;
  model.notes.push_back(fmt::format(
      "The best iteration is {}, so {} of the {} trees are used, as in XGBoost's scikit-learn classes. "
      "Booster.predict() uses them all unless it is given iteration_range.",
      attributes.integer("best_iteration", 0), grouped(static_cast<int64_t>(starts[*rounds])),
      grouped(static_cast<int64_t>(trees))));
  return starts[*rounds];
}

// Dart's weights lie beside its trees, or in newer files among them.
std::vector<double> tree_weights(const XgboostValue& booster, const XgboostValue& stored, size_t trees) {
  if (booster.find("weight_drop") != nullptr) return booster.numbers("weight_drop", trees);
  if (stored.find("weight_drop") != nullptr) return stored.numbers("weight_drop", trees);
  if (booster.text("name") == "dart") fail("weight_drop is missing");
  return std::vector<double>(trees,
                             1);  // NOLINT(modernize-return-braced-init-list): that would be two weights
}

void read_trees(const XgboostValue& learner, const XgboostValue& stored, XgboostModel& model) {
  const std::vector<XgboostValue>& trees = stored.items("trees");
  if (stored.object("gbtree_model_param").integer("num_trees", 0) != std::ssize(trees)) {
    fail("there are {}, but num_trees says otherwise", count_of(std::ssize(trees), "tree"));
  }
  const std::vector<double>& targets = stored.numbers("tree_info", trees.size());
  const std::vector<double> weights = tree_weights(learner.object("gradient_booster"), stored, trees.size());
  const size_t used = trees_in_use(learner, stored, model);
  Forest& forest = model.trees.forest;
  // The library loads the later trees too, and trusts them.
  Forest unused{.targets = forest.targets};
  for (size_t i = 0; i < trees.size(); ++i) {
    with_context([&] { return fmt::format("tree {}", i); },
                 [&] {
                   trees[i].integer("id", static_cast<int64_t>(i), static_cast<int64_t>(i));
                   const auto target =
                       static_cast<uint32_t>(whole_number("tree_info", targets[i], 0, forest.targets - 1));
                   add_xgboost_tree(
                       trees[i], {model.trees.features.names.size(), target, static_cast<float>(weights[i])},
                       i < used ? forest : unused);
                 });
  }
}

// Before 2.0, the scikit-learn classes stored their settings.
std::optional<double> stored_missing(const XgboostValue& attributes) {
  if (attributes.find("scikit_learn") == nullptr) return std::nullopt;
  const XgboostValue settings = parse_xgboost_json(attributes.text("scikit_learn"));
  const XgboostValue* missing = settings.find("missing");
  if (missing == nullptr || missing->kind != XgboostValue::Kind::kNumber) return std::nullopt;
  return missing->scalars.front();
}

void heed_version(const Version& version, const Objective& objective, XgboostModel& model) {
  if (objective.name == "reg:quantileerror" && model.trees.forest.targets > 1 && version >= Version{3, 4}) {
    fail(
        "from 3.4 on, XGBoost sorts the quantiles of each row, which is not supported; train one model for "
        "each quantile");
  }
  if (objective.name == "binary:logitraw" && version < Version{1, 3, 1}) {
    model.notes.emplace_back(
        "The base score is added as it is, as today's XGBoost does. The version that saved this file added "
        "its logit.");
  }
  if (objective.is_classifier && !model.trees.is_classifier) {
    model.notes.emplace_back("The model has several labels, so `variable` holds the probability of each.");
  }
}

XgboostModel read_model(const XgboostValue& root, std::optional<double> missing) {
  const XgboostValue& learner = learner_of(root);
  const auto name_of = [&](std::string_view part) {
    return reading(part, [&] { return learner.object(part).text("name"); });
  };
  const std::string booster = name_of("gradient_booster");
  if (booster != "gbtree" && booster != "dart") {
    fail(
        "the booster {} is not supported: Kilter reads gbtree and dart. Keep this model on XGBoost, or train "
        "it with one of those",
        quote(booster));
  }
  const Objective& objective = objective_named(name_of("objective"));
  const Version version = reading("the file", [&] { return root.numbers("version", 3); });
  XgboostModel model;
  const XgboostValue& stored = reading("gradient_booster", [&]() -> const XgboostValue& {
    const XgboostValue& outer = learner.object("gradient_booster");
    return (booster == "dart" ? outer.object("gbtree") : outer).object("model");
  });
  reading("learner", [&] {
    read_outputs(learner.object("learner_model_param"), objective, model.trees);
    // Earlier versions count the characters of a category, but store that many bytes.
    read_xgboost_features(learner, stored, /*has_whole_texts=*/version >= Version{3, 4}, model);
    if (!missing) missing = stored_missing(learner.object("attributes"));
  });
  reading("gradient_booster", [&] { read_trees(learner, stored, model); });
  heed_version(version, objective, model);

  TreeModel& trees = model.trees;
  std::set<size_t> coded(trees.categorical_columns.begin(), trees.categorical_columns.end());
  for (const Forest::Split& split : trees.forest.splits) {
    if (split.test == Forest::Test::kMember) coded.insert(split.feature);
  }
  trees.categorical_columns.assign(coded.begin(), coded.end());
  trees.narrows_input = true;
  trees.floors_codes = true;
  if (missing && !std::isnan(*missing)) {
    trees.missing = narrowed(*missing);
    model.notes.push_back(
        fmt::format("The value {} counts as missing, as NaN does.", static_cast<float>(*missing)));
  }
  return model;
}

}  // namespace

bool is_xgboost_file(const Path& path) {
  const std::string bytes = InputFile(path).read(0, kStartBytes);
  if (starts_as_old_binary(bytes) || (starts_as_ubjson(bytes) && contains(bytes, "learner"))) return true;
  if (bytes.starts_with('\x08')) return false;  // the version field of an ONNX file
  const std::string decoded = decode_text(bytes);
  const std::string_view text = trim(decoded);
  if (starts_as_dump(text) || (text.starts_with('{') && contains(text, "\"learner\""))) return true;
  return (extension_of(path) == ".json" || extension_of(path) == ".ubj") && !is_lightgbm_file(path);
}

XgboostModel read_xgboost(const Path& path, std::optional<double> missing) {
  const std::string bytes = read_file(path);
  return with_context([&] { return path.string(); }, [&] { return read_model(parse(bytes), missing); });
}

}  // namespace kilter
