#include "explain/lab.h"

#include <algorithm>

#include "base/elements.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtimes/table.h"

namespace kilter::explain {
namespace {

// Of one side's inner tensors at once: 512 MiB of float32.
constexpr size_t kMostExposedElements = size_t{1} << 27;

// Tensors of one size get an equal share, spread evenly over the graph, so that two graphs that are
// alike keep the same ones.
Names thin_out(const Names& names, const Tensors& shapes) {
  std::map<size_t, Names> by_size;
  for (const std::string& name : names) {
    by_size[element_count(to_vector<int64_t>(shapes.at(name)))].push_back(name);
  }
  size_t wanted = 0;
  for (const auto& [size, alike] : by_size) wanted += size * alike.size();
  if (wanted <= kMostExposedElements) return names;

  Names kept;
  size_t room = kMostExposedElements;
  size_t sizes_left = by_size.size();
  for (const auto& [size, alike] : by_size) {
    const size_t share = std::max(room / sizes_left--, std::min(size, room)) / std::max<size_t>(size, 1);
    if (share == 0) break;
    const size_t step = ceil_div(alike.size(), share);
    for (size_t i = step / 2; i < alike.size(); i += step) {
      kept.push_back(alike[i]);
      room -= size;
    }
  }
  return kept;
}

}  // namespace

double Deadline::seconds_left() const {
  const double left =
      seconds_ - std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  if (left <= 0) fail("it took over {:g} s", seconds_);
  return left;
}

Experiment::Experiment(WrittenPiece piece, Target target, const RunSettings& settings)
    : piece_(std::move(piece)) {
  file_.append(std::exchange(piece_.bytes, {}));
  target.file = file_.path();
  target.fed_initializers.clear();
  runner_.emplace(std::move(target), settings);
}

Tensors Experiment::run(const Tensors& given) {
  const Signature& signature = runner_->signature();
  Feed feed;
  for (const Port& input : signature.inputs) feed.push_back({.tensor = given.at(input.name)});
  const std::vector<Value> values = runner_->run(feed);
  Tensors outputs;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto name = piece_.output_names.find(signature.outputs[i].name);
    if (name != piece_.output_names.end()) outputs[name->second] = values[i].tensor.kept();
  }
  for (const auto& [own, name] : piece_.output_names) {
    if (!outputs.contains(name)) fail("{} did not give the tensor {}", runner_->target().id, quote(name));
  }
  return outputs;
}

Lab::Lab(std::string_view role, const Side& side, std::string goal, const Deadline& deadline, const Lab* twin)
    : whole{.outputs = {std::move(goal)}},
      role_(role),
      side_(side),
      deadline_(deadline),
      graph_(twin != nullptr ? twin->graph_
                             : std::make_shared<Graph>(read_graph(side.target.file, side.input_names))),
      weights_(twin != nullptr ? twin->weights_ : std::make_shared<WeightFile>()) {
  for (size_t i = 0; i < side.input_names.size(); ++i) {
    const std::string& name = side.input_names[i];
    const DType dtype = graph_->input_types.at(name);
    if (dtype == DType::kUndefined) fail("the input {} is not a tensor", quote(name));
    whole.given[name] = cast_to(side.feed.at(i).tensor, dtype);
  }
}

bool Lab::has_levels() const { return runtime_named(side_.target.runtime).has_levels; }

std::string_view Lab::runtime_title() const { return runtime_named(side_.target.runtime).title; }

RunSettings Lab::settings() const {
  constexpr double kLeastSeconds = 5;
  RunSettings settings = side_.settings;
  const double left = std::max(deadline_.seconds_left(), kLeastSeconds);
  settings.timeout_s = settings.timeout_s > 0 ? std::min(settings.timeout_s, left) : left;
  return settings;
}

std::unique_ptr<Experiment> Lab::open(WrittenPiece piece, std::optional<int> at_level) const {
  Target target = side_.target;
  if (at_level) target.level = at_level;
  return std::make_unique<Experiment>(std::move(piece), std::move(target), settings());
}

WrittenPiece Lab::write(const Piece& piece, WriteOptions options) const {
  options.weights = weights_.get();
  return write_piece(*graph_, piece, options);
}

Tensors Lab::run(const Piece& piece, std::optional<int> at_level) const {
  return open(write(piece), at_level)->run(piece.given);
}

std::unique_ptr<Experiment> Lab::open_natively(WrittenPiece piece) const {
  Target target = make_target(side_.target.file, "native");
  target.level = 1;
  target.threads = 0;
  target.device = "cpu";
  return std::make_unique<Experiment>(std::move(piece), std::move(target), settings());
}

std::unique_ptr<Experiment> Lab::open_in_float64(const Piece& piece) const {
  Types types;
  for (const auto& [name, tensor] : trace) types[name] = tensor.dtype();
  return open_natively(write(piece, {.float64 = &types}));
}

Names Lab::choose_exposed(const Piece& piece) const {
  Piece survey{inner_tensors(*graph_, cut_of(*graph_, piece)), piece.given};
  Names exposed;
  if (!survey.outputs.empty()) {
    const WrittenPiece written = write(survey, {.shapes_only = true});
    Tensors shapes;
    try {
      shapes = open_natively(written)->run(piece.given);
    } catch (const Error&) {
      shapes = open(written)->run(piece.given);
    }
    exposed = thin_out(survey.outputs, shapes);
  }
  for (const std::string& name : piece.outputs) {
    if (std::ranges::count(exposed, name) == 0) exposed.push_back(name);
  }
  return exposed;
}

void Lab::record(const Piece& piece, const Names& exposed) {
  trace = piece.given;
  for (auto& [name, tensor] : run({exposed, piece.given})) trace[name] = std::move(tensor);
}

}  // namespace kilter::explain
