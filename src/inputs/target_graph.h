#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kilter/input_analysis.h"
#include "pairing/input_pairing.h"

namespace kilter {

// What one target's file says about the shared inputs. All goes in the reference's order and layout.
class TargetGraph {
 public:
  // A file that cannot be read has only its ports to go by.
  TargetGraph(const Endpoint& endpoint, const InputPairing& pairing, size_t index);

  size_t index() const { return index_; }
  const std::string& name() const { return name_; }
  const std::string& why_unread() const { return why_unread_; }
  bool convolves() const { return onnx_ ? onnx_->convolves() : convolves_; }

  // Its input that takes this one of the reference's. A sequence has the dims of its items.
  const InputPairing::Link& link(size_t input) const { return links_[input]; }

  // With no shapes, what holds for any.
  std::vector<InputUse> uses(const std::vector<Shape>& shapes = {}) const;

  // A tensor without data stands for any of its shape.
  std::optional<InputAnalysis::Refusal> refusal(const std::vector<Tensor>& inputs) const;

 private:
  std::vector<Tensor> own_inputs(const std::vector<Tensor>& shared) const;

  size_t index_;
  std::string name_;
  std::string why_unread_;
  std::vector<InputPairing::Link> links_;
  std::optional<InputAnalysis> onnx_;
  std::vector<std::optional<size_t>> sources_;  // of each of its inputs
  std::vector<InputUse> fixed_uses_;            // if it is not ONNX
  bool convolves_ = false;
};

// What suits all of them, with the role that the first gives it.
std::vector<InputUse> common_uses(const std::vector<TargetGraph>& graphs,
                                  const std::vector<Shape>& shapes = {});

}  // namespace kilter
