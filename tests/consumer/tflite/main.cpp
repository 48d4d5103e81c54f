// A program from outside the project that reads a .tflite model of one dense layer.
#include <stepgraph/tflite/load.hpp>

#ifndef STEPGRAPH_HAS_TFLITE
#error "A part defines its own macro."
#endif

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const auto model = stepgraph::tflite::load(argv[1]).value();
  return model.graph().operation_count() == 1 ? 0 : 1;
}
