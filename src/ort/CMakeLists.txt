# Both the engine's fallback and the workbench's adapter load ONNX Runtime through this.
kilter_layer(ort USES kilter_base PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(kilter_ort SYSTEM PUBLIC "${ONNXRUNTIME_INCLUDE}")
