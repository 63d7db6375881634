#pragma once

#include "runtimes/port_details.h"
#include "tflite/model.h"

namespace kilter {

// What a file says of its inputs and outputs.
struct Declared {
  Signature signature;
  PortDetails details;
};

// As a Runner has them: under the signature's names, and in its order.
Declared ports_of(const tflite::Model& model, const tflite::Entry& entry);

}  // namespace kilter
