#pragma once

#include <memory>
#include <vector>

#include "check/subject.h"
#include "data/row_writer.h"
#include "result/result.h"

namespace kilter {

// Writes each subject's outputs on its first source of rows to a file of its own.
class OutputSaver {
 public:
  // `files` are none, or one for each subject.
  OutputSaver(const std::vector<Subject>& subjects, std::vector<Path> files);

  // Generated rows are saved too, as nobody else has them.
  void append(const Subject& subject, const Feed& rows, const Answer& answer, RowOrigin origin);

  // Forgets what was appended since the last commit.
  void discard();

  void commit(Result& result);

 private:
  struct Saved {
    std::unique_ptr<RowWriter> writer;
    bool done = false;
  };

  const std::vector<Subject>& subjects_;
  std::vector<Path> files_;
  std::vector<Saved> saved_;
};

}  // namespace kilter
