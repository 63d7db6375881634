#include "jobs/lineup.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/fail.h"
#include "base/text.h"
#include "jobs/sha256.h"
#include "kilter/program.h"

namespace kilter {
namespace {

class NoRows final : public RowSource {
 public:
  std::optional<std::vector<Tensor>> next(int64_t /*max_rows*/) override { return std::nullopt; }
  double progress() const override { return 1; }
  std::vector<std::string> notes() const override { return {}; }
};

std::string runtime_by_content(const Path& file) {
  if (is_lightgbm_file(file)) return "lightgbm";
  // ONNX files start with their version field. Of other text, LightGBM's reader says more.
  return extension_of(file) == ".txt" && InputFile(file).read(0, 1) != "\x08" ? "lightgbm" : "native";
}

bool looks_like_data(const Path& file) {
  constexpr std::array kEndings = {".parquet", ".csv", ".tsv", ".npy", ".npz"};
  return std::ranges::count(kEndings, extension_of(file)) > 0;
}

// The number of columns, if the model takes one table of a fixed width.
std::optional<int64_t> width_of(const Subject& subject) {
  const auto& inputs = subject.signature().inputs;
  if (inputs.size() != 1) return std::nullopt;
  const Dims dims = inputs[0].dims.value_or(Dims{});
  return dims.size() == 2 && dims[1].known() ? std::optional(dims[1].size) : std::nullopt;
}

// By name if both have the same names, else by position.
std::vector<size_t> order_of_inputs(const std::vector<Port>& own, const std::vector<Port>& shared) {
  std::vector<size_t> order(own.size());
  std::iota(order.begin(), order.end(), 0);
  if (!std::ranges::is_permutation(own, shared, {}, &Port::name, &Port::name)) return order;
  for (size_t i = 0; i < own.size(); ++i)
    order[i] = std::ranges::find(shared, own[i].name, &Port::name) - shared.begin();
  return order;
}

size_t first_difference(const std::vector<std::string>& one, const std::vector<std::string>& other) {
  return std::ranges::mismatch(one, other).in1 - one.begin();
}

}  // namespace

void rename_features(Features& features, const CommonOptions& options) {
  if (options.feature_names.empty()) return;
  const auto names = read_feature_names(options.feature_names);
  if (!features.names.empty() && names.size() != features.names.size()) {
    fail("{} has {}, but the model takes {}", options.feature_names.string(),
         count_of(std::ssize(names), "name"), count_of(std::ssize(features.names), "feature"));
  }
  if (names != features.names && std::ranges::is_permutation(names, features.names)) {
    const size_t at = first_difference(names, features.names);
    fail(
        "{} has the model's own names in another order: {} where the model takes {}; leave out "
        "--feature-names",
        options.feature_names.string(), quote(names[at]), quote(features.names[at]));
  }
  features.names = names;
}

Lineup::Lineup(const CommonOptions& options, Result& result) : options_(options), result_(result) {}

void Lineup::add(const std::string& text, const std::string& runtime) {
  Target target;
  try {
    target = parse_target(
        text, [&](const Path& file) { return runtime.empty() ? runtime_by_content(file) : runtime; });
  } catch (const Error& error) {
    subjects_.push_back({.target = {.id = text}, .error = error.what()});
    result_.targets.push_back({.id = text, .error = error.what()});
    return;
  }
  add(target);
}

void Lineup::add(const Target& target) {
  Subject& subject = subjects_.emplace_back(Subject{.target = target});
  TargetRecord& record =
      result_.targets.emplace_back(TargetRecord{.id = target.id, .runtime = target.runtime});
  if (options_.progress) options_.progress("Loading models", 0);
  try {
    record.sha256 = sha256_of(target.file);
    if (target.runtime == "lightgbm") {
      describe_lightgbm(subject);
    } else {
      describe_onnx(subject);
    }
    Runner runner(target, options_.run);
    if (const auto features =
            with_context([&] { return target.file.string(); },
                         [&] { return features_from_metadata(runner.signature().metadata); })) {
      own_features_.try_emplace(target.id, *features);
    }
    record.version = runner.info().version;
    record.provider = runner.info().description;
    if (runner.info().has_levels) record.level = runner.info().settings.level;
    subject.runner = std::move(runner);
  } catch (const Error& error) {
    record.error = subject.error = error.what();
  }
}

// Read here first: the library itself crashes on some damaged files, and accepts others.
void Lineup::describe_lightgbm(Subject& subject) {
  LightGbmModel model = read_lightgbm(subject.target.file);
  rename_features(model.trees.features, options_);
  Features features = model.trees.features;
  try {
    features = resolve_categories(model, options_.categorical);
  } catch (const Error& error) {
    if (!options_.categorical.empty()) throw;
    open_categories_ = error.what();
  }
  own_features_[subject.target.id] = features;
  subject.implies_label = model.trees.is_classifier;
  subject.forest = std::make_shared<const Forest>(std::move(model.trees.forest));
}

void Lineup::describe_onnx(Subject& subject) {
  const Path& file = subject.target.file;
  if (is_lightgbm_file(file)) {
    fail(
        "{} is a LightGBM model, and the runtime {} takes ONNX. Convert it first:\n  kilter convert {} -o "
        "model.onnx",
        file.string(), subject.target.runtime, shell_word(file.string()));
  }
  Outline outline;
  try {
    outline = read_outline(file);
  } catch (const Error& error) {
    if (looks_like_data(file)) fail("{}; data goes after --input", error.what());
    // Another runtime may know more of ONNX, and has its own words for a bad file.
    if (subject.target.runtime == "native") throw;
    return;
  }
  subject.forest = outline.forest;
  subject.narrows_input = outline.narrows_input;
  subject.classes = outline.classes;
  if (const auto features =
          with_context([&] { return file.string(); },
                       [&] { return features_from_metadata(outline.signature.metadata); })) {
    own_features_[subject.target.id] = *features;
  }
}

void Lineup::agree_on_input() {
  const Subject* first = first_alive(subjects_);
  if (first == nullptr) return;
  inputs_ = first->signature().inputs;
  for (Subject& subject : subjects_) {
    if (!subject.alive()) continue;
    const auto& own = subject.signature().inputs;
    if (own.size() != inputs_.size()) {
      fail("{} takes {}, but {} takes {}; they are not the same model", first->target.id,
           count_of(std::ssize(inputs_), "input"), subject.target.id, own.size());
    }
    subject.input_order = order_of_inputs(own, inputs_);
  }
  agree_on_width();
  agree_on_features();
}

void Lineup::agree_on_width() {
  const Subject* first = nullptr;
  int64_t width = 0;
  int64_t needed = 0;
  for (const Subject& subject : subjects_) {
    if (!subject.alive()) continue;
    if (subject.forest) needed = std::max<int64_t>({needed, 1, subject.forest->features_needed()});
    const auto own = width_of(subject);
    if (!own) continue;
    if (first != nullptr && *own != width) {
      fail("{} takes {}, but {} takes {}; they are not the same model", first->target.id,
           count_of(width, "feature"), subject.target.id, *own);
    }
    if (first == nullptr) first = &subject;
    width = *own;
  }
  constexpr int64_t kMostFeatures = 1 << 24;
  if (first != nullptr && needed > width) {
    fail("{} takes {}, but the trees read {}", first->target.id, count_of(width, "feature"), needed);
  }
  if (std::max(width, needed) > kMostFeatures) {
    fail("the model takes {} features, and at most {} are supported", grouped(std::max(width, needed)),
         grouped(kMostFeatures));
  }
  features_ = Features::placeholders(std::max(width, needed));
}

void Lineup::agree_on_features() {
  std::string names_from;
  std::string lists_from;
  for (const Subject& subject : subjects_) {
    const std::string& id = subject.target.id;
    if (!subject.alive() || !own_features_.contains(id)) continue;
    const Features& own = own_features_[id];
    if (own.names.size() != features_.names.size() && !features_.names.empty()) {
      fail("{} names {}, but the input has {}", id, count_of(std::ssize(own.names), "feature"),
           features_.names.size());
    }
    if (!own.has_placeholder_names() && names_from.empty()) {
      features_.names = own.names;
      names_from = id;
    } else if (!own.has_placeholder_names() && own.names != features_.names &&
               options_.feature_names.empty()) {
      const size_t at = first_difference(own.names, features_.names);
      fail(
          "feature {} is {} in {}, but {} in {}; if they are the same features, give their names with "
          "--feature-names",
          at, quote(features_.names[at]), names_from, quote(own.names[at]), id);
    }
    if (own.categories.empty()) continue;
    if (!lists_from.empty() && own.categories != features_.categories) {
      fail("{} and {} have different category lists, so no table can feed both", lists_from, id);
    }
    features_.categories = own.categories;
    lists_from = id;
  }
  rename_features(features_, options_);
}

std::unique_ptr<RowSource> Lineup::open_data() const {
  if (options_.input.empty() || !any_alive()) return nullptr;
  if (!open_categories_.empty() && features_.categories.empty() && needs_features(options_.input)) {
    throw Error(open_categories_);
  }
  return RowSource::open(options_.input, inputs_, features_, options_.reading);
}

std::unique_ptr<RowSource> Lineup::open_data_to_check() const {
  if (!options_.input.empty() && InputFile(options_.input).size() == 0) return std::make_unique<NoRows>();
  return open_data();
}

void Lineup::check(const CheckSettings& settings, RowSource* data, std::vector<Path> output_files) {
  check_subjects(subjects_, settings,
                 {data, features_, options_.seed, options_.progress, std::move(output_files)}, result_);
}

void Lineup::record(const RowSource* data) {
  for (size_t i = 0; i < subjects_.size(); ++i) result_.targets[i].error = subjects_[i].error;
  if (data == nullptr) return;
  for (const std::string& note : data->notes()) result_.note(note);
}

}  // namespace kilter
