#include "ops/onnx/lowering.hpp"

#include "base/text.hpp"

namespace specconv::onnx {

constinit const Vocabulary kWholeVocabulary = {
    {nullptr, &kActivations, &kArithmetic, &kIndexing, &kMovement, &kNormalizations, &kProducts,
     &kRecurrent, &kReductions, &kResizing, &kSampling, &kShapes, &kWindows}};

const Lowering* Vocabulary::find(const char* op) const {
  for (const Family* family : families) {
    if (family == nullptr) continue;
    for (const Lowering& lowering : family->lowerings) {
      if (same(lowering.op, op)) return &lowering;
    }
  }
  return nullptr;
}

const char* family_of(const char* op) {
  for (const Family* family : kWholeVocabulary.families) {
    if (Vocabulary{{family}}.find(op) != nullptr) return family->name;
  }
  return nullptr;
}

}  // namespace specconv::onnx
