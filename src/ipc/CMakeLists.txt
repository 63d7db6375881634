kilter_layer(ipc USES kilter_base)
target_compile_definitions(kilter_ipc PRIVATE KILTER_WORKER_SUBFOLDER="${KILTER_WORKER_DIR}")
