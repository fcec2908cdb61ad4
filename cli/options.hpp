// The groups of options that several subcommands take, specconv-owner's among them.
#pragma once

#include <CLI/CLI.hpp>

#include "commands.hpp"
#include "io/limits.hpp"

namespace specconv::cli {

inline void add_input_options(CLI::App& command, io::ImageShape& input) {
  const auto read_size = [&input](const std::string& text) {
    const std::size_t cross = text.find('x');
    const auto read = [](const std::string& part, std::int64_t& side) {
      return CLI::detail::lexical_cast(part, side) && side >= 1 && side <= io::kMaxInputSide;
    };
    if (!read(text.substr(0, cross), input.width) ||
        !read(cross == std::string::npos ? text : text.substr(cross + 1), input.height)) {
      throw CLI::ValidationError(
          "--size", "give N or WIDTHxHEIGHT, each from 1 to " + std::to_string(io::kMaxInputSide));
    }
  };
  command.add_option_function<std::string>("--size", read_size, "The network's input size")
      ->type_name("N|WxH");
  command.add_option("--channels", input.channels, "Grey or colour")->check(CLI::IsMember({1, 3}));
}

// Each word is NAME=NUMBERS, or numbers alone, which go under the empty name.
template <class Number>
CLI::Option* add_named_lists(CLI::App& command, const std::string& option, char separator,
                             std::map<std::string, std::vector<Number>>& lists, const char* help) {
  const auto read = [option, separator, &lists](const std::vector<std::string>& words) {
    for (const std::string& word : words) {
      const std::size_t start = word.rfind('=') + 1;  // 0 if there is none
      std::vector<Number>& list = lists[word.substr(0, start > 0 ? start - 1 : 0)];
      for (const std::string& part : CLI::detail::split(word.substr(start), separator)) {
        if (start == word.size()) break;  // as for the shape of a single number
        if (part.empty() || !CLI::detail::lexical_cast(part, list.emplace_back()))
          throw CLI::ValidationError(option, "join its numbers with " + std::string(1, separator));
      }
    }
  };
  return command.add_option_function<std::vector<std::string>>(option, read, help);
}

inline void add_shape_option(CLI::App& command, ArrayOptions& arrays, const char* help) {
  add_named_lists(command, "--input", 'x', arrays.shapes, help)->type_name("[NAME=]NxN...");
}

inline void add_value_option(CLI::App& command, ArrayOptions& arrays) {
  add_named_lists(command, "--value", ',', arrays.values,
                  "An input's numbers, or one for all its elements")
      ->type_name("NAME=X,X...")
      ->allow_extra_args(false)
      ->needs("model");
}

inline void add_level_options(CLI::App& command, LevelOptions& levels) {
  const auto add_numbers = [&](const char* name, std::vector<double>& numbers, const char* help) {
    // One word each, so that they never swallow the names of images.
    return command.add_option(name, numbers, help)
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("X|R,G,B");
  };
  add_numbers("--mean", levels.mean, "Taken off pixels that run from 0 to 1")
      ->check(CLI::Range(-1e6, 1e6).description(""));
  add_numbers("--deviation,--std", levels.deviation, "Then divides them")
      ->check(CLI::Range(1e-6, 1e6).description(""));
}

inline void add_onnx_options(CLI::App& command, OnnxOptions& onnx) {
  command.option_defaults()->group("For an ONNX file");
  add_level_options(command, onnx.levels);
  command.add_flag("--imagenet", onnx.imagenet, "ImageNet's usual mean, deviation and centre crop")
      ->excludes("--mean")
      ->excludes("--deviation");
  command.add_option("--classes", onnx.class_list, "A file with one class name a line");
  add_input_options(command, onnx.input);
}

inline void add_label_column(CLI::App& command, std::string& column) {
  command
      .add_option("--label-column", column, "A table's labels: a header, a number from 1, or last")
      ->type_name("COLUMN");
}

inline void add_data_options(CLI::App& command, DataOptions& data) {
  command.add_option("--data", data.path, "Image folders, IDX, CIFAR or CSV")->required();
  command.add_option("--test-data", data.choices.test_path, "The test part, if it is elsewhere");
  add_label_column(command, data.choices.label_column);
  command.add_flag("--no-split", data.choices.no_split,
                   "Each folder in --data is a class, not a part");
  command.add_flag("--skip-bad-images", data.choices.skip_bad_images,
                   "Go on without unreadable images");
}

// read_recipe() checks these options' ranges.
inline void add_recipe_options(CLI::App& command, RecipeOptions& recipe) {
  command.option_defaults()->group("Recipe (the model has the defaults)");
  const auto add = [&]<class T>(const T&, const char* names, const char* key, const char* help) {
    const auto set = [&recipe, key](const std::optional<T>& value) {
      if (value) recipe[key] = *value;
    };
    command.add_option_function<std::optional<T>>(names, set, help);
  };
  const auto add_flag = [&](const char* name, const char* key, bool value, const char* help) {
    command.add_flag_callback(
        name, [&recipe, key, value] { recipe[key] = value; }, help);
  };
  add(std::int64_t(), "--epochs", "epochs", "Passes over the training images");
  add(std::int64_t(), "--batch", "batch", "Images in a step");
  add(double(), "--learning-rate,--lr", "learning_rate", "The schedule's peak");
  add(std::string(), "--optimizer", "optimizer", "adamw or sgd");
  add(double(), "--weight-decay", "weight_decay", "On every parameter");
  add(double(), "--momentum", "momentum", "For AdamW, its beta1");
  add(std::string(), "--schedule", "schedule", "one_cycle or constant");
  add(std::int64_t(), "--shift", "shift", "Move training images by up to this many pixels");
  add_flag("--flip", "flip", true, "Mirror half of the training images, as photographs allow");
  add_flag("--no-flip", "flip", false, "Mirror none");
  add_flag("--no-balance", "balance", false, "Draw rare classes as rarely as they come");
  add(double(), "--crop", "crop", "Cut training images to this share of their area, or more");
  add(std::int64_t(), "--head-steps", "head_steps", "The first steps train only the last layer");
  add(double(), "--head-learning-rate", "head_learning_rate", "The peak in those steps");
  add(std::string(), "--dtype", "dtype", "float32 or float64");
}

// The network and weights that a run starts from.
inline void add_start_options(CLI::App& command, TrainOptions& train) {
  command.add_option(
      "--model", train.model,
      "lenet5 (the default), lenet5-1998, resnet20, resnet18, resnet50, or a JSON description");
  const auto choose_recipe = [&train](const std::string& name) {
    train.classic = name == "classic";
  };
  command
      .add_option_function<std::string>("--recipe", choose_recipe,
                                        "classic is the pure-C LeNet-5's own")
      ->check(CLI::IsMember({"default", "classic"}));
  command.add_option("--init", train.init,
                     "Start from a checkpoint, an ONNX file or a ResNet's state dict");
  command
      .add_flag("--new-head", train.new_head,
                "Give a checkpoint a new last layer, for other classes")
      ->needs("--init");
}

}  // namespace specconv::cli
