// `specconv-owner`: encrypts models, images and arrays for an enclave, and reads what comes back.
#include <algorithm>
#include <cmath>

#include "any_model.hpp"
#include "console.hpp"
#include "data.hpp"
#include "formats/header.hpp"
#include "graphs.hpp"
#include "io/datasets/balance.hpp"
#include "io/datasets/split.hpp"
#include "io/json.hpp"
#include "options.hpp"
#include "outputs.hpp"
#include "owner/streams.hpp"
#include "programs/array_files.hpp"
#include "programs/files.hpp"
#include "programs/program.hpp"
#include "run_setup.hpp"
#include "scoring.hpp"

namespace specconv::enclave {
namespace {

struct Options {
  std::string key, enclave, fingerprint, out, received, query, training;
  std::vector<std::string> inputs, outputs;
  cli::DataOptions data;
  cli::TrainOptions run;
  cli::ConvertOptions model;
  bool logits = false, protects_nothing = false;

  Channel channel() const;
};

// Reading needs the right key as much as writing does, or the host could make up the answers.
Channel Options::channel() const {
  const bool is_hexadecimal =
      fingerprint.find_first_not_of("0123456789abcdefABCDEF") == std::string::npos;
  if (!protects_nothing && (fingerprint.size() != 64 || !is_hexadecimal)) {
    throw cli::UsageError(
        "give --fingerprint the 64 hexadecimal digits that specconv-verify prints, or that "
        "`specconv-enclave init` printed to you in person. For a simulated enclave, give "
        "--protect-nothing");
  }
  const Channel opened = open_channel(key, enclave);
  // The message leaves out the file's own fingerprint, which an owner might then simply copy.
  if (!protects_nothing && fingerprint_of(opened.enclave) != io::lower_case(fingerprint)) {
    throw io::DataError("{} is another key than the one with that fingerprint; do not use it",
                        enclave);
  }
  return opened;
}

void note_omissions(const Omissions& omissions) {
  if (omissions.skipped_steps > 0) {
    cli::note(fmt::format(
        "training skipped {} steps whose loss or gradient was not finite; try a lower --lr",
        omissions.skipped_steps));
  }
  if (omissions.bad_labels > 0) {
    cli::note(fmt::format("training passed over {} images whose labels are no class",
                          omissions.bad_labels));
  }
}

void write_training(const Options& options) {
  const NewFile out(options.out);
  const Channel channel = options.channel();
  cli::TrainOptions run = options.run;
  run.holds_out = false;  // nothing is scored inside
  run.seed = draw_seed() & io::kMaxSeed;
  // With no option about the model, it is LeNet-5 on grey 28x28 images.
  const bool is_plain = run.model.empty() && run.init.empty() && run.input == io::ImageShape();
  if (is_plain) run.input = {1, first_format::kImageSide, first_format::kImageSide};
  cli::RunSetup setup = cli::start_run(run, {});
  io::Recipe& recipe = setup.model.run->recipe;
  if (is_plain && !run.recipe.contains("epochs") &&
      !io::balanced_draws(*setup.model.run, setup.data.train.labels)) {
    const std::int64_t steps_per_epoch = ceil_div(setup.data.train.count(), recipe.batch);
    recipe.epochs = greater(recipe.epochs, ceil_div(recipe.min_steps, steps_per_epoch));
  }
  out.write(encrypt_training(channel, setup.model, setup.data.train).bytes());
}

PackedModel pack_file(const cli::ConvertOptions& options) {
  const cli::AnyModel any = cli::read_any_model(options);
  if (const auto* classifier = std::get_if<io::Model>(&any)) return pack(*classifier);
  return cli::within_graph(options.from,
                           [&] { return pack_array_network(std::get<io::OnnxFile>(any)); });
}

void write_model(const Options& options) {
  const NewFile out(options.out);
  const Channel channel = options.channel();
  out.write(encrypt_model(channel, pack_file(options.model)).bytes());
}

io::DataSet load_data(const Options& options, const io::Model& model) {
  io::DataChoices kept = model.record.choices;
  kept.test_path.clear();  // --data names the test images themselves
  io::DataSet data =
      io::load_data_set(cli::data_request(cli::with_kept(options.data, kept), model));
  cli::note_remarks(data);
  return data;
}

io::Images& test_images(io::DataSet& data) { return data.is_divided() ? data.test : data.train; }

// The model that an earlier release's query assumed if it named none. It has no classes, so the
// data's own are used.
io::Model plain_model() { return {read_notes("").description, {}, {}, {}}; }

EncryptedFile query_of_images(const Options& options, const Channel& channel,
                              const io::Model& model, const StreamHeader& training) {
  const io::ImageShape shape = model.description.input;
  const io::Levels levels = model.description.levels.value_or(io::Levels());
  io::Pixels pixels(options.inputs.size() * shape.bytes());
  for (std::size_t i = 0; i < options.inputs.size(); ++i) {
    const std::string& path = options.inputs[i];
    if (io::lower_case(path).ends_with(".npy")) {
      throw cli::UsageError(path +
                            " is an array, but the model takes images; give --training with a "
                            "network of arrays, which `send --arrays` makes of any ONNX file");
    }
    io::fit_image(io::read_picture(path, levels).upright(), shape, &pixels[i * shape.bytes()]);
  }
  if (options.inputs.empty()) {
    io::DataSet data = load_data(options, model);
    pixels = std::move(test_images(data).pixels);
  }
  return encrypt_query(channel, pixels, shape, training);
}

EncryptedFile make_query(const Options& options) {
  const Channel channel = options.channel();
  const auto file = map_file(options.training);
  const StreamHeader training = read_header(file->bytes(), Kind::kTraining);
  if (training.is_first_format())
    return query_of_images(options, channel, read_notes(""), training);
  const PackedModel model = decrypt_model(channel, file->bytes(), Kind::kTraining);
  if (!model.head.takes_arrays()) {
    return query_of_images(options, channel, read_notes(model.notes), training);
  }
  return encrypt_query(channel, model, read_inputs(input_names(model), options.inputs), training);
}

void write_query(const Options& options) {
  const NewFile out(options.out);
  out.write(make_query(options).bytes());
}

double softmax_of(const std::vector<float>& logits, std::size_t label) {
  double sum = 0;
  for (const float logit : logits) sum += std::exp(double{logit} - logits[label]);
  return 1 / sum;
}

io::DataSet data_of_query(const Options& options, const Answers& answers, bool names_its_model) {
  io::DataSet data = load_data(options, names_its_model ? answers.model : plain_model());
  if (names_its_model) io::match_classes(data, answers.model.class_names);
  if (test_images(data).count() != std::ssize(answers.logits)) {
    throw io::DataError("{} has {} test images but the query had {}; give the query's own --data",
                        options.data.path, test_images(data).count(), answers.logits.size());
  }
  return data;
}

// As `specconv eval` does, this leaves out the images that the model trained on, unless it trained
// on all of them.
io::Json accuracy_line(io::DataSet data, const io::TrainingRecord& record,
                       const std::vector<cli::Guess>& guesses) {
  const bool has_test_part = data.is_divided();
  io::Images& images = test_images(data);
  const bool has_unseen = io::count_trained(images, record) < images.count();
  cli::Scores scores;
  for (std::int64_t i = 0; i < images.count(); ++i) {
    if (has_unseen && record.has(images.ids[i])) continue;
    scores.guesses.push_back(guesses[i]);
    if (guesses[i].label == images.labels[i]) ++scores.correct;
  }
  if (has_unseen) io::remove_trained(images, record);
  const auto matrix = cli::confusion_matrix(scores, images, data.class_names.size());
  io::Json line = {{"accuracy", scores.accuracy()},
                   {"balanced_accuracy", cli::balanced_accuracy(matrix)}};
  if (has_unseen && (has_test_part || record.is_complete))
    line["test_accuracy"] = scores.accuracy();
  return line;
}

void print_answers(const Options& options, const Channel& channel, std::string_view received,
                   std::string_view query) {
  const Answers answers = decrypt_answers(channel, received, query);
  note_omissions(answers.omissions);
  std::optional<io::DataSet> data;
  if (!options.data.path.empty()) {
    const StreamId training = read_header(query, Kind::kQuery).refers_to;
    data = data_of_query(options, answers, training != StreamId{});
  }
  std::vector<cli::Guess> guesses;
  for (const std::vector<float>& logits : answers.logits) {
    const auto label = static_cast<std::int32_t>(std::ranges::max_element(logits) - logits.begin());
    const double probability = softmax_of(logits, label);
    fmt::print("{{\"image\":{},\"label\":{},\"probability\":{:.6g},\"class\":{}{}}}\n",
               guesses.size(), label, probability, io::json_text(answers.model.class_names[label]),
               options.logits ? ",\"logits\":" + io::json_text(logits) : "");
    guesses.push_back({label, probability});
  }
  if (data) cli::print_json(accuracy_line(std::move(*data), answers.model.record, guesses));
}

void read_answers(const Options& options) {
  const Channel channel = options.channel();
  const auto received = map_file(options.received), query = map_file(options.query);
  if (!read_header(query->bytes(), Kind::kQuery).holds_arrays()) {
    if (options.outputs.empty())
      return print_answers(options, channel, received->bytes(), query->bytes());
    throw cli::UsageError("--out is for a query of arrays; answers to images are printed");
  }
  if (options.logits || !options.data.path.empty()) {
    throw cli::UsageError("--logits and --data are for a query of images; give --out alone");
  }
  write_outputs(decrypt_outputs(channel, received->bytes(), query->bytes()), options.outputs);
}

void write_checkpoint(const Options& options) {
  cli::check_suffix(options.out, ".safetensors");
  const NewFile out(options.out);
  const Channel channel = options.channel();
  const auto file = map_file(options.received);
  const PackedModel model = decrypt_model(channel, file->bytes(), Kind::kWeights);
  if (!comes_from(read_header(file->bytes(), Kind::kWeights),
                  read_header(map_file(options.training)->bytes(), Kind::kTraining))) {
    throw io::DataError("these weights are not from {}; ask the host for the right ones",
                        options.training);
  }
  out.write(model.head.takes_arrays() ? io::checkpoint_bytes(unpack_array_network(model))
                                      : io::checkpoint_bytes(unpack(model)));
  const Omissions& omissions = model.head.omissions;
  note_omissions(omissions);
  cli::print_json({{"steps", model.head.step},
                   {"skipped_steps", omissions.skipped_steps},
                   {"bad_labels", omissions.bad_labels}});
}

class CommandLine {
 public:
  CommandLine() {
    add_train();
    add_send();
    add_query();
    add_read();
    add_weights();
  }

