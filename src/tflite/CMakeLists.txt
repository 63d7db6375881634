kilter_layer(tflite USES kilter_base)
target_include_directories(kilter_tflite SYSTEM PRIVATE "${FLATBUFFERS_INCLUDE}")
