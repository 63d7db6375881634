#pragma once

#include "data/row_source.h"
#include "data/row_writer.h"

namespace kilter {

// What RowSource::open and RowWriter::create choose between.
std::unique_ptr<RowSource> open_npy(const Path& path, std::span<const Port> inputs);
std::unique_ptr<RowSource> open_npz(const Path& path, std::span<const Port> inputs);
std::unique_ptr<RowSource> open_table(const Path& path, std::span<const Port> inputs,
                                      const Features& features, const ReadOptions& options);

std::unique_ptr<RowWriter> create_npz(const Path& path);
std::unique_ptr<RowWriter> create_csv(const Path& path, char delimiter);
std::unique_ptr<RowWriter> create_parquet(const Path& path);

// Outputs as a table's columns, each of rank 1 and of one length.
std::vector<NamedTensor> table_columns(std::span<const NamedTensor> outputs);

}  // namespace kilter
