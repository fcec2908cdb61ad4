/* Convolution as CNNs define it (cross-correlation), in one to three dimensions:
 *
 *   output[n][k][o] = bias[k] + sum over c, j of
 *                     weight[k][c][j] * input[n][first channel of k's group + c]
 *                                            [o * stride + j * dilation - padding_before]
 *
 * Describe a problem, make a plan for it, then run the plan any number of times. Everything
 * here is in the freestanding core; specconv/host.h adds allocation and threads. */
#ifndef SPECCONV_CONV_H
#define SPECCONV_CONV_H

#include <specconv/base.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SC_MAX_RANK 3

enum {
  SC_LAYOUT_DEFAULT = 0, /* channels first; for a gradient, the layout of its tensor */
  SC_LAYOUT_CHANNELS_FIRST = 1,
  SC_LAYOUT_CHANNELS_LAST = 2,
  SC_LAYOUT_STRIDED = 3
};

/* Where a tensor's elements lie. Axes are always named in the order of the shapes below. */
typedef struct sc_layout {
  int32_t kind;
  /* In elements, for SC_LAYOUT_STRIDED. They may be negative, and zero in a tensor that is only
   * read. The elements of a tensor that is written must not overlap. */
  int64_t strides[2 + SC_MAX_RANK];
} sc_layout;

/* Arrays use their first `rank` entries. No size, padded or not, may pass 2^30. */
typedef struct sc_conv_problem {
  size_t size;
  sc_dtype dtype;
  int32_t rank;                          /* spatial axes: 1, 2 or 3 */
  int64_t input_shape[2 + SC_MAX_RANK];  /* batch (may be 0), in_channels, image... */
  int64_t weight_shape[2 + SC_MAX_RANK]; /* out_channels, in_channels / groups, kernel... */
  int64_t stride[SC_MAX_RANK];
  int64_t dilation[SC_MAX_RANK];
  int64_t padding_before[SC_MAX_RANK];
  int64_t padding_after[SC_MAX_RANK];
  int64_t groups;
  sc_layout input, weight, output;
  sc_layout input_grad, weight_grad, output_grad;
} sc_conv_problem;
/* clang-format off */
#define SC_CONV_PROBLEM_INIT                                                               \
  { sizeof(sc_conv_problem), SC_FLOAT32, 2, {0}, {0}, {1, 1, 1}, {1, 1, 1}, {0}, {0}, 1,   \
    {0, {0}}, {0, {0}}, {0, {0}}, {0, {0}}, {0, {0}}, {0, {0}} }
/* clang-format on */

/* Checks the problem, and writes 2 + rank sizes: batch, out_channels, image... */
sc_status sc_conv_output_shape(const sc_conv_problem* problem, int64_t* shape, sc_error* error);

typedef uint32_t sc_passes;
enum {
  SC_PASS_FORWARD = 1,     /* input, weight, bias                  -> output */
  SC_PASS_INPUT_GRAD = 2,  /* output_grad, weight, input_grad_bias -> input_grad */
  SC_PASS_WEIGHT_GRAD = 4, /* output_grad, input                   -> weight_grad */
  SC_PASS_BIAS_GRAD = 8,   /* output_grad                          -> bias_grad */
  SC_PASS_ALL = 15
};

enum {
  /* Plan for runs that are given prepared kernels, whose transform then costs nothing. */
  SC_CONV_PREPARED = 1,
  /* For sc_conv_plan_create() only: choose by timing, which takes seconds unless the result is
   * already cached on disk. */
  SC_CONV_TUNE = 2,
  /* No branch and no address depends on a tensor's values. Nothing looks for NaN, Inf or huge
   * values, so one of them may spoil a whole tile. */
  SC_CONV_OBLIVIOUS = 4,
  /* A GPU's matrix products may round their operands to TF32's 10 bits. A CPU's never do. */
  SC_CONV_ALLOW_TF32 = 8,
  /* The input gradient is a transposed convolution's result, so it is the pass in which large
   * values stay local, and the forward pass is not. */
  SC_CONV_TRANSPOSED = 16,
  /* In float32, products may round their operands to bfloat16, where the CPU gains by that. */
  SC_CONV_ALLOW_BFLOAT16 = 32,
  /* Likewise to 16-bit integers with a scale for each row, which errs far less. An oblivious plan
   * refuses it, and one that multiplies in bfloat16 ignores it. */
  SC_CONV_ALLOW_INT16 = 64
};

typedef struct sc_conv_options {
  size_t size;
  sc_passes passes;       /* those that the plan will be asked to run */
  sc_algorithm algorithm; /* a forced one is used for every pass, or refused with the reason */
  size_t workspace_cap_bytes;
  const sc_machine* machine; /* NULL: SC_MACHINE_INIT in the core, this machine on the host */
  uint32_t flags;            /* SC_CONV_... */
} sc_conv_options;
#define SC_CONV_OPTIONS_INIT \
  { sizeof(sc_conv_options), SC_PASS_ALL, SC_ALGORITHM_AUTO, (size_t)256 << 20, NULL, 0 }

