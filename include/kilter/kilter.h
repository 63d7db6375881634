/* Kilter's C interface. No function throws. docs/embedding.md describes it. */
#ifndef KILTER_KILTER_H
#define KILTER_KILTER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using, performance-enum-size): this is C */

/* A compiled model. It is immutable, and may be shared between threads. */
typedef struct kilter_program kilter_program;

/* The memory and threads that run a program. Use one for each calling thread. */
typedef struct kilter_session kilter_session;

typedef enum kilter_status {
  KILTER_OK = 0,
  KILTER_ERROR = 1, /* a bad argument, model or input, or a run that failed or timed out */
  KILTER_OUT_OF_MEMORY = 2,
  KILTER_INTERNAL_ERROR = 3 /* a fault in Kilter */
} kilter_status;

/* The usual element types. Every number of ONNX's TensorProto.DataType is accepted. */
enum {
  KILTER_FLOAT32 = 1,
  KILTER_UINT8 = 2,
  KILTER_INT8 = 3,
  KILTER_UINT16 = 4,
  KILTER_INT16 = 5,
  KILTER_INT32 = 6,
  KILTER_INT64 = 7,
  KILTER_STRING = 8, /* elements are kilter_string */
  KILTER_BOOL = 9,   /* a byte that is 0 or 1 */
  KILTER_FLOAT16 = 10,
  KILTER_FLOAT64 = 11,
  KILTER_UINT32 = 12,
  KILTER_UINT64 = 13,
  KILTER_BFLOAT16 = 16
};

/* Any bytes. In an output, a zero follows them. */
typedef struct kilter_string {
  const char* data;
  size_t size;
} kilter_string;

/* A dense row-major array. It owns nothing. */
typedef struct kilter_tensor {
  int32_t dtype;
  size_t rank;
  const int64_t* shape;
  const void* data;
  size_t byte_size; /* of data; it must be what the type and shape need */
} kilter_tensor;

/* One of a model's inputs or outputs. */
typedef struct kilter_port {
  const char* name;
  const char* type; /* for people: "float32[N, 3]", "sequence of int64" */
  int32_t dtype;
  int32_t rank;         /* -1 if it is unknown */
  const int64_t* shape; /* -1 for a size that each call decides */
} kilter_port;

/* As kilter::CompileOptions. Start from KILTER_DEFAULT_OPTIONS; a null pointer means the default. */
typedef struct kilter_options {
  size_t size; /* of this struct, so that later versions can add to it */
  int32_t level;
  int32_t fallback;
  const char* device;
  const char* fallback_library;
  const char* data_folder;
  const char* const* fed_initializers; /* a null pointer ends the list */
} kilter_options;

#define KILTER_DEFAULT_OPTIONS {sizeof(kilter_options), 3, 1, NULL, NULL, NULL, NULL}

/* "1.2.3" */
const char* kilter_version(void);

/* Why this thread's last failed call failed. It is valid until another of its calls fails. */
const char* kilter_last_error(void);

/* `options` may be null. The arguments need not outlive the call. On failure, *program is null. */
kilter_status kilter_program_from_file(const char* path, const kilter_options* options,
                                       kilter_program** program);
kilter_status kilter_program_from_bytes(const void* bytes, size_t size, const kilter_options* options,
                                        kilter_program** program);

/* It takes null too. The program's sessions stay usable. */
void kilter_program_free(kilter_program* program);

/* What these give lives as long as the program. An index or a key that it lacks gives null. */
size_t kilter_program_input_count(const kilter_program* program);
size_t kilter_program_output_count(const kilter_program* program);
const kilter_port* kilter_program_input(const kilter_program* program, size_t index);
const kilter_port* kilter_program_output(const kilter_program* program, size_t index);
const char* kilter_program_metadata(const kilter_program* program, const char* key);
/* The operator of each node that ONNX Runtime runs. Index 0 gives null if the model is all native. */
const char* kilter_program_fallback_operator(const kilter_program* program, size_t index);

/* `threads` counts the caller; 0 means one for each core. On failure, *session is null. */
kilter_status kilter_session_create(const kilter_program* program, int32_t threads, kilter_session** session);

/* It takes null too. */
void kilter_session_free(kilter_session* session);

/* A run whose loops still go on after this long fails. 0, the default, is no limit. */
kilter_status kilter_session_set_timeout(kilter_session* session, double seconds);

/* Inputs go in the program's order. *outputs becomes an array with one tensor for each of its outputs,
 * which is valid until the session's next run or its end, and while the inputs are. A sequence of maps,
 * as ZipMap gives, is a table with a row for each map. Other sequences need the C++ interface. */
kilter_status kilter_session_run(kilter_session* session, const kilter_tensor* inputs, size_t input_count,
                                 const kilter_tensor** outputs);

/* The keys of the last run's output, one for each column, or null if it holds no maps. */
const kilter_tensor* kilter_session_output_keys(const kilter_session* session, size_t index);

/* NOLINTEND(modernize-use-using, performance-enum-size) */

#ifdef __cplusplus
}
#endif

#endif
