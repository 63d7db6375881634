/* Runs one row through a model that takes a float32 [N, features] table, and prints its float32 outputs.
 *
 *   predict_c model.onnx 5.1 3.5 1.4 0.2
 */

#include <kilter/kilter.h>
#include <stdio.h>
#include <stdlib.h>

static void print_output(const kilter_port* port, const kilter_tensor* tensor) {
  printf("%s %s:", port->name, port->type);
  if (tensor->dtype == KILTER_FLOAT32) {
    const float* values = tensor->data;
    for (size_t i = 0; i < tensor->byte_size / sizeof(float); ++i) printf(" %g", values[i]);
  }
  printf("\n");
}

int main(int argc, char** argv) {
  if (argc < 3) {
    fprintf(stderr, "usage: %s MODEL.onnx FEATURE...\n", argv[0]);
    return 2;
  }
  const int64_t shape[] = {1, argc - 2};
  const size_t row_bytes = (size_t)shape[1] * sizeof(float);
  float* row = malloc(row_bytes);
  if (row == NULL) return 2;
  for (int i = 2; i < argc; ++i) row[i - 2] = strtof(argv[i], NULL);
  const kilter_tensor input = {KILTER_FLOAT32, 2, shape, row, row_bytes};

  kilter_options options = KILTER_DEFAULT_OPTIONS;
  options.fallback = 0; /* a node that the engine lacks is then an error */

  /* Compile once. Each thread that calls the model then makes a session of its own. */
  kilter_program* program = NULL;
  kilter_session* session = NULL;
  const kilter_tensor* outputs = NULL;
  kilter_status status = kilter_program_from_file(argv[1], &options, &program);
  if (status == KILTER_OK) status = kilter_session_create(program, 1, &session);
  if (status == KILTER_OK) status = kilter_session_run(session, &input, 1, &outputs);

  if (status == KILTER_OK) {
    for (size_t i = 0; i < kilter_program_output_count(program); ++i) {
      print_output(kilter_program_output(program, i), &outputs[i]);
    }
  } else {
    fprintf(stderr, "error: %s\n", kilter_last_error());
  }
  kilter_session_free(session);
  kilter_program_free(program);
  free(row);
  return status == KILTER_OK ? 0 : 2;
}
