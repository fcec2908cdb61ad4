/* The stored pictures and their logits. Programs that read them start in this folder. */
#ifndef STORED_H
#define STORED_H

#include <stdint.h>

#include "check.h"

enum { PICTURES = 20, PIXELS = 3 * 8 * 8, CLASSES = 2 };

static inline void read_pictures(uint8_t pictures[PICTURES][PIXELS]) {
  FILE* const file = fopen("stored/pets.bytes", "rb");
  CHECK(file != NULL && fread(pictures, PIXELS, PICTURES, file) == PICTURES);
  fclose(file);
}

static inline void check_logits(const float* logits, double tolerance) {
  FILE* const file = fopen("stored/logits.txt", "r");
  CHECK(file != NULL);
  for (int i = 0; i < PICTURES * CLASSES; ++i) {
    float expected = 0;
    CHECK(fscanf(file, "%f", &expected) == 1);
    CHECK_NEAR(logits[i], expected, tolerance);
  }
  fclose(file);
}

#endif