  int run(int argc, char** argv) { return run_program(app_, argc, argv); }

 private:
  CLI::App& add_command(const char* name, const char* summary, void (*action)(const Options&)) {
    CLI::App& command = *app_.add_subcommand(name, summary);
    command.add_option("--key", options_.key, "Your private key: P-256, in PEM form")->required();
    command.add_option("--enclave", options_.enclave, "The enclave's public key")->required();
    CLI::Option* const fingerprint = command.add_option(
        "--fingerprint", options_.fingerprint, "That key's fingerprint, from specconv-verify");
    command
        .add_flag("--protect-nothing", options_.protects_nothing,
                  "Take any key, as a simulated enclave needs. The host can then read everything")
        ->excludes(fingerprint);
    command.callback([this, action] {
      try {
        action(options_);
      } catch (const cli::UsageError& error) {
        throw CLI::ValidationError(error.what());
      }
    });
    return command;
  }

  void add_training_option(CLI::App& command) {
    command.add_option("--training", options_.training, "Your own copy of the model's stream")
        ->required();
  }

  void add_train() {
    CLI::App& command =
        add_command("train", "Encrypt a model, its recipe and its training images", write_training);
    command.add_option("--out", options_.out, "The training stream to write")->required();
    cli::add_data_options(command, options_.run.data);
    cli::add_start_options(command, options_.run);
    cli::add_input_options(command, options_.run.input);
    cli::add_level_options(command, options_.run.levels);
    cli::add_recipe_options(command, options_.run.recipe);
  }