/* Immutable, so any number of threads may run one plan at once. */
typedef struct sc_conv_plan sc_conv_plan;

/* Makes a plan in the caller's memory: sc_conv_plan_bytes() of it, at any alignment. The plan
 * keeps no pointer to its arguments and needs no clean-up. `options` may be NULL. */
size_t sc_conv_plan_bytes(void);
sc_status sc_conv_plan_init(const sc_conv_problem* problem, const sc_conv_options* options,
                            void* memory, size_t memory_bytes, sc_conv_plan** plan,
                            sc_error* error);

/* Enough for any run of the plan, and never more than its cap. */
size_t sc_conv_workspace_bytes(const sc_conv_plan* plan);

typedef struct sc_conv_pass_info {
  size_t size;
  sc_algorithm algorithm;    /* never SC_ALGORITHM_AUTO */
  int64_t tile[SC_MAX_RANK]; /* points that one tile reads along each axis */
  /* The cost model's time for the pass, in the device's cycles: good for comparisons only. Passes
   * that share work share its cost. */
  double estimated_cycles;
} sc_conv_pass_info;
#define SC_CONV_PASS_INFO_INIT \
  { sizeof(sc_conv_pass_info), 0, {0}, 0 }

/* Says how the plan computes one of its passes. */
sc_status sc_conv_describe(const sc_conv_plan* plan, sc_passes pass, sc_conv_pass_info* info,
                           sc_error* error);

typedef int32_t sc_activation;
enum {
  SC_ACTIVATION_NONE = 0,
  SC_ACTIVATION_RELU = 1,
  SC_ACTIVATION_CLIP = 2,       /* to [low, high]; ReLU6 is [0, 6] */
  SC_ACTIVATION_LEAKY_RELU = 3, /* a negative x gives slope * x */
  SC_ACTIVATION_HARD_SWISH = 4, /* x * clip(x + 3, 0, 6) / 6 */
  SC_ACTIVATION_SILU = 5,       /* x / (1 + exp(-x)) */
  /* slope * hard_swish(x) + offset */
  SC_ACTIVATION_SCALED_HARD_SWISH = 6
};

/* What follows a convolution, done on the CPU while its sums are still in cache:
 *
 *   result = activation(sum * scale + bias + residual)
 *
 * The result is `output`, or under SC_CONV_TRANSPOSED `input_grad`. No other pass knows of it. */
typedef struct sc_conv_epilogue {
  size_t size;
  const void* scale;    /* [channels], or NULL */
  const void* residual; /* with the result's shape and layout, or NULL */
  /* [2][channels], or NULL. It gets the sum of each channel's results, then the sum of their
   * squares, for a normalisation that follows. */
  double* moments;
  sc_activation activation;
  double low, high, slope;
  double offset;
} sc_conv_epilogue;
#define SC_CONV_EPILOGUE_INIT \
  { sizeof(sc_conv_epilogue), NULL, NULL, NULL, SC_ACTIVATION_NONE, 0, 0, 0, 0 }

/* Each points at element 0 of a tensor of the problem's type. A pass reads and overwrites only
 * those listed beside it above. What is written must overlap nothing else. */
typedef struct sc_conv_tensors {
  size_t size;
  const void* input;
  const void* weight;
  const void* bias; /* [out_channels], or NULL */
  void* output;
  const void* output_grad;
  const void* input_grad_bias; /* [in_channels], or NULL: the bias of a transposed convolution */
  void* input_grad;
  void* weight_grad;
  void* bias_grad;      /* [out_channels] */
  const void* prepared; /* from sc_conv_prepare() with this plan and these weights, or NULL */
  const sc_conv_epilogue* epilogue; /* or NULL */
} sc_conv_tensors;
#define SC_CONV_TENSORS_INIT \
  { sizeof(sc_conv_tensors), NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL }

enum {
  SC_CONV_PHASE_KERNELS,  /* transforming the weights */
  SC_CONV_PHASE_LOAD,     /* reading and transforming tiles */
  SC_CONV_PHASE_PRODUCT,  /* multiplying */
  SC_CONV_PHASE_STORE,    /* inverting and writing tiles */
  SC_CONV_PHASE_GRADIENT, /* inverting and writing the weight gradient */
  SC_CONV_PHASES
};

/* Runs any subset of the plan's passes. Both gradients in one call can share work. */
sc_status sc_conv_run(const sc_conv_plan* plan, sc_passes passes, const sc_conv_tensors* tensors,
                      const sc_context* context, sc_error* error);

/* Transforms fixed kernels once, for the plan's forward and input gradient passes. `prepared`
 * may have any alignment, but its contents are valid only at that address. Runs still take
 * `weight`, which they read when they meet NaN or Inf. */
size_t sc_conv_prepared_bytes(const sc_conv_plan* plan);
sc_status sc_conv_prepare(const sc_conv_plan* plan, const void* weight, void* prepared,
                          size_t prepared_bytes, const sc_context* context, sc_error* error);

#ifdef __cplusplus
}
#endif

#endif
