// Correlates views of a job's operands, tile by tile. It knows nothing of their values.
#pragma once

#include "conv/phase_timer.hpp"
#include "conv/solvers/flat/flat.hpp"
#include "conv/solvers/flat/line.hpp"
#include "conv/solvers/flat/mask.hpp"

namespace specconv::conv::flat {

// One pass over the tiles that hold a wanted result.
template <class T>
struct Round {
  View<T> source;
  View<T> factor;
  const Mask& wanted;
  bool is_wide;  // in float64
  // The sums are counts, and this mask gets those that are not 0. Otherwise they are results.
  const Mask* nonzero = nullptr;
  Finish<double> finish{};
  bool adds = false;  // to the old results
};

template <class T>
class Correlator {
 public:
  // `owner` is the worker whose jobs these are.
  Correlator(const Run<T>& run, const Team& team, int owner)
      : run_(run),
        team_(team),
        owner_(owner),
        memory_(run.workspace + owner * plan_.memory.bytes) {}

  void correlate(const Job<T>& job, const Round<T>& round) {
    if constexpr (sizeof(T) == 4) {
      if (!round.is_wide && plan_.products() <= kMostFloatProducts) {
        return Pass<T>(*this, job, round, run_.kernels).run();
      }
    }
    const auto table = kernels::table_for<double>(plan_.request.machine.isa);
    Pass<double>(*this, job, round, table).run();
  }

 private:
  // Identifies the operand whose transforms are held, so that they are not made again.
  struct Held {
    Index name = -1;
    int bytes = 0;
    View<T> view;

    bool operator==(const Held&) const = default;
  };

  // A round, in the type R.
  template <class R>
  class Pass {
   public:
    Pass(Correlator& outer, const Job<T>& job, const Round<T>& round,
         const kernels::Table<R>& table)
        : outer_(outer),
          job_(job),
          round_(round),
          rows_(table.flat_rows),
          fft_(table.flat_fft, Steps(plan_.length, table.lanes),
               reinterpret_cast<R*>(outer.memory_ + plan_.memory.roots[sizeof(R) / 8]), stop_) {}

    void run() const {
      const Team line_team = team_for(plan_.length, outer_.team_);
      bool& has_roots = outer_.has_roots_[sizeof(R) / 8];
      if (!has_roots) fft_.fill_roots(line_team);
      has_roots = true;
      if (plan_.holds_factors) hold_factors(line_team);
      if (plan_.schedule.sharing != Sharing::kBlocks) {
        for (Index tile = 0; tile < plan_.tiles(); ++tile) run_tile(tile, 0, line_team);
        return;
      }
      outer_.team_.distribute(
          plan_.tiles(), Assignment::kLastQuarterOnDemand, [&](int worker, WorkQueue queue) {
            for (Index tile = queue.next(); tile != WorkQueue::kEmpty; tile = queue.next()) {
              run_tile(tile, worker, Team::alone(0));
            }
          });
    }

   private:
    static constexpr Index kChunk = 8 * kWordBits;  // values on the stack

    Block<R> line(Index offset, Index number) const {
      return line_at<R>(outer_.memory_ + offset + number * plan_.memory.line_bytes, plan_.length);
    }

    PhaseTimer time(int phase, int worker) const {
      return PhaseTimer(outer_.run_.context, phase, outer_.owner_ + worker);
    }

    void hold_factors(const Team& team) const {
      const Held wanted{plan_.exchanges_roles ? job_.source_name() : job_.factor_name(), sizeof(R),
                        factor_view_};
      if (outer_.held_ == wanted) return;
      outer_.held_ = wanted;
      const PhaseTimer timer = time(SC_CONV_PHASE_KERNELS, 0);
      for (Index product = 0; product < plan_.products() && !stop_(); ++product) {
        const Block<R> held = line(plan_.memory.held_factors, product);
        load(operands(product, Box{}).factor, factor_view_, held, team);
        fft_.run({held}, team);
      }
    }

    Box results_of(Index tile) const {
      Box box;
      for (int a = kAxes - 1; a >= 0; --a) {
        const Cut& cut = plan_.cut[a];
        const Index begin = tile % cut.tiles * cut.step;
        box[a] = {begin, lesser(begin + cut.step, outer_.geometry_.extent[a])};
        tile /= cut.tiles;
      }
      return box;
    }

