#pragma once

#include <optional>

#include "base/file.h"
#include "engine/ir/fallback.h"

namespace kilter::engine {

// It loads the library when first asked, so a model that needs none pays nothing.
class OrtFallback final : public Fallback {
 public:
  // If `library` is empty, the system's loader looks for one.
  explicit OrtFallback(Path library) : library_(std::move(library)) {}

  std::string absence() const override;
  std::shared_ptr<const Op> compile(const std::string& model) const override;

 private:
  Path library_;
  mutable std::optional<std::string> absence_;
};

}  // namespace kilter::engine
