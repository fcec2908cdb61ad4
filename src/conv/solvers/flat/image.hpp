// The operands of a plain correlation of one channel:
//
//   result[i] = sum over j of factor[j] * source[i + j]
#pragma once

#include "base/team.hpp"
#include "conv/problem.hpp"
#include "kernels/flat.hpp"

namespace specconv::conv::flat {

using namespace kernels::flat;
using kernels::Row;

struct Box {
  Range axis[kAxes];

  const Range& operator[](int a) const { return axis[a]; }
  Range& operator[](int a) { return axis[a]; }
  bool is_empty() const { return axis[0].size() < 1 || axis[1].size() < 1 || axis[2].size() < 1; }
  Index points() const { return is_empty() ? 0 : axis[0].size() * axis[1].size() * axis[2].size(); }
};

inline Range overlap(Range a, Range b) { return {greater(a.begin, b.begin), lesser(a.end, b.end)}; }

// A box of a tensor's elements, with padding all round it.
template <class T>
struct Image {
  T* first;  // of the box, unless that is empty
  Box box;
  Index stride[kAxes];

  T* at(Index i, Index j, Index k) const {
    return first + (i - box[0].begin) * stride[0] + (j - box[1].begin) * stride[1] +
           (k - box[2].begin) * stride[2];
  }

  Image cropped(const Box& bounds) const {
    Image part = *this;
    for (int a = 0; a < kAxes; ++a) part.box[a] = overlap(box[a], bounds[a]);
    if (!part.box.is_empty())
      part.first = at(part.box[0].begin, part.box[1].begin, part.box[2].begin);
    return part;
  }

  // The part within the bounds, whose corner becomes the origin.
  Image window(const Box& bounds) const {
    Image part = cropped(bounds);
    for (int a = 0; a < kAxes; ++a) {
      part.box[a] = {part.box[a].begin - bounds[a].begin, part.box[a].end - bounds[a].begin};
    }
    return part;
  }

  // Index i becomes ends[a] - 1 - i.
  Image mirrored(const Index (&ends)[kAxes]) const {
    Image mirror = *this;
    if (!box.is_empty()) mirror.first = at(box[0].end - 1, box[1].end - 1, box[2].end - 1);
    for (int a = 0; a < kAxes; ++a) {
      mirror.box[a] = {ends[a] - box[a].end, ends[a] - box[a].begin};
      mirror.stride[a] = -stride[a];
    }
    return mirror;
  }
};

// What all the correlations of a sweep have in common.
struct Geometry {
  Index extent[kAxes];  // of the results
  Index taps[kAxes];    // of the factors
  Box filled;           // holds the box of every source

  // With the roles of source and factor exchanged.
  Geometry exchanged() const {
    Geometry other = *this;
    for (int a = 0; a < kAxes; ++a) {
      other.taps[a] = greater<Index>(filled[a].size(), 1);
      other.filled[a] =
          overlap({filled[a].end - taps[a], filled[a].end}, {0, extent[a] + other.taps[a] - 1});
    }
    return other;
  }
};

template <class T>
struct Pair {
  Image<const T> source;
  Image<const T> factor;

  // It has the same results, in geometry.exchanged().
  Pair exchanged(const Geometry& geometry) const {
    const Box& filled = geometry.filled;
    const Index ends[kAxes] = {filled[0].end, filled[1].end, filled[2].end};
    return {factor.mirrored(ends), source.mirrored(ends)};
  }
};

// Waking the other workers takes longer than a pass over fewer points.
inline constexpr Index kLeastSharedPoints = 1 << 16;

inline Team team_for(Index points, const Team& team) {
  return points < kLeastSharedPoints ? Team::alone(0) : team;
}

inline constexpr Index kMostShares = 16;

// Calls body(number below kMostShares, part of the image). Rows are cut only between the words of
// a mask.
template <class T, class Body>
void share_out(const Image<T>& image, const Team& whole_team, const Body& body) {
  if (image.box.is_empty()) return;
  const Team team = team_for(image.box.points(), whole_team);
  const Index shares = lesser<Index>(team.size(), kMostShares);
  if (shares == 1) return body(0, image);
  int a = 0;
  while (a < 2 && image.box[a].size() < 4 * shares) ++a;
  const Index unit = a == 2 ? kWordBits : 1;
  const Index first = image.box[a].begin / unit;
  const Index units = ceil_div(image.box[a].end, unit) - first;
  team.split(shares, [&](int, Range number) {
    const Range share = share_of(units, number.begin, shares);
    Box bounds = image.box;
    bounds[a] = {(first + share.begin) * unit, (first + share.end) * unit};
    const Image<T> part = image.cropped(bounds);
    if (!part.box.is_empty()) body(number.begin, part);
  });
}

}  // namespace specconv::conv::flat
