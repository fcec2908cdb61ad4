// `specconv-enclave`: runs the enclave, on a machine that the data's owner need not trust.
#include <specconv/host.h>

#include <chrono>
#include <optional>

#include "formats/header.hpp"
#include "host/enclave.hpp"
#include "io/models/network.hpp"
#include "owner/pem.hpp"
#include "programs/files.hpp"
#include "programs/interruptions.hpp"
#include "programs/program.hpp"

namespace specconv::enclave {
namespace {

struct Options {
  std::string identity, public_key, quote, model, stream, out;
  std::string seal_to = "signer";
  int threads = 0;
  bool resume = false;
  double save_every_seconds = 60;
};

Enclave load_enclave() {
  if (Enclave::is_simulated()) {
    std::fputs("specconv-enclave: this build simulates SGX, which protects nothing\n", stderr);
  }
  return Enclave(std::filesystem::read_symlink("/proc/self/exe")
                     .replace_filename("specconv-enclave.signed.so"));
}

int thread_count(const Options& options) {
  if (options.threads > 0) return options.threads;
  sc_machine machine = SC_MACHINE_INIT;
  sc_error error;
  io::check(sc_host_machine(&machine, &error), error);
  // LeNet-5's batch of 128 images fills eight vectors of 16, so more threads would only wait.
  return lesser(machine.threads, 8);
}

void init(const Options& options) {
  const NewFile identity(options.identity), public_key(options.public_key);
  std::optional<NewFile> quote;
  if (!options.quote.empty()) quote.emplace(options.quote);
  const Enclave enclave = load_enclave();
  const NewIdentity made = enclave.create_identity(
      options.seal_to == "signer" ? SealedTo::kSigner : SealedTo::kMeasurement,
      quote ? quoting_target() : QuotingTarget{});
  // A key cannot be quoted later, so none is kept if that fails.
  const std::string proof = quote ? quote_file(made.report) : "";
  identity.write(made.sealed);
  public_key.write(pem_of(made.public_key));
  if (quote) quote->write(proof);
  if (Enclave::is_simulated()) {
    std::fputs("its key gets no fingerprint; give specconv-owner --protect-nothing\n", stderr);
  } else {
    fmt::print("{}\n", fingerprint_of(made.public_key));
  }
}

Trained saved_progress(const std::string& path, bool resume) {
  if (!std::filesystem::exists(path)) return {};
  if (!resume) throw io::DataError("{} exists; go on from it with --resume, or remove it", path);
  return {std::string(map_file(path)->bytes()), 0, 0, 0};
}

void train(const Options& options) {
  const NewFile out(options.out);
  const auto identity = map_file(options.identity);
  const auto stream = map_file(options.stream);
  const StreamHeader header = read_header(stream->bytes(), Kind::kTraining);
  const std::string progress_path = options.out + ".progress";
  const io::OutputFile progress(progress_path);
  Trained trained = saved_progress(progress_path, options.resume);
  Interruptions interruptions;
  const Enclave enclave = load_enclave();
  const int threads = thread_count(options);
  const auto start = std::chrono::steady_clock::now();
  double share_done = 0;
  while (true) {
    const auto& stop = interruptions.stop_after(options.save_every_seconds);
    trained = enclave.train(identity->bytes(), stream->bytes(), trained.sealed, stop, threads);
    share_done += static_cast<double>(trained.steps_taken) /
                  static_cast<double>(greater<std::int64_t>(trained.steps, 1));
    if (trained.step == trained.steps) break;
    progress.write(trained.sealed);
    fmt::print(stderr, "step {} of {} is sealed in {}\n", trained.step, trained.steps,
               progress_path);
    if (const int number = interruptions.received()) {
      std::fputs("stopped; continue with --resume\n", stderr);
      throw CLI::RuntimeError(128 + number);
    }
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  out.write(trained.sealed);
  std::filesystem::remove(progress_path);
  fmt::print(
      R"({{"images":{},"epochs":{},"isa":"{}","threads":{},"train_images_per_second":{:.0f}}})"
      "\n",
      header.images, header.epochs, sc_isa_name(enclave.isa()), threads,
      share_done * header.images * header.epochs / taken.count());
}

void export_weights(const Options& options) {
  const NewFile out(options.out);
  out.write(load_enclave().export_weights(map_file(options.model)->bytes()));
}

void predict(const Options& options) {
  const NewFile out(options.out);
  const auto model = map_file(options.model);
  const auto query = map_file(options.stream);
  out.write(load_enclave().predict(model->bytes(), query->bytes(), thread_count(options)));
}

int run(int argc, char** argv) {
  Options options;
  CLI::App app("Trains and runs networks inside an SGX enclave, on data from specconv-owner.",
               "specconv-enclave");

  CLI::App* const initial =
      app.add_subcommand("init", "Make the enclave's key pair, and print its fingerprint");
  initial->add_option("--identity", options.identity, "The sealed private key to write")
      ->required();
  initial->add_option("--public-key", options.public_key, "The PEM file to write, for the owner")
      ->required();
  initial->add_option("--quote", options.quote,
                      "The proof to write that this enclave made the key, for specconv-verify");
  initial
      ->add_option("--seal-to", options.seal_to,
                   "What an enclave must share with this one to open the key and its models")
      ->capture_default_str()
      ->check(CLI::IsMember({"signer", "measurement"}));
  initial->callback([&] { init(options); });

  CLI::App* const training = app.add_subcommand("train", "Train and seal the owner's model");
  training->add_option("stream", options.stream, "From `specconv-owner train` or `send`")
      ->required();
  training->add_option("--identity", options.identity, "From `init`")->required();
  training->add_option("--out", options.out, "The sealed model to write")->required();
  training->add_flag("--resume", options.resume, "Go on from OUT.progress, if there is one");
  training
      ->add_option("--save-every", options.save_every_seconds,
                   "Seal the progress in OUT.progress after so many seconds")
      ->capture_default_str()
      ->check(CLI::Range(0.0, 1e9));
  training->callback([&] { train(options); });

  CLI::App* const prediction = app.add_subcommand("predict", "Answer a query");
  prediction->add_option("model", options.model, "From `train`")->required();
  prediction->add_option("query", options.stream, "From `specconv-owner query`")->required();
  prediction->add_option("--out", options.out, "The encrypted answers to write")->required();
  prediction->callback([&] { predict(options); });

  CLI::App* const exporting = app.add_subcommand("export", "Encrypt a model for its owner");
  exporting->add_option("model", options.model, "From `train`")->required();
  exporting->add_option("--out", options.out, "The encrypted weights to write")->required();
  exporting->callback([&] { export_weights(options); });

  for (CLI::App* const command : {training, prediction}) {
    command->add_option("--threads", options.threads, "Default: one for each CPU, up to 8")
        ->check(CLI::Range(1, kMaxThreads));
  }
  return run_program(app, argc, argv);
}

}  // namespace
}  // namespace specconv::enclave

// NOLINTNEXTLINE(bugprone-exception-escape): only a misspelt option's definition would
int main(int argc, char** argv) { return specconv::enclave::run(argc, argv); }
