#include "ops/onnx/lowering.hpp"

#include "base/text.hpp"

namespace specconv::onnx {

// The commonest come first.
constinit const Vocabulary kWholeVocabulary = {{nullptr, &kWindows, &kNormalizations, &kArithmetic,
                                                &kActivations, &kShapes, &kMovement, &kProducts,
                                                &kReductions, &kResizing, &kIndexing, &kRecurrent,
                                                &kSampling, &kQuantization, &kQuantizedLayers}};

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
