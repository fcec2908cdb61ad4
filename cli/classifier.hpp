// A model that answers for images, from either kind of file.
#pragma once

#include <memory>

#include "commands.hpp"
#include "scoring.hpp"

namespace specconv::cli {

class Classifier {
 public:
  virtual ~Classifier() = default;

  // For an ONNX file, only its name, its input, its classes and its record are filled in.
  const io::Model& model() const { return model_; }
  Odds odds() const { return odds_; }

  // Plans for about so many images at a time. Call it before logits() or score().
  virtual void plan(std::int64_t images) = 0;
  virtual io::Values logits(const std::uint8_t* image) = 0;
  virtual Scores score(const io::Images& images, bool profile) = 0;
  virtual Timings timings(const Scores& scores) const = 0;

 protected:
  io::Model model_;
  Odds odds_ = Odds::kShared;
};

std::unique_ptr<Classifier> open_classifier(const std::string& path, const OnnxOptions& options,
                                            const CommonOptions& common);
std::unique_ptr<Classifier> open_onnx_classifier(const std::string& path,
                                                 const OnnxOptions& options,
                                                 const CommonOptions& common);

}  // namespace specconv::cli
