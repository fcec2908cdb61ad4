/* sc_model_load(), on the stored files. */
#include <specconv/model.h>

#include "stored.h"

int main(void) {
  static uint8_t pictures[PICTURES][PIXELS];
  static float images[PICTURES * PIXELS], logits[PICTURES * CLASSES];
  const char* const paths[] = {"stored/whole.onnx", "stored/whole.safetensors"};
  read_pictures(pictures);
  for (int i = 0; i < COUNT(images); ++i) images[i] = pictures[i / PIXELS][i % PIXELS] / 255.0f;
  for (int i = 0; i < COUNT(paths); ++i) {
    sc_model* model = NULL;
    sc_error error;
    CHECK_OK(sc_model_load(paths[i], NULL, &model, &error));
    CHECK(sc_model_graph(model)->input_count == 1 && sc_model_graph(model)->output_count == 1);
    sc_tensor input = sc_model_graph(model)->inputs[0], output = SC_TENSOR_INIT;
    input.shape[0] = PICTURES;
    input.data = images;
    CHECK_OK(sc_model_describe_output(model, &input, 0, &output, &error));
    CHECK(output.rank == 2 && output.shape[0] == PICTURES && output.shape[1] == CLASSES);
    CHECK_OK(sc_model_run(model, &input, (void*[]){logits}, &error));
    check_logits(logits, 1e-3);
    sc_model_destroy(model);
    CHECK(sc_model_load("stored/absent.onnx", NULL, &model, &error) != SC_OK && *error.message);
  }
  return 0;
}
