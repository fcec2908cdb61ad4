#include "graph_trial.hpp"

#include <fmt/format.h>

#include <cmath>
#include <random>

#include "host/model/survey.hpp"
#include "io/text.hpp"

namespace specconv::cli {
namespace {

bool is_whole(sc_element_type type) { return !ops::is_real(type) && !is_half(type); }

// Such as `--input x=1x3xNxN`.
std::string shape_advice(const sc_tensor& input, bool needs_name) {
  std::string sizes = input.rank < 0 ? "NxN..." : shape_text(input);
  std::ranges::replace(sizes, '?', 'N');
  return fmt::format("--input {}{}", needs_name ? io::shell_word(input.name) + "=" : "", sizes);
}

}  // namespace

Trial::Trial(host::Model& model, const ArrayOptions& options, const io::ImageShape& image)
    : model_(model),
      inputs_(model.graph().inputs, model.graph().inputs + model.graph().input_count) {
  for (const auto& [name, shape] : options.shapes) {
    if (shape.size() > SC_MAX_TENSOR_RANK ||
        std::ranges::any_of(shape, [](auto n) { return n < 0; }))
      throw UsageError("--input takes up to 8 sizes, and none below 0");
    sc_tensor& input = input_named(name, "--input");
    input = storage_.make_tensor(input.name, input.type, shape);
  }
  for (const auto& [name, values] : options.values) {
    sc_tensor& input = input_named(name, "--value");
    if (input.rank > 1 || !has_free_sizes(input)) continue;
    input = storage_.make_tensor(input.name, input.type, io::Sizes{std::ssize(values)});
  }
  fill_free_sizes(image);
  for (const auto& [name, values] : options.values) {
    sc_tensor& input = input_named(name, "--value");
    if (!has_free_sizes(input)) set_values(input, values);
  }
  const std::vector<bool> shaping = host::find_shaping_inputs(model.graph(), SC_GRAPH_OPTIONS_INIT);
  for (std::size_t i = 0; const sc_tensor& input : inputs_) {
    if (shaping[i++] && input.data == nullptr) {
      lack_ += fmt::format(" --value {}=N", io::shell_word(input.name));
    } else if (has_free_sizes(input)) {
      lack_ += " " + shape_advice(input, inputs_.size() > 1);
    }
  }
  std::string cause;
  try {
    if (lack_.empty()) plan_ = model.plan_for(inputs_.data());
  } catch (const host::ModelError& error) {
    if (is_given(image))
      throw io::DataError("{}; change --size or --channels, or give --input", error.what());
    if (guesses_.empty()) throw;
    lack_ = guesses_;
    cause = fmt::format(". A first size of 1 fails: {}", error.what());
  }
  if (!lack_.empty()) lack_ = printable("give" + lack_ + ", with a number for each N" + cause);
}

sc_tensor& Trial::input_named(const std::string& name, const char* option) {
  std::vector<const char*> names;
  for (sc_tensor& input : inputs_) {
    if (name == input.name || (name.empty() && inputs_.size() == 1)) return input;
    names.push_back(input.name);
  }
  throw UsageError(printable(fmt::format("begin {} with one of the model's inputs and =; it has {}",
                                         option, fmt::join(names, ", "))));
}

// A free batch is 1, and sizes that the file gives one name are equal.
void Trial::fill_free_sizes(const io::ImageShape& image) {
  std::map<std::string, std::vector<std::int64_t*>> named;
  for (sc_tensor& input : inputs_) {
    const io::Names& names = model_.notes().declarations.at(input.name).size_names;
    for (std::int64_t axis = 0; axis < std::min<std::int64_t>(input.rank, std::ssize(names));
         ++axis) {
      if (!io::is_one_of(names[axis], {"", "?"})) named[names[axis]].push_back(&input.shape[axis]);
    }
  }
  const auto share = [&] {
    for (const auto& [name, sizes] : named) {
      const std::int64_t known =
          *std::ranges::max(sizes, {}, [](const auto* size) { return *size; });
      for (std::int64_t* const size : sizes) *size = *size < 0 ? known : *size;
    }
  };
  share();
  for (sc_tensor& input : inputs_) {
    if (input.rank > 0 && input.shape[0] < 0)
      guesses_ += " " + shape_advice(input, inputs_.size() > 1);
    input = with_sizes(input, image);
  }
  share();
}

void Trial::set_values(sc_tensor& input, const std::vector<double>& values) {
  const std::int64_t count = io::element_count(input);
  if (values.size() != 1 && std::ssize(values) != count) {
    throw UsageError(fmt::format("input \"{}\" is {}; give --value one number, or {}",
                                 printable(input.name), shape_text(input), count));
  }
  sc_tensor given = storage_.make_tensor(input.name, SC_ELEMENT_FLOAT64,
                                         io::Sizes{std::ssize(values)}, values.data());
  const sc_tensor stored = io::converted(given, input.type, storage_);
  if (is_whole(input.type) &&
      io::bytes_of(io::converted(stored, given.type, storage_)) != io::bytes_of(given)) {
    throw UsageError(fmt::format("input \"{}\" is {}; give --value numbers that fit that",
                                 printable(input.name), ops::type_name(input.type)));
  }
  if (count < 0 || count > ops::kMostElements) return;  // which the plan refuses
  const std::string_view bytes = io::bytes_of(stored);
  auto& all = storage_.keep(std::vector<char>(count * sc_element_bytes(input.type)));
  for (std::size_t at = 0; at < all.size(); at += bytes.size()) std::ranges::copy(bytes, &all[at]);
  input.data = all.data();
}

void Trial::run_first() {
  for (std::int64_t i = 0; i < model_.graph().output_count; ++i) {
    const sc_tensor output = plan_->output(i);
    const std::size_t bytes = io::element_count(output) * sc_element_bytes(output.type);
    outputs_.push_back(storage_.keep(std::vector<std::byte>(bytes)).data());
  }
  const std::vector<sc_tensor> given = inputs_;
  // Integers may be indices or lengths, so each try takes them from a shorter range.
  for (const float bound : {256.0F, 16.0F, 2.0F, 1.0F}) {
    std::minstd_rand
        generator;  // NOLINT(cert-msc32-c,cert-msc51-cpp): each run times the same data
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (given[i].data != nullptr) continue;
      const sc_element_type type = given[i].type;
      const float top = type == SC_ELEMENT_BOOL   ? 2
                        : type == SC_ELEMENT_INT8 ? std::min(bound, 128.0F)
                                                  : bound;
      std::vector<float> values(io::element_count(given[i]));
      for (float& value : values) {
        value = std::uniform_real_distribution<float>()(generator);
        if (is_whole(type)) value = std::floor(value * top);
      }
      inputs_[i] = io::converted(storage_.make_tensor(given[i].name, SC_ELEMENT_FLOAT32,
                                                      io::shape_of(given[i]), values.data()),
                                 type, storage_);
    }
    try {
      seconds_of_a_run();
      return;
    } catch (const host::ModelError& error) {
      if (error.status != SC_INVALID_ARGUMENT) throw;
      if (bound == 1) throw io::DataError("{}; give --value for its inputs", error.what());
    }
  }
}

double Trial::seconds_of_a_run() {
  const double start = seconds_now();
  model_.run(*plan_, inputs_.data(), outputs_.data());
  return seconds_now() - start;
}

}  // namespace specconv::cli
