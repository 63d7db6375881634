#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "explain/explain.h"
#include "explain/write_piece.h"

namespace kilter::explain {

class Deadline {
 public:
  explicit Deadline(double seconds) : seconds_(seconds) {}

  // Throws if none are.
  double seconds_left() const;

 private:
  double seconds_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// A written piece, loaded in a worker.
class Experiment {
 public:
  Experiment(WrittenPiece piece, Target target, const RunSettings& settings);

  Tensors run(const Tensors& given);

  // Those that ran in float32, though float64 was asked for.
  const std::set<std::string>& narrow_operators() const { return piece_.narrow_operators; }

 private:
  WrittenPiece piece_;
  ScratchFile file_{".onnx"};
  std::optional<Runner> runner_;
};

// One target's model, opened so that any piece of it can be run.
class Lab {
 public:
  // `role` is "reference" or "candidate". `twin` is the other side's, if that has the same file.
  Lab(std::string_view role, const Side& side, std::string goal, const Deadline& deadline, const Lab* twin);

  std::string_view role() const { return role_; }
  const Side& side() const { return side_; }
  const Graph& graph() const { return *graph_; }
  const std::string& goal() const { return whole.outputs[0]; }

  int level() const { return side_.target.level.value_or(side_.settings.level); }
  bool has_levels() const;

  // "ONNX Runtime"
  std::string_view runtime_title() const;

  // On the target's runtime; at its own level unless told.
  std::unique_ptr<Experiment> open(WrittenPiece piece, std::optional<int> at_level = {}) const;
  WrittenPiece write(const Piece& piece, WriteOptions options = {}) const;
  Tensors run(const Piece& piece, std::optional<int> at_level = {}) const;

  // On the native engine, whatever the target's runtime.
  std::unique_ptr<Experiment> open_in_float64(const Piece& piece) const;

  // The outputs of the piece, and as many of its inner tensors as fit in memory.
  Names choose_exposed(const Piece& piece) const;

  // Runs the piece with those exposed, and adds them to `trace`.
  void record(const Piece& piece, const Names& exposed);

  Piece whole;    // the failing output, from the model's inputs
  Tensors trace;  // the inputs, and what has been recorded

 private:
  std::unique_ptr<Experiment> open_natively(WrittenPiece piece) const;
  RunSettings settings() const;

  std::string_view role_;
  const Side& side_;
  const Deadline& deadline_;
  std::shared_ptr<const Graph> graph_;
  std::shared_ptr<WeightFile> weights_;
};

}  // namespace kilter::explain
