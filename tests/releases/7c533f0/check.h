/* What the C and C++ programs share. A failed check ends the program. */
#ifndef CHECK_H
#define CHECK_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check_at(int holds, const char* what, const char* file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: not true: %s\n", file, line, what);
  exit(1);
}

#define CHECK(condition) check_at(!!(condition), #condition, __FILE__, __LINE__)
#define CHECK_OK(call) CHECK((call) == SC_OK)
#define CHECK_NEAR(actual, expected, tolerance) CHECK(fabs((actual) - (expected)) <= (tolerance))
#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Irregular numbers from -1 to 1. */
static inline double noise(int index) { return sin(0.37 * index * index + 1); }

/* A clock that moves on each time it is read. Use it on one thread only. */
static inline double ticks(void) {
  static double now = 0;
  return ++now;
}

#endif