  void add_send() {
    CLI::App& command = add_command("send", "Encrypt a trained model, as it is", write_model);
    cli::ConvertOptions& model = options_.model;
    command.add_option("from", model.from, "Any file that `specconv convert` reads")->required();
    command.add_option("--out", options_.out, "The stream to write")->required();
    command.add_option("--model", model.model, "The network that a state dict belongs to");
    command.add_option("--classes", model.class_list, "A file with one class name a line");
    cli::add_input_options(command, model.input);
    cli::add_level_options(command, model.levels);
    command.add_flag("--arrays", model.arrays, "Have an ONNX classifier take and give arrays too");
  }

  void add_query() {
    CLI::App& command =
        add_command("query", "Encrypt images, or a network's input arrays", write_query);
    CLI::App* const source = command.add_option_group("Inputs")->require_option(1);
    source->add_option("files", options_.inputs,
                       "Image files, or an .npy file for each input: FILE or NAME=FILE");
    source->add_option("--data", options_.data.path, "A data set's test part");
    cli::add_label_column(command, options_.data.choices.label_column);
    add_training_option(command);
    command.add_option("--out", options_.out, "The query to write")->required();
  }

  void add_read() {
    CLI::App& command =
        add_command("read", "Check the answers to a query, and print or save them", read_answers);
    command.add_option("answers", options_.received, "From `specconv-enclave predict`")->required();
    command.add_option("--query", options_.query, "Your own copy of the query")->required();
    command.add_option("--data", options_.data.path, "The query's data set, to print the accuracy");
    cli::add_label_column(command, options_.data.choices.label_column);
    command.add_flag("--logits", options_.logits, "Print each image's logits too");
    command.add_option("--out", options_.outputs,
                       "An .npy file to write for each output: FILE or NAME=FILE");
  }

  void add_weights() {
    CLI::App& command = add_command("weights", "Decrypt a model to a checkpoint", write_checkpoint);
    command.add_option("weights", options_.received, "From `specconv-enclave export`")->required();
    add_training_option(command);
    command.add_option("--out", options_.out, "The checkpoint to write")->required();
  }

  CLI::App app_{
      "Encrypts models, images and arrays for specconv-enclave, and reads what comes back.",
      "specconv-owner"};
  Options options_;
};

}  // namespace
}  // namespace specconv::enclave

// NOLINTNEXTLINE(bugprone-exception-escape): only a misspelt option's definition would
int main(int argc, char** argv) { return specconv::enclave::CommandLine().run(argc, argv); }
