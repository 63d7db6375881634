kilter_layer(data USES kilter_ipc PRIVATE ${LIBZIP_LIBRARY} utf8proc::utf8proc EXCEPT tables/)

# Arrow is linked into the table worker alone.
add_library(kilter_tables STATIC)
file(GLOB table_sources CONFIGURE_DEPENDS tables/*.cc)
list(FILTER table_sources EXCLUDE REGEX "/main\\.cc$")
target_sources(kilter_tables PRIVATE ${table_sources})
target_link_libraries(kilter_tables PUBLIC kilter_data PRIVATE Arrow::arrow_shared Parquet::parquet_shared utf8proc::utf8proc)
kilter_program(kilter-tables ${KILTER_WORKER_DIR} tables/main.cc kilter_tables)
