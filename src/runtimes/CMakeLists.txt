kilter_layer(runtimes USES kilter_base kilter_ipc kilter_tflite EXCEPT adapters/)

# Runtimes that are opened with dlopen share one small program.
file(GLOB adapters CONFIGURE_DEPENDS adapters/*.cc)
list(FILTER adapters EXCLUDE REGEX "/native[^/]*$")
kilter_program(kilter-runtime ${KILTER_WORKER_DIR} "${adapters}" kilter_runtimes kilter_ort ${CMAKE_DL_LIBS})

kilter_program(kilter-native ${KILTER_WORKER_DIR} "adapters/native.cc;adapters/native_main.cc"
               kilter_runtimes kilter_engine_api)
