/* Types that every part of specconv's C API shares.
 *
 * A struct that starts with `size` may gain fields at its end in a later release. Start each
 * one from its SC_..._INIT macro, which sets `size` and the defaults. */
#ifndef SPECCONV_BASE_H
#define SPECCONV_BASE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t sc_status;
enum {
  SC_OK = 0,
  SC_INVALID_ARGUMENT = 1, /* a null pointer, an unknown constant, a value out of range */
  SC_INVALID_SHAPE = 2,    /* sizes that do not fit together */
  SC_TOO_LARGE = 3,        /* sizes past a documented limit */
  SC_UNSUPPORTED = 4,      /* valid, but not for this algorithm, machine or workspace cap */
  SC_SHORT_BUFFER = 5,     /* the caller's memory is smaller than was asked for */
  SC_OUT_OF_MEMORY = 6,    /* host functions only; the core never allocates */
  SC_NOT_FINITE = 7,       /* a training step met NaN or Inf, and changed nothing */
  SC_DEVICE_ERROR = 8,     /* a GPU's driver or library failed, or there is no GPU */
  SC_STOPPED = 9           /* the context's should_stop said so; the results are unfinished */
};

/* A failing call writes the cause here. Every function accepts NULL instead. */
typedef struct sc_error {
  char message[256];
} sc_error;

typedef int32_t sc_dtype;
enum {
  SC_FLOAT32 = 0,
  SC_FLOAT64 = 1,
  SC_FLOAT16 = 2, /* these two are for conv.h only, and are summed in float32 */
  SC_BFLOAT16 = 3
};

typedef int32_t sc_algorithm;
enum {
  SC_ALGORITHM_AUTO = 0,
  SC_ALGORITHM_DIRECT = 1,
  SC_ALGORITHM_WINOGRAD = 2,
  SC_ALGORITHM_FFT = 3,
  SC_ALGORITHM_PHASOR = 4
};

typedef int32_t sc_isa;
enum {
  SC_ISA_BASELINE = 0, /* what every CPU of the target has: SSE2, NEON, or else scalar */
  SC_ISA_SCALAR = 1,
  SC_ISA_SSE2 = 2,
  SC_ISA_AVX2 = 3,   /* with FMA */
  SC_ISA_AVX512 = 4, /* F, DQ, BW and VL */
  SC_ISA_NEON = 5
};

enum {
  /* With SC_ISA_AVX512, the instructions of AVX512-BF16. With SSE2 or NEON, a slow model of them,
   * which is for tests. */
  SC_FEATURE_BFLOAT16 = 1,
  /* With SC_ISA_AVX512, the instructions of AVX512-VNNI. With SC_ISA_AVX2, those of AVX-VNNI. */
  SC_FEATURE_VNNI = 2
};

/* What each kind of work costs on a CPU. The planner weighs its choices by these. */
typedef struct sc_prices sc_prices;

/* What a plan is made for. The core takes this on trust; sc_host_machine() detects it. */
typedef struct sc_machine {
  size_t size;
  sc_isa isa;
  int32_t threads;         /* 1 to SC_MAX_THREADS */
  size_t l1_bytes;         /* data cache of one core */
  size_t l2_bytes;         /* of one core */
  size_t l3_bytes;         /* shared by all threads; 0 if there is none */
  const sc_prices* prices; /* NULL: the built-in ones */
  uint64_t features;       /* SC_FEATURE_... */
} sc_machine;
#define SC_MAX_THREADS 1024
#define SC_MACHINE_INIT \
  { sizeof(sc_machine), SC_ISA_BASELINE, 1, 32768, 524288, 8388608, NULL, 0 }

/* Calls task(argument, i) once for each i below count, in any order and on any threads, and
 * returns when all have finished. Tasks never wait for each other, and calls never nest. */
typedef void (*sc_task)(void* argument, int32_t index);
typedef void (*sc_parallel_for)(void* pool, int32_t count, sc_task task, void* argument);

/* What one call may use. Calls that run at the same time need a workspace each. */
typedef struct sc_context {
  size_t size;
  void* workspace; /* any alignment; its contents mean nothing before or after a call */
  size_t workspace_bytes;
  sc_parallel_for parallel_for; /* NULL runs on the calling thread, with the same result */
  void* pool;                   /* handed to parallel_for */
  /* To profile, set both: the first worker's time in each phase of a convolution, by this clock,
   * is added to phase_times[SC_CONV_PHASE_...]. */
  double (*clock)(void);
  double* phase_times;
  void* stream; /* for a plan from specconv/cuda.h: a cudaStream_t. NULL is the default stream */
  /* A long sc_conv_run() or sc_graph_run() on the CPU asks should_stop(stop_argument) often, on any
   * of its threads. Once that has answered nonzero, it must do so until the call returns
   * SC_STOPPED. */
  int (*should_stop)(void* argument);
  void* stop_argument;
} sc_context;
#define SC_CONTEXT_INIT \
  { sizeof(sc_context), NULL, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL }

const char* sc_version(void);

/* Lower-case names such as "fft" and "avx2", or NULL for an unknown constant. */
const char* sc_status_name(sc_status status);
const char* sc_algorithm_name(sc_algorithm algorithm);
const char* sc_isa_name(sc_isa isa);

#ifdef __cplusplus
}
#endif

#endif
