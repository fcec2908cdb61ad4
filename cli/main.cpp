// The command line: its options, and the exit status.
#include <specconv/host.h>
#include <specconv/net.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>

#include "commands.hpp"
#include "console.hpp"
#include "host/threads.hpp"
#include "io/models/model.hpp"
#include "options.hpp"

namespace specconv::cli {
namespace {

constexpr int kBadData = 1;
constexpr int kBadCall = 2;

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", std::string("specconv ") + sc_version());
    app_.require_subcommand(0, 1);
    app_.footer(R"(Examples:
  specconv train --data pets/ --out pets.safetensors --report pets.html
  specconv predict pets.safetensors photo.jpg
  specconv train --help

Exit status: 0, 1 for bad data, 2 for a bad call.)");
    add_train();
    add_eval();
    add_predict();
    add_convert();
    add_info();
    add_bench();
    add_tune();
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kBadCall;
    }
    if (!command_) {
      std::fputs(app_.help().c_str(), stderr);
      return kBadCall;
    }
    sc_error error;
    sc_machine machine = SC_MACHINE_INIT;
    if (sc_host_machine(&machine, &error) != SC_OK) throw UsageError(error.message);
    if (common_.threads) host::set_thread_count(*common_.threads);
    if (common_.precision == SC_PRECISION_BFLOAT16 && (machine.features & SC_FEATURE_BFLOAT16) == 0)
      note("this CPU has no bfloat16 products, so the work is done in float32");
    return command_();
  }

 private:
  template <class Options>
  CLI::App& add_command(const char* name, const char* summary,
                        int (*function)(const Options&, const CommonOptions&), Options& options) {
    CLI::App& command = *app_.add_subcommand(name, summary);
    command.callback([this, function, &options] {
      command_ = [this, function, &options] { return function(options, common_); };
    });
    command.add_flag("--json", common_.json, "Print JSON lines; progress goes to standard error");
    return command;
  }

  void add_algorithm(CLI::App& command, const char* help) {
    const auto words = io::algorithm_names();
    const std::vector<std::string> names(words.begin(), words.end());
    const auto choose = [this, names](const std::string& name) {
      common_.algorithm = std::find(names.begin(), names.end(), name) - names.begin();
    };
    command.add_option_function<std::string>("--algorithm", choose, help)
        ->check(CLI::IsMember(names));
  }

  void add_engine_options(CLI::App& command) {
    add_algorithm(command, "For the convolutions");
    const auto choose_precision = [this](const std::string& name) {
      common_.precision = name == "bfloat16" ? SC_PRECISION_BFLOAT16
                          : name == "int16"  ? SC_PRECISION_INT16
                                             : SC_PRECISION_FULL;
    };
    command
        .add_option_function<std::string>("--precision", choose_precision,
                                          "bfloat16 and int16 round for speed, where the CPU gains")
        ->check(CLI::IsMember({"float32", "bfloat16", "int16"}));
    command.add_option("--threads", common_.threads, "Default: every core, within any quota")
        ->check(CLI::Range(1, SC_MAX_THREADS));
  }

  void add_force(CLI::App& command) {
    command.add_flag("--force", common_.force,
                     "Let an output replace any file, a trained model too");
  }

  void add_train() {
    CLI::App& command = add_command("train", "Train a network on labelled images", train, train_);
    add_data_options(command, train_.data);
    command.add_option("--out", train_.out, "The checkpoint, saved after each epoch")->required();
    add_start_options(command, train_);
    command.add_flag("--resume", train_.resume, "Continue the run in --out, if there is one");
    command
        .add_option("--save-every", train_.save_every_seconds, "Also save after so many seconds")
        ->capture_default_str()
        ->check(CLI::Range(0.0, 1e9));
    command.add_option("--report", train_.report, "Write an HTML report");
    add_force(command);
    command.add_option("--seed", train_.seed, "Default: 0")
        ->check(CLI::Range(std::int64_t{0}, io::kMaxSeed).description(""));
    add_input_options(command, train_.input);
    add_level_options(command, train_.levels);
    add_engine_options(command);
    add_recipe_options(command, train_.recipe);
    command.footer(R"(Examples:
  specconv train --data /usr/share/datasets/fashion-mnist --out fashion.safetensors
  specconv train --data pets/ --out pets.safetensors --model resnet20 --size 48 --epochs 30
  specconv train --data pets/ --out pets.safetensors --init resnet18.safetensors
  specconv train --data pets/ --out pets.safetensors --resume)");
  }

  void add_eval() {
    CLI::App& command = add_command("eval", "Score a model on test images", eval, eval_);
    command.add_option("model", eval_.model, "A checkpoint, an ONNX file or a model.dat")
        ->required();
    add_data_options(command, eval_.data);
    command.add_option("--report", eval_.report, "Write an HTML report");
    add_force(command);
    add_engine_options(command);
    add_onnx_options(command, eval_.onnx);
    command.footer("Example:\n  specconv eval pets.safetensors --data pets/ --report pets.html");
  }

  void add_predict() {
    CLI::App& command = add_command("predict", "Classify images", predict, predict_);
    command.add_option("model", predict_.model, "A checkpoint, an ONNX file or a model.dat")
        ->required();
    command.add_option("images", predict_.images, "Image files, folders, CSV or IDX files")
        ->required();
    add_label_column(command, predict_.label_column);
    command.add_option("--top,--top-k", predict_.top, "Show this many classes")
        ->check(CLI::Range(std::int64_t{1}, io::kMaxClasses));
    command.add_flag("--invert", predict_.invert, "Swap dark and light: MNIST's ink is white");
    add_engine_options(command);
    add_onnx_options(command, predict_.onnx);
    command.footer(R"(Examples:
  specconv predict mnist.safetensors seven.png --invert --top 3
  specconv predict resnet50.onnx cat.jpg --imagenet)");
  }

  void add_convert() {
    CLI::App& command = add_command("convert", "Change a model's file format", convert, convert_);
    command
        .add_option("from", convert_.from,
                    "A checkpoint, an ONNX file, a model.dat or a state dict")
        ->required();
    command.add_option("output", convert_.to, "A .safetensors, .onnx, .dat or .c file")->required();
    command.add_option("--to", convert_.format, "The format (default: the output's suffix)")
        ->transform(CLI::IsMember({"safetensors", "onnx", "dat", "c"}, CLI::ignore_case));
    command.add_option("--name", convert_.name, "What the names in C start with (default: model)");
    add_algorithm(command, "Whose code the C source links (default: direct)");
    command.add_option("--model", convert_.model, "A state dict's network, or its checkpoint");
    command.add_option("--classes", convert_.class_list, "A file with one class name a line");
    command.add_flag("--forget-data", convert_.forget_data,
                     "Leave out the record of the training images");
    command.add_flag("--arrays", convert_.arrays,
                     "Keep an ONNX classifier's own inputs and outputs");
    add_force(command);
    add_input_options(command, convert_.input);
    add_level_options(command, convert_.levels);
    command.footer(R"(Examples:
  specconv convert model.dat lenet.safetensors
  specconv convert lenet.safetensors lenet.onnx
  specconv convert lenet.safetensors --to c digits.c --name digits
  specconv convert state.safetensors pets.safetensors --model resnet20 --size 48)");
  }

  void add_info() {
    CLI::App& command = add_command("info", "Describe this machine, or a model", info, info_);
    command.add_option("model", info_.model,
                       "A checkpoint, an ONNX file, a description or a built-in name");
    command.add_flag("--description", info_.description, "Print its description, to copy and edit")
        ->needs("model");
    add_input_options(command, info_.input);
    add_shape_option(command, info_.arrays, "The shape of an ONNX file's input");
    add_value_option(command, info_.arrays);
    add_engine_options(command);
    command.footer("Example:\n  specconv info resnet20 --description > my-network.json");
  }

  void add_bench() {
    CLI::App& command = add_command(
        "bench", "Time a model, or one convolution under each algorithm", bench, layer_);
    add_layer_options(command);
    CLI::Option* const model =
        command.add_option("model", layer_.model, "An ONNX file or a checkpoint");
    for (const char* name : {"--weight", "--stride", "--padding", "--dilation", "--groups",
                             "--dtype", "--channels-last"}) {
      model->excludes(name);
    }
    add_input_options(command, layer_.image);
    for (const char* name : {"--size", "--channels"}) command.get_option(name)->needs(model);
    add_value_option(command, layer_.arrays);
    command.footer(command.get_footer() +
                   "\n  specconv bench resnet50.onnx"
                   "\n  specconv bench vad.onnx --input audio=1x576 --value rate=16000");
  }

  void add_tune() {
    CLI::App& command = add_command(
        "tune", "Measure this machine for the planner or, given a shape, time its schedules", tune,
        layer_);
    add_layer_options(command);
    for (const char* name : {"--weight", "--stride", "--padding", "--dilation", "--groups",
                             "--dtype", "--channels-last", "--algorithm", "--precision"}) {
      command.get_option(name)->needs("--input");
    }
    command.get_option("--input")->needs("--weight");
    command.get_option("--seconds")->description("To spend on each row or, with no shape, in all");
  }

  void add_layer_options(CLI::App& command) {
    const auto add_sizes = [&](const char* name, std::vector<std::int64_t>& sizes,
                               const char* help) {
      return command.add_option(name, sizes, help)->delimiter('x')->type_name("NxN...");
    };
    add_shape_option(command, layer_.arrays, "Batch, channels, then the image");
    add_sizes("--weight", layer_.weight, "Outputs, inputs of a group, then the kernel");
    add_sizes("--stride", layer_.stride, "Default: 1");
    add_sizes("--padding", layer_.padding, "Default: 0");
    add_sizes("--dilation", layer_.dilation, "Default: 1");
    command.add_option("--groups", layer_.groups, "Default: 1");
    command.add_option("--dtype", layer_.dtype)->check(CLI::IsMember({"float32", "float64"}));
    command.add_flag("--channels-last", layer_.channels_last, "Default: channels first");
    command.add_option("--seconds", layer_.seconds, "To spend on each row")
        ->check(CLI::Range(0.0, 3600.0));
    add_engine_options(command);
    command.footer("Example:\n  specconv " + command.get_name() +
                   " --input 16x64x56x56 --weight 64x64x5x5 --padding 2");
  }

  CLI::App app_{"Trains and runs small image classifiers on fast convolutions.", "specconv"};
  std::function<int()> command_;
  CommonOptions common_;
  TrainOptions train_;
  EvalOptions eval_;
  PredictOptions predict_;
  ConvertOptions convert_;
  InfoOptions info_;
  LayerOptions layer_;
};

int fail(const char* message, int status) {
  std::fprintf(stderr, "specconv: %s\n", message);
  return status;
}

}  // namespace
}  // namespace specconv::cli

int main(int argc, char** argv) {
  using namespace specconv::cli;
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on file size then fails like a full disk
  try {
    const int status = CommandLine().run(argc, argv);
    const bool printed = std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
    return printed ? status : fail("cannot write standard output", kBadData);
  } catch (const UsageError& error) {
    return fail(error.what(), kBadCall);
  } catch (const std::bad_alloc&) {
    return fail("out of memory", kBadData);
  } catch (const std::exception& error) {
    return fail(error.what(), kBadData);
  }
}
