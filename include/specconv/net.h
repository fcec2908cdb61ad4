/* Image classifiers: a graph of layers, its loss, and the optimisers that train it.
 *
 * Describe a network, plan it, then run the plan on weights that you own. Everything here is in
 * the freestanding core. The same input, machine description and seed give the same bits. */
#ifndef SPECCONV_NET_H
#define SPECCONV_NET_H

#include <specconv/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SC_MAX_LAYERS 1024
#define SC_MAX_WEIGHTS (1L << 28)
#define SC_MAX_ACTIVATIONS (1L << 26) /* of one layer, for one image */
#define SC_MAX_BATCH 65536

/* Each computes what PyTorch's layer of that name does, from the fields listed. */
typedef int32_t sc_layer_kind;
enum {
  SC_LAYER_CONV = 1,         /* outputs, kernel, stride, padding, dilation, groups, connections */
  SC_LAYER_LINEAR = 2,       /* outputs; flattens its input in the order channel, row, column */
  SC_LAYER_MAX_POOL = 3,     /* kernel, stride, padding; the first maximum wins a tie */
  SC_LAYER_AVERAGE_POOL = 4, /* kernel, stride, padding */
  SC_LAYER_GLOBAL_AVERAGE_POOL = 5,
  SC_LAYER_RELU = 6,
  SC_LAYER_TANH = 7,
  SC_LAYER_BATCH_NORM = 8,  /* epsilon; the momentum is 0.1 */
  SC_LAYER_ADD = 9,         /* two inputs */
  SC_LAYER_DROPOUT = 10,    /* rate */
  SC_LAYER_MULTIPLY = 11,   /* two inputs, of which one may be a single pixel, which then repeats */
  SC_LAYER_CONCAT = 12,     /* two inputs, along the channels */
  SC_LAYER_LAYER_NORM = 13, /* epsilon; over the channels of each pixel */
  SC_LAYER_RELU6 = 14,
  SC_LAYER_LEAKY_RELU = 15, /* slope */
  SC_LAYER_SIGMOID = 16,
  SC_LAYER_HARD_SIGMOID = 17,
  SC_LAYER_SILU = 18,
  SC_LAYER_HARD_SWISH = 19,
  SC_LAYER_GELU = 20,
  SC_LAYER_GRAPH = 21 /* graph: any of ONNX's operators */
};

enum {
  SC_LAYER_NO_BIAS = 1,          /* convolution and linear layers */
  SC_LAYER_STRAIGHT_THROUGH = 2, /* a ReLU that passes its gradient on unchanged */
  SC_LAYER_FIXED_STATISTICS = 4  /* batch normalisation that trains on its running statistics */
};

/* Pairs are height, then width. */
typedef struct sc_layer {
  size_t size;
  sc_layer_kind kind;
  uint32_t flags;        /* SC_LAYER_... */
  const char* name;      /* unique, or NULL */
  const char* inputs[2]; /* an earlier layer's name, "input", or NULL for the layer before */
  int64_t outputs;       /* channels */
  int64_t kernel[2];
  int64_t stride[2]; /* 0: 1 in a convolution, the kernel's size in pooling */
  int64_t padding[2];
  int64_t dilation[2];
  int64_t groups;
  double rate; /* the share of values dropped in training */
  /* NULL, or [outputs][in_channels / groups]. Where it is 0, the kernel starts at zero and gets
   * no gradient. The table must outlive the plan. */
  const uint8_t* connections;
  size_t connections_bytes;
  int64_t extra_padding[2]; /* below and to the right, in a convolution or max pooling */
  double epsilon;           /* 0: 1e-5 */
  double slope;
  /* Its first input takes the layer's input, with samples first, and its first output is the
   * layer's. Its other inputs, which have fixed shapes, are the layer's weights. A
   * BatchNormalization whose statistics are among those trains as SC_LAYER_BATCH_NORM does. If the
   * first input fixes the number of samples, the network takes so many at a time, and all
   * statistics stay as they are. The graph must outlive the plan. */
  const sc_graph* graph;
} sc_layer;
/* clang-format off */
#define SC_LAYER_INIT \
  { sizeof(sc_layer), 0, 0, NULL, {NULL, NULL}, 0, {0, 0}, {0, 0}, {0, 0}, {1, 1}, 1, 0, NULL, 0, \
    {0, 0}, 0, 0, NULL }
/* clang-format on */

/* Both apply softmax to the last layer's output, the logits. */
enum {
  SC_LOSS_CROSS_ENTROPY = 0,
  SC_LOSS_SQUARED = 1 /* half the squared distance to the one-hot label */
};

enum {
  /* Bring each image to mean 0 and population deviation 1. A blank one becomes zeros. */
  SC_NET_STANDARDIZE = 1
};

