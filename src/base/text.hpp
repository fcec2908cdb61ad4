// Names, without the C library.
#pragma once

namespace specconv {

inline int compare(const char* a, const char* b) {
  while (*a != '\0' && *a == *b) ++a, ++b;
  return static_cast<unsigned char>(*a) - static_cast<unsigned char>(*b);
}

inline bool same(const char* a, const char* b) { return compare(a, b) == 0; }

inline bool is_empty(const char* text) { return text == nullptr || *text == '\0'; }

}  // namespace specconv
