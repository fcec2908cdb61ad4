/* Reads grey 28x28 images, a byte for each pixel, and prints the class of each. There is no heap:
 * the weights are constants from `specconv convert --to c`, and the rest is one static buffer. */
#include <specconv/parts.h>

#include "board.h"

extern const sc_net_description model_description;
extern const sc_part* const model_parts[];
extern const char* const model_classes[];
extern const float model_weights[];

enum { kPixels = 28 * 28, kClasses = 10 };

static unsigned char memory[BUFFER_KIB * 1024];
static sc_error error;

static int fail(const char* message) {
  board_print(message);
  board_print("\n");
  return 1;
}

/* The plan takes the start of the buffer, and the workspace the rest. */
static sc_status plan(sc_net** net, sc_context* context) {
  sc_net_options options = SC_NET_OPTIONS_INIT;
  const size_t plan_bytes = sc_net_bytes_from(model_parts, &model_description);
  options.algorithm = ALGORITHM;
  options.workspace_cap_bytes = sizeof memory - plan_bytes;
  const sc_status status = sc_net_init_from(model_parts, &model_description, &options, memory,
                                            sizeof memory, net, &error);
  if (status != SC_OK) return status;
  context->workspace = memory + plan_bytes;
  context->workspace_bytes = sizeof memory - plan_bytes;
  return SC_OK;
}

static int best_of(const float* logits) {
  int best = 0;
  for (int i = 1; i < kClasses; ++i) {
    if (logits[i] > logits[best]) best = i;
  }
  return best;
}

int main(void) {
  sc_net* net = NULL;
  sc_context context = SC_CONTEXT_INIT;
  sc_net_info info = SC_NET_INFO_INIT;
  if (plan(&net, &context) || sc_net_describe(net, &info, &error)) return fail(error.message);
  const int64_t* shape = model_description.input_shape;
  if (shape[0] != 1 || shape[1] != 28 || shape[2] != 28 || info.class_count != kClasses) {
    return fail("this program needs a model for grey 28x28 images in 10 classes");
  }

  static uint8_t pixels[kPixels];
  float logits[kClasses];
  sc_batch batch = SC_BATCH_INIT;
  batch.count = 1;
  batch.images = pixels;
  batch.logits = logits;
  size_t count = 0;
  while ((count = board_read(pixels, kPixels)) == kPixels) {
    if (sc_net_predict(net, model_weights, &batch, NULL, &context, &error)) {
      return fail(error.message);
    }
    board_print(model_classes[best_of(logits)]);
    board_print("\n");
  }
  return count == 0 ? 0 : fail("the last image is cut short");
}
