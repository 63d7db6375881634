// Runs one row through a model that takes a float32 [N, features] table, and prints its float32 outputs.
//
//   predict_cpp model.onnx 5.1 3.5 1.4 0.2

#include <kilter/program.h>

#include <cstdlib>
#include <iostream>
#include <vector>

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "usage: " << argv[0] << " MODEL.onnx FEATURE...\n";
    return 2;
  }
  std::vector<float> row;
  for (int i = 2; i < argc; ++i) row.push_back(std::strtof(argv[i], nullptr));

  // Compile once. Each thread that calls the model then makes a session of its own.
  const auto program = kilter::Program::from_file(argv[1]);
  for (const kilter::FallbackRegion& region : program.fallback_regions()) {
    for (const kilter::LackingNode& node : region) std::cerr << "ONNX Runtime runs " << node.type << '\n';
  }
  kilter::Session session(program);

  const std::vector inputs{kilter::Tensor::view(kilter::DType::kFloat32, {1, std::ssize(row)}, row.data())};
  const std::span<const kilter::Value> outputs = session.run(inputs);

  for (size_t i = 0; i < outputs.size(); ++i) {
    const kilter::Port& port = program.signature().outputs[i];
    std::cout << port.name << ' ' << kilter::type_of(port) << ':';
    if (outputs[i].tensor.dtype() == kilter::DType::kFloat32) {
      for (const float value : outputs[i].tensor.values<float>()) std::cout << ' ' << value;
    }
    std::cout << '\n';
  }
  return 0;
} catch (const kilter::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
