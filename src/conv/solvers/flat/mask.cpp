#include "conv/solvers/flat/mask.hpp"

namespace specconv::conv::flat {
namespace {

// The bits of a word from `begin` on, which may lie outside the word.
Word bits_from(Index begin) {
  return begin >= kWordBits ? 0 : ~Word{0} << greater<Index>(begin, 0);
}
Word bits_in(Range range, Index word) {
  return bits_from(range.begin - word * kWordBits) & ~bits_from(range.end - word * kWordBits);
}

// Calls body(distance) so that, if each call ORs in what lies that far on, a point gets its window.
template <class Body>
void by_doubling(Index window, const Body& body) {
  for (Index covered = 1; covered < window; covered *= 2) body(lesser(covered, window - covered));
}

void spread_along_row(Word* words, Index count, Index window) {
  if (window < kWordBits) {
    return by_doubling(window, [&](Index by) {
      for (Index i = 0; i + 1 < count; ++i)
        words[i] |= words[i] >> by | words[i + 1] << (kWordBits - by);
      words[count - 1] |= words[count - 1] >> by;
    });
  }
  // A bit reaches all that come before it in its word.
  Index reached = count * kWordBits;  // from here on, by later words
  for (Index i = count - 1; i >= 0; --i) {
    const Word word = words[i];
    words[i] = ~bits_from(kWordBits - std::countl_zero(word)) | bits_from(reached - i * kWordBits);
    if (word != 0) reached = i * kWordBits + std::countr_zero(word) - window + 1;
  }
}

// Across `count` slabs of words.
void spread_across(Word* words, Index slab, Index count, Index window) {
  by_doubling(window, [&](Index by) {
    count -= by;
    const Word* later = words + by * slab;
    for (Index i = 0, end = count * slab; i < end; ++i) words[i] |= later[i];
  });
}

}  // namespace

double Mask::words_to_reach(const Index (&extent)[kAxes], const Index (&taps)[kAxes]) {
  return static_cast<double>(extent[0] + taps[0] - 1) *
         static_cast<double>(extent[1] + taps[1] - 1) *
         static_cast<double>(pitch_for(extent[2] + taps[2] - 1));
}

void Mask::clear() const { __builtin_memset(words_, 0, words() * sizeof(Word)); }

void Mask::assign(const Box& box) const {
  clear();
  if (box.is_empty()) return;
  Word* const first = row(box[0].begin, box[1].begin);
  const Index begin = box[2].begin / kWordBits;
  const Index last = (box[2].end - 1) / kWordBits;
  __builtin_memset(first + begin, 0xFF, (last - begin) * sizeof(Word));
  first[begin] = bits_in(box[2], begin);
  first[last] = bits_in(box[2], last);
  for (Index i = box[0].begin; i < box[0].end; ++i) {
    for (Index j = box[1].begin; j < box[1].end; ++j) {
      if (row(i, j) != first) __builtin_memcpy(row(i, j), first, pitch_ * sizeof(Word));
    }
  }
}

void Mask::assign(const Mask& other) const {
  __builtin_memcpy(words_, other.words_, words() * sizeof(Word));
}

void Mask::keep(const Mask& other) const {
  for (Index i = 0, end = words(); i < end; ++i) words_[i] &= other.words_[i];
}

void Mask::remove(const Mask& other) const {
  for (Index i = 0, end = words(); i < end; ++i) words_[i] &= ~other.words_[i];
}

bool Mask::has_any() const {
  for (Index i = 0, end = words(); i < end; ++i) {
    if (words_[i] != 0) return true;
  }
  return false;
}

bool Mask::has_any(const Box& box) const {
  for (Index i = box[0].begin; i < box[0].end; ++i) {
    for (Index j = box[1].begin; j < box[1].end; ++j) {
      if (find(row(i, j), box[2], 0) < box[2].end) return true;
    }
  }
  return false;
}

void Mask::add_windows(const Mask& selected, const Box& filled) const {
  const Index* size = selected.extent_;
  const auto window = [&](int a) { return size[a] - extent_[a] + 1; };
  for (Index i = filled[0].begin; i < filled[0].end; ++i) {
    for (Index j = filled[1].begin; j < filled[1].end; ++j) {
      spread_along_row(selected.row(i, j), pitch_for(filled[2].end), window(2));
    }
    spread_across(selected.row(i, 0), selected.pitch_, size[1], window(1));
  }
  spread_across(selected.words_, size[1] * selected.pitch_, size[0], window(0));
  const Index last = pitch_ - 1;
  const Word last_bits = bits_in({0, extent_[2]}, last);
  for (Index i = 0; i < extent_[0]; ++i) {
    for (Index j = 0; j < extent_[1]; ++j) {
      Word* const to = row(i, j);
      const Word* from = selected.row(i, j);
      for (Index w = 0; w < last; ++w) to[w] |= from[w];
      to[last] |= from[last] & last_bits;
    }
  }
}

}  // namespace specconv::conv::flat