    // One part of one pair, with the origins of its two tiles.
    Pair<T> operands(Index product, const Box& results) const {
      Box taps, read;
      for (int a = kAxes - 1; a >= 0; --a) {
        const Cut& cut = plan_.cut[a];
        const Index begin = product % cut.parts * cut.part;
        taps[a] = {begin, begin + cut.part};
        read[a] = {results[a].begin + begin, results[a].end + taps[a].end - 1};
        product /= cut.parts;
      }
      Pair<T> pair = job_.pair(product);
      if (plan_.exchanges_roles) pair = pair.exchanged(outer_.geometry_);
      return {pair.source.window(read), pair.factor.window(taps)};
    }

    void run_tile(Index tile, int worker, const Team& team) const {
      const Box results = results_of(tile);
      if (!round_.wanted.has_any(results)) return;
      const auto is_empty = [](const Pair<T>& pair) {
        return pair.source.box.is_empty() || pair.factor.box.is_empty();
      };
      Index last = plan_.products() - 1;
      while (last > 0 && is_empty(operands(last, results))) --last;

      const auto own_line = [&](Index number) {
        return line(plan_.memory.lines, worker * plan_.memory.lines_each + number);
      };
      LineWork<R> work{.line = own_line(0), .sum = own_line(plan_.products() > 1 ? 1 : 0)};
      for (Index product = 0; product <= last; ++product) {
        const Pair<T> pair = operands(product, results);
        work.inverts = product == last;
        if (is_empty(pair) && !work.inverts) continue;
        if (stop_()) return;
        if (plan_.holds_factors) {
          work.factor = line(plan_.memory.held_factors, product);
        } else {
          const PhaseTimer timer = time(SC_CONV_PHASE_KERNELS, worker);
          work.factor = own_line(plan_.memory.lines_each - 1);
          load(pair.factor, factor_view_, work.factor, team);
          fft_.run({work.factor}, team);
        }
        {
          const PhaseTimer timer = time(SC_CONV_PHASE_LOAD, worker);
          load(pair.source, source_view_, work.line, team);
        }
        const PhaseTimer timer = time(SC_CONV_PHASE_PRODUCT, worker);
        fft_.run(work, team);
        work.accumulates = true;
      }
      const PhaseTimer timer = time(SC_CONV_PHASE_STORE, worker);
      store(work.sum, results, team);
    }

    // Calls body(range of the line, its first point) on shares of each half.
    template <class Body>
    void share_line(Block<R> line, const Team& team, const Body& body) const {
      const Index half = plan_.length / 2;
      team.split(half, [&](int, Range share) {
        for (Index begin = share.begin; begin < share.end; begin += Stop::kPoints) {
          if (begin > share.begin && stop_()) return;
          const Index end = lesser(begin + Stop::kPoints, share.end);
          body(Range{begin, end}, line.re + begin);
          body(Range{half + begin, half + end}, line.im + begin);
        }
      });
    }

    // Calls body(i, j, columns, offset of the first) for each row of a box that is in the range.
    template <class Body>
    void for_each_row(const Box& box, Range range, const Body& body) const {
      if (box.is_empty()) return;
      const Index width = plan_.cut[2].size;
      const Index height = plan_.cut[1].size;
      const Range rows{range.begin / width, ceil_div(range.end, width)};
      for (Index i = box[0].begin; i < box[0].end; ++i) {
        const Range part = overlap(box[1], {rows.begin - i * height, rows.end - i * height});
        for (Index j = part.begin; j < part.end; ++j) {
          const Index start = (i * height + j) * width - range.begin;
          const Range columns = overlap(box[2], {-start, range.size() - start});
          if (columns.size() > 0) body(i, j, columns, start + columns.begin);
        }
      }
    }

    void load(const Image<const T>& image, const View<T>& view, Block<R> line,
              const Team& team) const {
      share_line(line, team, [&](Range range, R* points) {
        Index done = 0;
        const auto pad_to = [&](Index end) {
          if (end > done) __builtin_memset(points + done, 0, (end - done) * sizeof(R));
        };
        for_each_row(image.box, range, [&](Index i, Index j, Range columns, Index offset) {
          pad_to(offset);
          load_row({image.at(i, j, columns.begin), columns.size(), image.stride[2]}, view,
                   points + offset);
          done = offset + columns.size();
        });
        pad_to(range.size());
      });
    }