typedef struct sc_net_description {
  size_t size;
  sc_dtype dtype;
  uint32_t flags;         /* SC_NET_STANDARDIZE, or 0 */
  int64_t input_shape[3]; /* channels, height, width */
  const sc_layer* layers; /* the last gives one value for each class */
  int32_t layer_count;
  int32_t loss; /* SC_LOSS_... */
  /* The first three channels become (value - mean) / deviation, after SC_NET_STANDARDIZE. */
  double mean[3];
  double deviation[3]; /* 0: 1 */
} sc_net_description;
#define SC_NET_DESCRIPTION_INIT                                                                \
  {                                                                                            \
    sizeof(sc_net_description), SC_FLOAT32, 0, {0}, NULL, 0, SC_LOSS_CROSS_ENTROPY, {0}, { 0 } \
  }

enum {
  SC_NET_INFERENCE = 0, /* sc_net_predict() only, in much less memory */
  SC_NET_TRAINING = 1
};

enum {
  SC_SCHEDULE_AUTO = 0,
  SC_SCHEDULE_SHARDS = 1, /* each thread takes a few images through every layer */
  SC_SCHEDULE_LAYERS = 2  /* all threads take the whole batch through one layer at a time */
};

enum {
  /* No branch and no address depends on pixels, labels or weights. So an image whose label is no
   * class is passed over, and a step that is not finite changes nothing but returns SC_OK.
   * sc_net_result counts both. */
  SC_NET_OBLIVIOUS = 2,
  /* As SC_CONV_ALLOW_BFLOAT16, for each convolution. */
  SC_NET_ALLOW_BFLOAT16 = 32,
  /* As SC_CONV_ALLOW_INT16. */
  SC_NET_ALLOW_INT16 = 64
};

typedef struct sc_net_options {
  size_t size;
  int32_t mode;              /* SC_NET_INFERENCE or SC_NET_TRAINING */
  sc_algorithm algorithm;    /* for each convolution whose kernel does not cover its whole input */
  int64_t batch;             /* the most images in a training step; the usual number otherwise */
  const sc_machine* machine; /* NULL: SC_MACHINE_INIT. See sc_host_machine(). */
  int64_t schedule;          /* SC_SCHEDULE_... */
  uint64_t flags;            /* the two above */
  /* 0, or the most workspace that the plan may need. It then trades speed for memory. */
  size_t workspace_cap_bytes;
  /* Training leaves this many of the first layers as they are, running statistics and moments
   * included. Their gradient is zero, and costs no time. */
  int64_t frozen_layers;
  /* NULL, or where the plan takes its memory, in place of the block that sc_net_init() is given. It
   * then takes only what it needs, and any graph fits. */
  sc_allocate allocate;
  void* heap; /* handed to allocate */
} sc_net_options;
#define SC_NET_OPTIONS_INIT                                                                       \
  {                                                                                               \
    sizeof(sc_net_options), SC_NET_INFERENCE, SC_ALGORITHM_AUTO, 1, NULL, SC_SCHEDULE_AUTO, 0, 0, \
        0, NULL, NULL                                                                             \
  }

/* Immutable, so any number of threads may run one plan at once. */
typedef struct sc_net sc_net;

/* Plans a network in the caller's memory: sc_net_bytes() of it, at any alignment. The plan needs
 * no clean-up, and must not be moved. `options` may be NULL. */
size_t sc_net_bytes(const sc_net_description* description);
sc_status sc_net_init(const sc_net_description* description, const sc_net_options* options,
                      void* memory, size_t memory_bytes, sc_net** net, sc_error* error);

/* A network's weights are one array of its type: first the parameters, which are trained, then
 * the state, which is not. Their order depends on the description alone. */
typedef struct sc_net_info {
  size_t size;
  size_t workspace_bytes; /* for the context of any call */
  int64_t weight_count;
  int64_t parameter_count;
  int64_t class_count;
  int32_t tensor_count;
  int32_t schedule; /* never SC_SCHEDULE_AUTO */
} sc_net_info;
#define SC_NET_INFO_INIT \
  { sizeof(sc_net_info), 0, 0, 0, 0, 0, 0 }
sc_status sc_net_describe(const sc_net* net, sc_net_info* info, sc_error* error);

typedef struct sc_layer_info {
  size_t size;
  int64_t output_shape[3]; /* channels, height, width */
  /* Forward, input gradient and weight gradient. SC_ALGORITHM_AUTO where no convolution runs. */
  sc_algorithm algorithms[3];
  int32_t fused; /* nonzero if a neighbouring layer does this one's work */
} sc_layer_info;
#define SC_LAYER_INFO_INIT \
  { sizeof(sc_layer_info), {0}, {0}, 0 }
