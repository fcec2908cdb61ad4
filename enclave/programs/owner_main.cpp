// `specconv-owner`: encrypts images for an enclave, and reads its answers.
#include <algorithm>
#include <cmath>

#include "io/models/description.hpp"
#include "owner/streams.hpp"
#include "programs/program.hpp"

namespace specconv::enclave {
namespace {

struct Options {
  std::string key, enclave, data, out, answers, query;
  std::vector<std::string> images;
  std::uint32_t epochs = 0;

  Channel channel() const { return open_channel(key, enclave); }
};

io::DataSet load_data(const Options& options) {
  io::DataSet data = io::load_data_set({.path = options.data, .shape = kImageShape});
  for (const std::string& warning : data.warnings) fmt::print(stderr, "warning: {}\n", warning);
  return data;
}

io::Images load_test_images(const Options& options) {
  io::DataSet data = load_data(options);
  return std::move(data.is_divided() ? data.test : data.train);
}

std::uint32_t default_epochs(std::int64_t images) {
  const io::Recipe recipe = io::load_description("lenet5").recipe;
  const auto batches = ceil_div<std::int64_t>(images, kBatchImages);
  return greater(recipe.epochs, ceil_div(recipe.min_steps, batches));
}

void write_training(const Options& options) {
  check_new_file(options.out);
  const Channel channel = options.channel();
  const io::DataSet data = load_data(options);
  io::check_for_training(data);
  const auto epochs = options.epochs > 0 ? options.epochs : default_epochs(data.train.count());
  io::replace_file(options.out, encrypt_training(channel, data.train, epochs));
}

void write_query(const Options& options) {
  check_new_file(options.out);
  const Channel channel = options.channel();
  io::Pixels pixels(options.images.size() * kImageBytes);
  for (std::size_t i = 0; i < options.images.size(); ++i) {
    io::fit_image(io::read_picture(options.images[i]).upright(), kImageShape,
                  &pixels[i * kImageBytes]);
  }
  if (options.images.empty()) pixels = load_test_images(options).pixels;
  io::replace_file(options.out, encrypt_query(channel, pixels));
}

double softmax_of(const Logits& logits, std::size_t label) {
  double sum = 0;
  for (const float logit : logits) sum += std::exp(double{logit} - logits[label]);
  return 1 / sum;
}

void print_answers(const Options& options) {
  const std::vector<Logits> answers = decrypt_answers(
      options.channel(), map_file(options.answers)->bytes(), map_file(options.query)->bytes());
  std::vector<std::int32_t> labels;
  if (!options.data.empty()) {
    labels = load_test_images(options).labels;
    if (labels.size() != answers.size()) {
      throw io::DataError("{} has {} test images but the query had {}; give the query's own --data",
                          options.data, labels.size(), answers.size());
    }
  }
  double correct = 0;
  for (std::size_t i = 0; i < answers.size(); ++i) {
    const auto label = std::ranges::max_element(answers[i]) - answers[i].begin();
    fmt::print("{{\"image\":{},\"label\":{},\"probability\":{:.6g}}}\n", i, label,
               softmax_of(answers[i], label));
    if (!labels.empty() && labels[i] == label) ++correct;
  }
  if (!labels.empty()) fmt::print("{{\"test_accuracy\":{}}}\n", correct / labels.size());
}

int run(int argc, char** argv) {
  Options options;
  CLI::App app("Encrypts images for specconv-enclave, and reads its answers.", "specconv-owner");

  CLI::App* const training = app.add_subcommand("train", "Encrypt a data set's training part");
  training->add_option("--data", options.data, "A data set of up to ten classes")->required();
  training->add_option("--epochs", options.epochs, "Default: 8, or enough for 500 steps")
      ->check(CLI::Range(1U, kMaxEpochs));
  training->add_option("--out", options.out, "The training stream to write")->required();
  training->callback([&] { write_training(options); });

  CLI::App* const query = app.add_subcommand("query", "Encrypt images to be classified");
  CLI::App* const source = query->add_option_group("Images")->require_option(1);
  source->add_option("images", options.images, "PNG or JPEG files");
  source->add_option("--data", options.data, "A data set's test part");
  query->add_option("--out", options.out, "The query to write")->required();
  query->callback([&] { write_query(options); });

  CLI::App* const reading = app.add_subcommand("read", "Check and print the answers to a query");
  reading->add_option("answers", options.answers, "From `specconv-enclave predict`")->required();
  reading->add_option("--query", options.query, "Your own copy of the query")->required();
  reading->add_option("--data", options.data, "The query's data set, to print the accuracy");
  reading->callback([&] { print_answers(options); });

  for (CLI::App* const command : {training, query, reading}) {
    command->add_option("--key", options.key, "Your private key: P-256, in PEM form")->required();
    command->add_option("--enclave", options.enclave, "The enclave's public key")->required();
  }
  return run_program(app, argc, argv);
}

}  // namespace
}  // namespace specconv::enclave

// NOLINTNEXTLINE(bugprone-exception-escape): only a misspelt option's definition would
int main(int argc, char** argv) { return specconv::enclave::run(argc, argv); }
