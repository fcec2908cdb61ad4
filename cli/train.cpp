// `specconv train`: the loop over epochs, and when to save.
#include <csignal>
#include <utility>

#include "console.hpp"
#include "data.hpp"
#include "host/threads.hpp"
#include "io/json.hpp"
#include "outputs.hpp"
#include "report.hpp"
#include "run_setup.hpp"
#include "scoring.hpp"
#include "trainer.hpp"

namespace specconv::cli {
namespace {

volatile std::sig_atomic_t stop_signal = 0;

// A signal only sets a flag, and the loop saves after its current step.
void catch_stop_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    if (number == SIGHUP && action.sa_handler == SIG_IGN) continue;  // under nohup
    action.sa_handler = [](int received) { stop_signal = received; };
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

std::string test_result(const io::EpochScores& epoch) {
  if (!epoch.has_test()) return "not tested";
  const std::string text = fmt::format("test accuracy {:.2f}%", 100 * epoch.test_accuracy);
  return std::isnan(epoch.balanced_accuracy)
             ? text
             : fmt::format("{}, balanced {:.2f}%", text, 100 * epoch.balanced_accuracy);
}

struct Outputs {
  io::OutputFile checkpoint;
  std::unique_ptr<io::OutputFile> report;  // null if none was asked for
};

class Training {
 public:
  Training(RunSetup setup, const TrainOptions& options, const CommonOptions& common,
           const Outputs& outputs)
      : options_(options),
        outputs_(outputs),
        json_(common.json),
        model_(std::move(setup.model)),
        data_(std::move(setup.data)),
        run_(*model_.run),
        trainer_(model_, data_.train, !options.report.empty()),
        tester_(model_.description, inference_plan(model_, data_.test.count(), run_.engine)),
        progress_(run_.step, trainer_.steps()),
        saved_step_(run_.step) {}

  int run() {
    catch_stop_signals();
    announce();
    try {
      while (run_.step < trainer_.steps() && stop_signal == 0) step();
      if (run_.step > saved_step_) save();
    } catch (const io::DataError& error) {
      throw io::DataError("{}. {}", error.what(), what_is_left());
    }
    progress_.clear();
    if (run_.is_finished()) return finish();
    note(fmt::format("stopped at step {} of {}; continue with --resume", run_.step,
                     trainer_.steps()));
    return 128 + stop_signal;
  }

 private:
  void announce() const {
    note_layout(data_);
    note(fmt::format("{}: {} parameters, {} epochs of {} steps, {} threads{}",
                     model_.description.name, tester_.info().parameter_count, run_.recipe.epochs,
                     trainer_.steps_per_epoch(), run_.threads,
                     run_.step > 0 ? fmt::format(", from step {}", run_.step) : ""));
    if (trainer_.balances()) note("the classes are uneven, so each is drawn equally often");
    if (run_.step < run_.recipe.head_steps) {
      note(fmt::format("the first {} steps train only the last layer", run_.recipe.head_steps));
    }
  }

  void step() {
    trainer_.step();
    if (run_.step % trainer_.steps_per_epoch() == 0) return end_epoch();
    if (seconds_now() - saved_at_ >= options_.save_every_seconds) save();
    if (progress_.is_due()) {
      progress_.draw(run_.step, fmt::format("epoch {}/{}  loss {:.3f}  {:.0f} img/s",
                                            run_.history.size() + 1, run_.recipe.epochs,
                                            trainer_.recent_loss(), trainer_.images_per_second()));
    }
  }

  void end_epoch() {
    const auto images = static_cast<double>(data_.train.count());
    io::EpochScores epoch{std::exchange(run_.epoch_loss, 0) / images,
                          static_cast<double>(std::exchange(run_.epoch_correct, 0)) / images};
    if (data_.is_divided()) {
      scores_ = score(tester_, model_.weights, data_.test, false);
      epoch.test_loss = scores_.loss;
      epoch.test_accuracy = scores_.accuracy();
      epoch.balanced_accuracy =
          balanced_accuracy(confusion_matrix(scores_, data_.test, data_.class_names.size()));
    }
    run_.history.push_back(epoch);
    save();
    progress_.clear();
    note(fmt::format(
        "epoch {}/{}  loss {:.4f}  train {:.2f}%{}  {:.0f} img/s  {} left", run_.history.size(),
        run_.recipe.epochs, epoch.train_loss, 100 * epoch.train_accuracy,
        epoch.has_test() ? fmt::format("  test {:.2f}%", 100 * epoch.test_accuracy) : "",
        trainer_.images_per_second(), progress_.time_left(run_.step)));
    if (json_) print_json(summary());
  }

  void save() {
    outputs_.checkpoint.write(io::checkpoint_bytes(model_));
    saved_step_ = run_.step;
    saved_at_ = seconds_now();
  }

  std::string what_is_left() const {
    if (saved_step_ == 0) return fmt::format("{} was not changed", options_.out);
    return fmt::format("{} holds the last good checkpoint, from step {}", options_.out,
                       saved_step_);
  }

  io::Json summary() const {
    io::Json line = io::scores_json(run_.history.back());
    line["epoch"] = run_.history.size();
    line["train_images_per_second"] = trainer_.images_per_second();
    return line;
  }

  int finish() {
    if (outputs_.report) {
      // A run that was already finished has no training to time.
      const bool trained = trainer_.images_per_second() > 0;
      if (!trained) scores_ = score(tester_, model_.weights, data_.test, true);
      const Timings timings = trained ? timings_of(trainer_.network(), trainer_.layer_times())
                                      : timings_of(tester_, scores_.layer_times);
      outputs_.report->write(report_page({model_, data_, scores_, timings, trained}));
    }
    if (json_) {
      io::Json line = summary();
      line["checkpoint"] = options_.out;
      print_json(line);
    } else {
      fmt::print("{}, saved in {}\n", test_result(run_.history.back()), printable(options_.out));
    }
    return 0;
  }

  const TrainOptions& options_;
  const Outputs& outputs_;
  bool json_;
  io::Model model_;
  io::DataSet data_;
  io::Run& run_;
  Trainer trainer_;
  io::Network tester_;
  ProgressBar progress_;
  Scores scores_;
  std::int64_t saved_step_;
  double saved_at_ = seconds_now();
};

}  // namespace

int train(const TrainOptions& options, const CommonOptions& common) {
  if (options.out.empty()) throw UsageError("--out needs a file's name");
  Outputs outputs{io::OutputFile(options.out), nullptr};
  const bool resumes = options.resume && std::filesystem::exists(options.out) &&
                       !std::filesystem::is_empty(options.out);
  const std::vector<std::string> inputs = {options.data.path, options.data.choices.test_path,
                                           description_file(options.model), options.init};
  if (!resumes) {
    check_output({options.out, ".safetensors", nullptr, "continue its run with --resume, "}, inputs,
                 common.force);
  }
  outputs.report = open_report(options.report, options.out, inputs, common.force);
  if (options.resume && !resumes) note(options.out + " holds no run yet; starting a new one");
  Training training((resumes ? resume_run : start_run)(options, common), options, common, outputs);
  int status = 0;
  host::with_standby_threads([&] { status = training.run(); });
  return status;
}

}  // namespace specconv::cli
