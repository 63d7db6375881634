kilter_layer(convert USES kilter_base
  PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf nlohmann_json::nlohmann_json)
