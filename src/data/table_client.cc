#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "base/output_file.h"
#include "data/backends.h"
#include "data/table_inputs.h"
#include "data/table_protocol.h"
#include "ipc/worker.h"

namespace kilter {
namespace {

using ipc::Message;

constexpr std::string_view kWorkerName = "kilter-tables";

// Cuts the worker's blocks to the sizes that the caller asks for.
class TableSource final : public RowSource {
 public:
  TableSource(const Path& path, TableInputs inputs)
      : name_(path.string()),
        inputs_(std::move(inputs)),
        worker_(ipc::worker_path(kWorkerName), "the table reader") {
    for (const TableQuery& query : inputs_.queries()) {
      try {
        notes_ = call(Message::of(TableRequest::kOpen, path, query)).take<std::vector<std::string>>();
        return;
      } catch (const Error&) {
        if (&query == &inputs_.queries().back()) throw;
      }
    }
  }

  std::optional<std::vector<Value>> next(int64_t max_rows) override {
    std::vector<std::vector<Tensor>> parts;
    for (int64_t wanted = std::max<int64_t>(max_rows, 1); wanted > 0 && (used_ < rows_ || read_block());) {
      const int64_t rows = std::min(wanted, rows_ - used_);
      parts.resize(block_.size());
      for (size_t i = 0; i < block_.size(); ++i) parts[i].push_back(block_[i].rows(used_, used_ + rows));
      used_ += rows;
      wanted -= rows;
    }
    if (parts.empty()) return std::nullopt;
    const Tensor numbers = stack_rows(parts[0]);
    verbatim_.resize(parts.size() - 1);
    std::transform(parts.begin() + 1, parts.end(), verbatim_.begin(), stack_rows);
    const int64_t first_row = std::exchange(given_, given_ + numbers.shape()[0]);
    return with_context([&] { return name_; },
                        [&] { return inputs_.values_of(numbers, verbatim_, first_row); });
  }

  std::vector<NamedTensor> kept() const override {
    const TableQuery& query = inputs_.queries()[0];
    std::vector<NamedTensor> columns;
    for (size_t i = query.text_features.size(); i < verbatim_.size(); ++i) {
      columns.push_back({query.options.keep[columns.size()], verbatim_[i]});
    }
    return columns;
  }

  double progress() const override {
    if (used_ == rows_) return progress_after_;
    return std::lerp(progress_before_, progress_after_,
                     static_cast<double>(used_) / static_cast<double>(rows_));
  }

  std::vector<std::string> notes() const override {
    std::vector<std::string> notes = notes_;
    for (std::string& note : notes) note.insert(0, name_ + ": ");
    return notes;
  }

 private:
  Message call(const Message& request) {
    return with_context([&] { return name_; }, [&] { return worker_.call(request); });
  }

  bool read_block() {
    if (ended_) return false;
    Message reply = call(Message::of(TableRequest::kRead));
    block_ = {reply.take<Tensor>()};
    for (Tensor& column : reply.take<std::vector<Tensor>>()) block_.push_back(std::move(column));
    progress_before_ = std::exchange(progress_after_, reply.take<double>());
    notes_ = reply.take<std::vector<std::string>>();
    rows_ = block_[0].shape().at(0);
    used_ = 0;
    ended_ = rows_ == 0;
    return !ended_;
  }

  std::string name_;
  TableInputs inputs_;
  ipc::Worker worker_;
  std::vector<Tensor> block_;     // the numbers, then the verbatim columns
  std::vector<Tensor> verbatim_;  // of the rows last given
  int64_t given_ = 0;
  int64_t rows_ = 0;
  int64_t used_ = 0;
  bool ended_ = false;
  double progress_before_ = 0;
  double progress_after_ = 0;
  std::vector<std::string> notes_;
};

class ParquetClient final : public RowWriter {
 public:
  explicit ParquetClient(const Path& path)
      : file_(path), worker_(ipc::worker_path(kWorkerName), "the table writer") {
    call([&] { return Message::of(TableRequest::kCreate, file_.temporary_path()); });
  }

  void write(std::span<const NamedTensor> outputs) override {
    call([&] { return Message::of(TableRequest::kWrite, table_columns(outputs)); });
  }

  void commit() override {
    call([] { return Message::of(TableRequest::kClose); });
    file_.commit();
  }

 private:
  template <class MakeRequest>
  void call(const MakeRequest& request) {
    with_context([&] { return "cannot write " + file_.path().string(); }, [&] { worker_.call(request()); });
  }

  OutputFile file_;
  ipc::Worker worker_;
};

}  // namespace

std::unique_ptr<RowSource> open_table(const Path& path, std::span<const Port> inputs,
                                      const Features& features, const ReadOptions& options) {
  return std::make_unique<TableSource>(
      path,
      with_context([&] { return path.string(); }, [&] { return TableInputs(inputs, features, options); }));
}

std::unique_ptr<RowWriter> create_parquet(const Path& path) { return std::make_unique<ParquetClient>(path); }

}  // namespace kilter