    void load_row(Row<T> row, const View<T>& view, R* points) const {
      const Rows<T>& rows = outer_.run_.kernels.flat_rows;
      if constexpr (std::is_same_v<R, T>) {
        rows.view(row, view, points);
      } else {
        T values[kChunk];
        for (Index done = 0; done < row.count; done += kChunk) {
          const Index count = lesser(kChunk, row.count - done);
          rows.view({row.data + done * row.stride, count, row.stride}, view, values);
          for (Index i = 0; i < count; ++i) points[done + i] = values[i];
        }
      }
    }

    void store(Block<R> sums, const Box& results, const Team& team) const {
      const Box tile{{{0, results[0].size()}, {0, results[1].size()}, {0, results[2].size()}}};
      share_line(sums, team, [&](Range range, R* points) {
        for_each_row(tile, range, [&](Index i, Index j, Range columns, Index offset) {
          i += results[0].begin;
          j += results[1].begin;
          columns = {columns.begin + results[2].begin, columns.end + results[2].begin};
          if (round_.nonzero != nullptr) {
            return mark_nonzero(points + offset, columns, round_.nonzero->row(i, j));
          }
          round_.wanted.for_each_run(i, j, columns, [&](Range run) {
            store_run(points + offset + (run.begin - columns.begin), run.size(),
                      results_.at(i, j, run.begin));
          });
        });
      });
    }

    // Tiles may share a word.
    void mark_nonzero(const R* counts, Range columns, Word* mask) const {
      const Selection<R> positive{.above = static_cast<R>(plan_.length) / 4, .sign = 1};
      Word words[kChunk / kWordBits + 1];
      for (Index at = columns.begin; at < columns.end; at += kChunk) {
        const Index count = lesser(kChunk, columns.end - at);
        rows_.mark({counts + (at - columns.begin), count, 1}, positive, words, at % kWordBits);
        for (Index w = 0; w < ceil_div(at % kWordBits + count, kWordBits); ++w) {
          if (words[w] != 0)
            __atomic_fetch_or(mask + at / kWordBits + w, words[w], __ATOMIC_RELAXED);
        }
      }
    }

    void store_run(R* sums, Index count, T* results) const {
      const Index stride = results_.stride[2];
      if constexpr (std::is_same_v<R, T>) {
        if (stride == 1 && !round_.adds) return rows_.finish(sums, count, finish_, results);
      }
      Finish<R> unbiased = finish_;
      unbiased.bias = 0;
      rows_.finish(sums, count, unbiased, sums);
      const R bias = finish_.bias;
      if (round_.adds) {
        for (Index i = 0; i < count; ++i) sums[i] += results[i * stride];
      }
      for (Index i = 0; i < count; ++i) results[i * stride] = static_cast<T>(sums[i] + bias);
    }

    Finish<R> make_finish() const {
      const Finish<double>& given = round_.finish;
      const auto in_r = [](double value) { return static_cast<R>(value); };
      return {in_r(2 * given.scale / real(plan_.length)),
              given.rounds,
              in_r(given.second_scale),
              in_r(given.lowest),
              in_r(given.highest),
              in_r(given.bias)};
    }

    Correlator& outer_;
    const FlatPlan& plan_ = outer_.plan_;
    const Job<T>& job_;
    const Round<T>& round_;
    const View<T>& source_view_ = plan_.exchanges_roles ? round_.factor : round_.source;
    const View<T>& factor_view_ = plan_.exchanges_roles ? round_.source : round_.factor;
    const Image<T> results_ = job_.results();
    const Finish<R> finish_ = make_finish();
    const Stop stop_{plan_, outer_.run_.context};
    const Rows<R>& rows_;
    LineFft<R> fft_;
  };

  const Run<T>& run_;
  const FlatPlan& plan_ = static_cast<const FlatPlan&>(run_.plan);
  const Geometry geometry_ = geometry_of(plan_.request);
  Team team_;
  int owner_;
  std::byte* memory_;
  bool has_roots_[2] = {};
  Held held_;
};

}  // namespace specconv::conv::flat
