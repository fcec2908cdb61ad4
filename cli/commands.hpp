// The subcommands. Each returns the exit status, or throws io::DataError or UsageError.
#pragma once

#include <specconv/base.h>

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "io/models/network.hpp"
#include "io/training_record.hpp"

namespace specconv::cli {

// A fault in the command line itself.
class UsageError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct CommonOptions {
  bool json = false;
  bool force = false;  // outputs may replace any file
  std::optional<sc_algorithm> algorithm;
  std::optional<std::int32_t> threads;
  std::optional<std::int64_t> precision;

  // The options that were given, with `otherwise` for the rest.
  io::Engine engine(const io::Engine& otherwise = {}) const {
    return {algorithm.value_or(otherwise.algorithm), precision.value_or(otherwise.precision)};
  }
};

// Pixels run from 0 to 1 before the mean is taken off.
struct LevelOptions {
  std::vector<double> mean, deviation;

  bool operator==(const LevelOptions&) const = default;
};

// What a classifier's ONNX file does not say.
struct OnnxOptions {
  io::ImageShape input;
  LevelOptions levels;
  std::string class_list;
  bool imagenet = false;

  io::Framing framing() const { return imagenet ? io::Framing::kCentre : io::Framing::kWhole; }
  bool operator==(const OnnxOptions&) const = default;
};

// The keys of the description's "training" that the command line replaces.
using RecipeOptions = std::map<std::string, std::variant<bool, std::int64_t, double, std::string>>;

struct DataOptions {
  std::string path;
  io::DataChoices choices;
  io::Framing framing = io::Framing::kWhole;
};

struct TrainOptions {
  DataOptions data;
  std::string out, model, init, report;
  io::ImageShape input;
  LevelOptions levels;
  RecipeOptions recipe;
  std::optional<std::int64_t> seed;
  bool classic = false;
  bool new_head = false;
  bool resume = false;
  bool holds_out = true;  // data without a test part gives up some images for one
  double save_every_seconds = 60;
};

struct EvalOptions {
  DataOptions data;
  std::string model, report;
  OnnxOptions onnx;
};

struct PredictOptions {
  std::string model, label_column;
  std::vector<std::string> images;
  std::int64_t top = 1;
  bool invert = false;
  OnnxOptions onnx;
};

struct ConvertOptions {
  std::string from, to, format, model, class_list;
  std::optional<std::string> name;
  bool forget_data = false;
  bool arrays = false;  // keep even an ONNX classifier as a plain graph
  io::ImageShape input;
  LevelOptions levels;
};

// What a graph's file leaves open about its inputs, by name. A shape with no name is for the only
// one.
struct ArrayOptions {
  std::map<std::string, std::vector<std::int64_t>> shapes;
  std::map<std::string, std::vector<double>> values;
};

struct InfoOptions {
  std::string model;
  io::ImageShape input;
  ArrayOptions arrays;
  bool description = false;
};

// One convolution, or a model. Stride, padding and dilation have one number, or one for each axis.
struct LayerOptions {
  std::string model;
  io::ImageShape image;
  ArrayOptions arrays;
  std::vector<std::int64_t> weight, stride{1}, padding{0}, dilation{1};
  std::int64_t groups = 1;
  std::string dtype = "float32";
  bool channels_last = false;
  std::optional<double> seconds;

  // A convolution's. Empty if it is not given.
  std::vector<std::int64_t> input() const {
    return arrays.shapes.contains("") ? arrays.shapes.at("") : std::vector<std::int64_t>();
  }
};

int bench(const LayerOptions& options, const CommonOptions& common);
int tune(const LayerOptions& options, const CommonOptions& common);
int train(const TrainOptions& options, const CommonOptions& common);
int eval(const EvalOptions& options, const CommonOptions& common);
int predict(const PredictOptions& options, const CommonOptions& common);
int convert(const ConvertOptions& options, const CommonOptions& common);
int info(const InfoOptions& options, const CommonOptions& common);

}  // namespace specconv::cli
