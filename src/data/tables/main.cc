// The worker that holds Arrow, whose many libraries no other program should have to load.

#include <malloc.h>

#include "data/format.h"
#include "data/table_protocol.h"
#include "data/tables/parquet_writer.h"
#include "data/tables/table_reader.h"
#include "ipc/serve.h"

namespace kilter {
namespace {

using ipc::Message;

class TableServer {
 public:
  Message answer(Message& request) {
    switch (request.take<TableRequest>()) {
      case TableRequest::kOpen: return open(request);
      case TableRequest::kRead: {
        const Tensor block = reader_->next_block();
        return Message::of(block, reader_->verbatim_columns(), reader_->progress(), reader_->notes());
      }
      case TableRequest::kCreate: writer_ = std::make_unique<ParquetWriter>(request.take<Path>()); break;
      case TableRequest::kWrite: writer_->write(request.take<std::vector<NamedTensor>>()); break;
      case TableRequest::kClose: writer_->close(); break;
    }
    return {};
  }

 private:
  Message open(Message& request) {
    const auto path = request.take<Path>();
    const auto query = request.take<TableQuery>();
    reader_ = (detect_format(path) == DataFormat::kParquet ? read_parquet : read_csv)(path, query);
    return Message::of(reader_->notes());
  }

  std::unique_ptr<TableReader> reader_;
  std::unique_ptr<ParquetWriter> writer_;
};

}  // namespace
}  // namespace kilter

int main() {
  // Large buffers go back to the system at once, or the heap would creep up with the number of rows.
  mallopt(M_MMAP_THRESHOLD, 128 << 10);
  kilter::TableServer server;
  return kilter::ipc::serve([&](kilter::ipc::Message& request) { return server.answer(request); });
}
