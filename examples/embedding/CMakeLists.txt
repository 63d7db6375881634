#   cmake -S examples/embedding -B build/embedding -DCMAKE_PREFIX_PATH=$PWD/.toolchain
#   cmake --build build/embedding
cmake_minimum_required(VERSION 3.20)
project(kilter_examples LANGUAGES C CXX)

if(NOT TARGET kilter::kilter) # Kilter's own build has it already
  find_package(kilter 0.1 REQUIRED)
endif()

add_executable(predict_cpp predict.cc)
target_link_libraries(predict_cpp PRIVATE kilter::kilter)

add_executable(predict_c predict.c)
target_link_libraries(predict_c PRIVATE kilter::kilter)
