// What the methods share: the loop over blocks and panels, a panel's weights, and the epilogue.
#pragma once

#include <utility>

#include "base/team.hpp"
#include "conv/int8/plan.hpp"

namespace specconv::conv::int8 {

class Worker {
 public:
  Worker(const Plan& plan, const Tensors& tensors, std::byte* memory)
      : plan_(plan), tensors_(tensors), memory_(memory) {}

  // `centre` is what the method takes off each byte of the source.
  void hold_panel(Index number, int centre) {
    if (number == panel_number_) return;
    panel_number_ = number;
    panel_ = plan_.panel_at(number);
    if (tensors_.prepared != nullptr) {
      weights_ =
          reinterpret_cast<const unsigned*>(tensors_.prepared) + number * plan_.panel_words();
    } else {
      auto* const packed = buffer<unsigned>(plan_.buffers.panel);
      pack_panel(plan_, tensors_.weights, panel_, packed);
      weights_ = packed;
    }
    kernels_.find_factors({panel_.columns,
                           weights_ + plan_.terms * plan_.width,
                           {tensors_.source_steps.scale, padding_ - centre},
                           tensors_.weight_scales.from(0, panel_.channel),
                           tensors_.bias.from(0, panel_.channel),
                           tensors_.rounding.scale},
                          factors_);
  }

 protected:
  template <class Item>
  Item* buffer(Index offset) const {
    return reinterpret_cast<Item*>(memory_ + offset);
  }

  // Of the panel in hand, with the members that both methods set alike.
  kernels::PlacedProduct<unsigned> start_product(Index terms) const {
    kernels::PlacedProduct<unsigned> product{};
    product.columns = panel_.columns;
    product.panel_vectors = plan_.width / kernels_.lanes;
    product.terms = terms_;
    product.term_count = terms;
    product.left_rows = left_rows_;
    product.right = weights_;
    product.out_rows = sum_rows_;
    return product;
  }

  void finish(const unsigned* sums, Range rows) const {
    const sc_element_type type = plan_.request.destination_type;
    kernels_.finish(
        {{rows.size(), panel_.columns},
         sums,
         plan_.width,
         typed<std::byte>(tensors_.destination) + panel_.destination * element_bytes(type),
         out_rows_ + rows.begin,
         type,
         tensors_.table},
        factors_, tensors_.rounding);
  }

  const Plan& plan_;
  const Tensors& tensors_;
  std::byte* memory_;
  const kernels::Int8Kernels& kernels_ = *plan_.kernels;
  int flip_ = kernels::flip_of(plan_.request.source_type);
  int padding_ = tensors_.source_steps.zero + flip_;
  kernels::Term* terms_ = buffer<kernels::Term>(plan_.buffers.terms);
  Index* left_rows_ = buffer<Index>(plan_.buffers.left_rows);
  Index* sum_rows_ = buffer<Index>(plan_.buffers.sum_rows);
  Index* out_rows_ = buffer<Index>(plan_.buffers.out_rows);
  unsigned* sums_ = buffer<unsigned>(plan_.buffers.sums);
  Index panel_number_ = -1;
  Panel panel_ = {};
  const unsigned* weights_ = nullptr;
  kernels::ColumnFactors factors_;
};

// Calls worker.start(block), and then worker.compute() with each of some panels in hand. A block
// that two workers share is loaded by both, so that is only for when there are few.
template <class AnyWorker>
void run_blocks(const Plan& plan, const Tensors& tensors, const sc_context& context) {
  constexpr double kLongCycles = 2e7;
  const bool may_stop = plan.cycles > kLongCycles && context.should_stop != nullptr;
  const Index panels = plan.panels();
  const bool takes_whole_blocks = plan.blocks >= 4 * plan.workers;
  const Index run = takes_whole_blocks ? panels : 1;
  Team(context, plan.workers)
      .distribute(
          plan.blocks * panels / run,
          takes_whole_blocks ? Assignment::kLastQuarterOnDemand : Assignment::kFixed,
          [&](int number, WorkQueue tasks) {
            AnyWorker worker(plan, tensors,
                             typed<std::byte>(context.workspace) + number * plan.buffers.end);
            Index block = -1;
            for (Index task = tasks.next(); task != WorkQueue::kEmpty; task = tasks.next()) {
              for (Index step = task * run; step < (task + 1) * run; ++step) {
                if (may_stop && context.should_stop(context.stop_argument) != 0) return;
                if (step / panels != block) worker.start(block = step / panels);
                worker.hold_panel(step % panels, AnyWorker::kCentre);
                worker.compute();
              }
            }
          });
}

void run_winograd(const Plan& plan, const Tensors& tensors, const sc_context& context);

}  // namespace specconv::conv::int8
