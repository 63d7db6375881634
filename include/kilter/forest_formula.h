#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "kilter/dtype.h"
#include "kilter/forest.h"

namespace kilter {

// All that a tree model does to one row, from its input to its scores.
struct ForestFormula {
  struct Part {
    std::shared_ptr<const Forest> forest;  // its features are the input's columns
    bool narrows_input = false;            // it sees a float64 row as float32
  };

  // An index into `terms`. A term comes after those that it reads.
  using Id = uint32_t;

  // One number, and how it is computed.
  struct Term {
    enum class Kind : uint8_t {
      kTrees,     // target `b` of part `a`, plus `number`
      kConstant,  // `number`
      kAdd,
      kSub,
      kMul,
      kDiv,
      kCast,
      kNeg,
      kAbs,
      kRelu,
      kExp,
      kLog,
      kSigmoid,
      kSoftmax,  // entry `number` of the softmax of the `b` terms from `a` on
    };

    Kind kind = Kind::kConstant;
    DType type = DType::kFloat64;  // the narrowest that a runtime may compute it in: float32 or float64
    Id a = 0;
    Id b = 0;
    double number = 0;
  };

  Id add(const Term& term) {
    terms.push_back(term);
    return static_cast<Id>(terms.size() - 1);
  }

  // If not empty: what no formula can say, as in "it has a Where node". The rest then means nothing.
  std::string obstacle;

  DType input_type = DType::kFloat64;
  std::vector<Part> parts;
  std::vector<Term> terms;
  std::vector<Id> scores;            // one for each column. Any other output is the label of the best of them
  std::vector<std::string> classes;  // the label of each column, if the model gives or names labels
};

// Reads an ONNX file. Throws only if it is not a valid one.
ForestFormula read_forest_formula(const std::filesystem::path& path);

}  // namespace kilter
