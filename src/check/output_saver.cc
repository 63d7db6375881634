#include "check/output_saver.h"

#include <set>

namespace kilter {

OutputSaver::OutputSaver(const std::vector<Subject>& subjects, std::vector<Path> files)
    : subjects_(subjects), files_(std::move(files)), saved_(files_.size()) {}

void OutputSaver::append(const Subject& subject, const Feed& rows, const Answer& answer, RowOrigin origin) {
  const auto index = static_cast<size_t>(&subject - subjects_.data());
  if (index >= saved_.size() || !subject.runner || saved_[index].done) return;
  std::vector<NamedTensor> arrays;
  std::set<std::string> names;  // an output may be an input, or be listed twice
  const auto add = [&](const std::vector<Port>& ports, const std::vector<Value>& values) {
    for (size_t i = 0; i < values.size(); ++i) {
      for (NamedTensor& array : arrays_of(ports[i], values[i])) {
        if (names.insert(array.name).second) arrays.push_back(std::move(array));
      }
    }
  };
  if (origin != RowOrigin::kUser) add(subject.signature().inputs, subject.own_inputs(rows));
  add(subject.signature().outputs, answer.values);
  if (!saved_[index].writer) saved_[index].writer = RowWriter::create(files_[index]);
  saved_[index].writer->write(arrays);
}

void OutputSaver::discard() {
  for (Saved& saved : saved_) saved.writer.reset();
}

void OutputSaver::commit(Result& result) {
  for (size_t i = 0; i < saved_.size(); ++i) {
    const auto writer = std::move(saved_[i].writer);
    if (!writer || !subjects_[i].alive()) continue;
    writer->commit();
    saved_[i].done = true;
    result.written.push_back(files_[i].string());
  }
}

}  // namespace kilter
