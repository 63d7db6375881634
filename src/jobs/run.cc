#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "bench/bench.h"
#include "check/made_up_rows.h"
#include "data/row_writer.h"
#include "jobs/frame.h"
#include "jobs/lineup.h"

namespace kilter {
namespace {

std::vector<PortRecord> records_of(const std::vector<Port>& ports) {
  std::vector<PortRecord> records(ports.size());
  std::ranges::transform(ports, records.begin(),
                         [](const Port& port) { return PortRecord{port.name, type_of(port)}; });
  return records;
}

void summarize(const NamedTensor& output, OutputRecord& record) {
  if (record.dtype == DType::kUndefined) {
    record = {output.name, output.tensor.dtype(), output.tensor.shape()};
  } else if (!record.shape.empty()) {
    record.shape[0] += row_count({output.tensor});
  }
  if (record.dtype == DType::kString) return;
  for (const double value : to_vector<double>(output.tensor)) {
    if (std::isnan(value)) {
      ++record.nan_count;
      continue;
    }
    const auto [least, most] = record.range.value_or(std::pair{value, value});
    record.range = {std::min(least, value), std::max(most, value)};
  }
}

std::vector<NamedTensor> named_outputs(const Subject& subject, const std::vector<Value>& values) {
  std::vector<NamedTensor> outputs;
  for (size_t i = 0; i < values.size(); ++i) {
    const Tensor& tensor = values[i].tensor;
    const bool by_class = tensor.rank() == 2 && tensor.shape()[1] == subject.classes.size();
    const Tensor keys = values[i].kind == ValueKind::kMaps ? values[i].keys
                        : by_class                         ? subject.classes
                                                           : Tensor();
    outputs.push_back({subject.signature().outputs.at(i).name, tensor, keys});
  }
  return outputs;
}

void score(const RunOptions& options, Lineup& lineup, Runner& runner, RunRecord& record, Result& result) {
  const auto data = lineup.open_data();
  const auto writer = options.output.empty() ? nullptr : RowWriter::create(options.output);
  const auto next = [&] { return data ? data->next(chunk_rows(lineup.inputs())) : std::nullopt; };
  if (!data) result.note("Without --input, the model was fed zeros.");
  auto rows = data ? next() : zero_inputs(lineup.inputs(), 1);
  if (rows) {
    result.latency = {time_alone(runner, *rows, 0, options.warmup, options.iterations)};
    result.latency[0].batch = row_count(*rows);
  }
  while (rows) {
    runner.start(*rows);
    record.rows += row_count(*rows);
    auto following = next();
    const auto outputs = named_outputs(lineup.subjects()[0], runner.finish());
    record.outputs.resize(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) summarize(outputs[i], record.outputs[i]);
    if (writer) writer->write(outputs);
    if (data && options.common.progress) options.common.progress("Scoring", data->progress());
    rows = std::move(following);
  }
  lineup.record(data.get());
  if (record.rows == 0) {
    result.verdict = Verdict::kInconclusive;
    result.note(options.common.input.string() + " has no rows, so nothing was scored or written.");
  } else if (writer) {
    writer->commit();
    result.written.push_back(options.output.string());
  }
}

}  // namespace

Result run_job(const RunOptions& options) {
  return frame_job("run", options.common, {{options.target}, {options.output}}, [&](Result& result) {
    require_within("--warmup", static_cast<double>(options.warmup), 0, 100'000'000);
    require_within("--iters", static_cast<double>(options.iterations), 1, 100'000'000);
    result.config.emplace_back("threads", int64_t{options.common.run.threads});
    result.config.emplace_back("warmup", options.warmup);
    result.config.emplace_back("iters", options.iterations);
    Lineup lineup(options.common, result);
    lineup.add(options.target, options.runtime);
    Subject& subject = lineup.subjects()[0];
    if (!subject.runner) return;
    if (!options.runtime.empty() &&
        make_target(subject.target.file, options.runtime).runtime != subject.target.runtime) {
      fail("{} names one runtime and --exec another, {}; keep one of them", options.target, options.runtime);
    }
    RunRecord record{records_of(subject.signature().inputs), records_of(subject.signature().outputs)};
    if (!options.list_io) {
      lineup.agree_on_input();
      score(options, lineup, *subject.runner, record, result);
    }
    result.run = std::move(record);
  });
}

}  // namespace kilter
