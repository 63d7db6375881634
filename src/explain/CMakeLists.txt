kilter_layer(explain USES kilter_runtimes PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
