#include "data/tables/parquet_writer.h"

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/io/file.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/writer.h>

#include "base/elements.h"
#include "data/tables/arrow_status.h"

namespace kilter {
namespace {

constexpr int64_t kGroupValues = 1 << 20;

std::shared_ptr<arrow::Array> to_arrow(const Tensor& column) {
  if (column.dtype() == DType::kString) {
    arrow::StringBuilder builder;
    for (const std::string& text : column.values<std::string>()) require(builder.Append(text));
    return require(builder.Finish());
  }
  std::shared_ptr<arrow::Array> array;
  dispatch_plain(column.dtype(), [&]<class T>(std::type_identity<T>) {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    typename arrow::CTypeTraits<T>::BuilderType builder;
    require(builder.AppendValues(column.data<Stored>(), column.size()));
    array = require(builder.Finish());
  });
  return array;
}

}  // namespace

struct ParquetWriter::Impl {
  void start(const arrow::FieldVector& fields) {
    schema = arrow::schema(fields);
    const auto properties = parquet::WriterProperties::Builder()
                                .compression(parquet::Compression::SNAPPY)
                                ->max_row_group_length(kGroupValues / (std::ssize(fields) + 1) + 1)
                                ->build();
    writer =
        require(parquet::arrow::FileWriter::Open(*schema, arrow::default_memory_pool(), sink, properties));
  }

  std::shared_ptr<arrow::io::FileOutputStream> sink;
  std::shared_ptr<arrow::Schema> schema;
  std::unique_ptr<parquet::arrow::FileWriter> writer;
};

ParquetWriter::ParquetWriter(const Path& path) : impl_(std::make_unique<Impl>()) {
  impl_->sink = require(arrow::io::FileOutputStream::Open(path.string()));
}

ParquetWriter::~ParquetWriter() = default;

void ParquetWriter::write(const std::vector<NamedTensor>& columns) {
  if (columns.empty()) return;
  arrow::ArrayVector arrays;
  arrow::FieldVector fields;
  for (const NamedTensor& column : columns) {
    arrays.push_back(to_arrow(column.tensor));
    fields.push_back(arrow::field(column.name, arrays.back()->type()));
  }
  if (!impl_->writer) impl_->start(fields);
  if (!impl_->schema->Equals(arrow::Schema(fields))) fail("the outputs change shape between rows");
  require(
      impl_->writer->WriteRecordBatch(*arrow::RecordBatch::Make(impl_->schema, arrays[0]->length(), arrays)));
}

void ParquetWriter::close() {
  if (!impl_->writer) impl_->start({});
  require(impl_->writer->Close());
  require(impl_->sink->Close());
}

}  // namespace kilter
