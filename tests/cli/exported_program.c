/* Runs a model from `convert --to c --name exported` on the image on standard input. Writes the
 * logits as floats, then each class name with its closing zero. */
#include <specconv/parts.h>
#include <stdio.h>
#include <string.h>

extern const sc_net_description exported_description;
extern const sc_part* const exported_parts[];
extern const char* const exported_classes[];
extern const float exported_weights[];

int main(void) {
  static char plan[1 << 20], workspace[16 << 20], pixels[1 << 16];
  float logits[16];
  sc_net* net = NULL;
  sc_net_info info = SC_NET_INFO_INIT;
  const sc_context context = {sizeof context, .workspace = workspace,
                              .workspace_bytes = sizeof workspace};
  const sc_batch batch = {sizeof batch, 1, pixels, .logits = logits};
  if (fread(pixels, 1, sizeof pixels, stdin) == 0 ||
      sc_net_init_from(exported_parts, &exported_description, NULL, plan, sizeof plan, &net,
                       NULL) ||
      sc_net_describe(net, &info, NULL) ||
      sc_net_predict(net, exported_weights, &batch, NULL, &context, NULL)) {
    return 1;
  }
  fwrite(logits, sizeof logits[0], info.class_count, stdout);
  for (int i = 0; i < info.class_count; ++i) {
    fwrite(exported_classes[i], 1, strlen(exported_classes[i]) + 1, stdout);
  }
  return 0;
}