sc_status sc_net_describe_layer(const sc_net* net, int32_t layer, sc_layer_info* info,
                                sc_error* error);

/* A part of the weights, in PyTorch's shape and order. */
typedef struct sc_tensor_info {
  size_t size;
  const char* role; /* "weight", "bias", "running_mean", "running_var" or a graph's input */
  int32_t layer;
  int32_t rank;
  int64_t shape[4]; /* any further axes are merged into the last */
  int64_t offset;   /* in elements */
  int64_t count;
} sc_tensor_info;
#define SC_TENSOR_INFO_INIT \
  { sizeof(sc_tensor_info), NULL, 0, 0, {0}, 0, 0 }
sc_status sc_net_describe_tensor(const sc_net* net, int32_t tensor, sc_tensor_info* info,
                                 sc_error* error);

/* Glorot-uniform kernels, zero biases, and batch normalisation that starts as the identity. The
 * weights of an SC_LAYER_GRAPH stay as they are. */
sc_status sc_net_randomize(const sc_net* net, uint64_t seed, void* weights, sc_error* error);

enum {
  SC_PIXELS_BYTES = 0, /* uint8_t, read as 0 to 1 */
  SC_PIXELS_REAL = 1   /* the network's type */
};

typedef struct sc_batch {
  size_t size;
  int64_t count;         /* may be 0 */
  const void* images;    /* [count][channels][height][width] */
  int64_t pixels;        /* SC_PIXELS_... */
  const int32_t* labels; /* [count]; prediction takes NULL too */
  void* logits;          /* [count][class_count] of the network's type, written; or NULL */
  uint64_t seed;         /* dropout depends on the seed and the step alone */
  int64_t step;          /* the number of training steps before this one */
} sc_batch;
#define SC_BATCH_INIT \
  { sizeof(sc_batch), 0, NULL, SC_PIXELS_BYTES, NULL, NULL, 0, 0 }

/* Every function accepts NULL instead. */
typedef struct sc_net_result {
  size_t size;
  double loss;     /* the mean over the batch; 0 without labels */
  int64_t correct; /* images whose first largest logit is their label's */
  /* To profile, set both. Each layer's time, by this clock, is added to layer_times[layer]. */
  double (*clock)(void);
  double* layer_times;
  int64_t skipped;    /* 1 if a training step was not finite and so changed nothing, or else 0 */
  int64_t bad_labels; /* labels that are no class, which only an oblivious plan accepts */
} sc_net_result;
#define SC_NET_RESULT_INIT \
  { sizeof(sc_net_result), 0, 0, NULL, NULL, 0, 0 }

/* Runs any number of images in inference mode. */
sc_status sc_net_predict(const sc_net* net, const void* weights, const sc_batch* batch,
                         sc_net_result* result, const sc_context* context, sc_error* error);

/* Runs in training mode and writes the loss's gradient, parameter_count elements. */
sc_status sc_net_gradient(const sc_net* net, const void* weights, const sc_batch* batch,
                          void* gradient, sc_net_result* result, const sc_context* context,
                          sc_error* error);

enum { SC_OPTIMIZER_SGD = 0, SC_OPTIMIZER_ADAMW = 1 };

/* As torch.optim's SGD and AdamW. */
typedef struct sc_optimizer {
  size_t size;
  int64_t kind; /* SC_OPTIMIZER_... */
  double learning_rate;
  double weight_decay;
  double momentum; /* AdamW's beta1 */
  double beta2;
  double epsilon;
  /* Zeros at first: parameter_count elements for SGD, twice that for AdamW. SGD without momentum
   * takes NULL. */
  void* moments;
} sc_optimizer;
#define SC_OPTIMIZER_INIT \
  { sizeof(sc_optimizer), SC_OPTIMIZER_ADAMW, 1e-3, 0, 0.9, 0.999, 1e-8, NULL }

/* One training step. An empty batch changes nothing, and neither does a call that fails: one whose
 * loss or gradient is not finite returns SC_NOT_FINITE. */
sc_status sc_net_train(const sc_net* net, void* weights, const sc_batch* batch,
                       const sc_optimizer* optimizer, sc_net_result* result,
                       const sc_context* context, sc_error* error);

/* The share of the peak learning rate at `step`, from 0 to steps - 1: it rises from 1/25 to 1 over
 * the first 30% and falls to 1/250,000, along two half cosines, as PyTorch's OneCycleLR does. */
double sc_one_cycle(int64_t step, int64_t steps);

/* Writes a permutation of 0 to count - 1 that depends on the seed and the epoch alone. */
void sc_shuffle(uint32_t* order, uint32_t count, uint64_t seed, uint64_t epoch);

#ifdef __cplusplus
}
#endif

#endif
