#include "infer/lowering/lowering.hpp"

#include "base/text.hpp"

namespace specconv::infer {

const Lowering* find_lowering(const char* op) {
  for (const auto family : {kActivations, kArithmetic, kMovement, kNormalizations, kProducts,
                            kReductions, kResizing, kShapes, kWindows}) {
    for (const Lowering& lowering : family) {
      if (same(lowering.op, op)) return &lowering;
    }
  }
  return nullptr;
}

}  // namespace specconv::infer
