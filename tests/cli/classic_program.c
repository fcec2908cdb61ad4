/* A program as written for the pure-C LeNet-5.
 * Usage: classic_program MODEL_IN IMAGES LABELS BATCH_SIZE MODEL_OUT
 * With a batch size of 0 it only predicts, and prints how many images it got right. */
#include <specconv/lenet5.h>
#include <stdio.h>
#include <stdlib.h>

enum { kMostImages = 70000 };

static LeNet5 lenet;
static image images[kMostImages];
static uint8 labels[kMostImages];

static int read_file(const char* path, void* items, size_t item_bytes, size_t count) {
  FILE* file = fopen(path, "rb");
  count = fread(items, item_bytes, count, file);
  fclose(file);
  return (int)count;
}

int main(int words, char** word) {
  if (words != 6) return 2;
  read_file(word[1], &lenet, sizeof lenet, 1);
  read_file(word[2], images, sizeof(image), kMostImages);
  const int count = read_file(word[3], labels, 1, kMostImages);
  const int batch_size = (int)strtol(word[4], NULL, 10);
  int right = 0;
  for (int i = 0; batch_size > 0 && i + batch_size <= count; i += batch_size) {
    TrainBatch(&lenet, images + i, labels + i, batch_size);
  }
  for (int i = 0; batch_size == 0 && i < count; ++i) {
    right += Predict(&lenet, images[i], OUTPUT) == labels[i];
  }
  printf("%d\n", right);
  FILE* out = fopen(word[5], "wb");
  fwrite(&lenet, sizeof lenet, 1, out);
  return fclose(out);
}
