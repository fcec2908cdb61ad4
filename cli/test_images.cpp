#include "test_images.hpp"

#include "console.hpp"
#include "io/datasets/split.hpp"
#include "io/error.hpp"
#include "io/text.hpp"

namespace specconv::cli {
namespace {

io::DataSet load(const DataOptions& options, const io::Model& model,
                 io::Parts parts = io::Parts::kTest,
                 io::DataRules rules = io::DataRules::kCurrent) {
  io::DataRequest request = data_request(options, model);
  request.parts = parts;
  request.rules = rules;
  io::DataSet data = io::load_data_set(request);
  io::match_classes(data, model.class_names);
  return data;
}

template <class... Arguments>
std::optional<io::DataSet> try_to_load(const Arguments&... arguments) {
  try {
    return load(arguments...);
  } catch (const io::DataError&) {
    return std::nullopt;
  }
}

// A run of an earlier release knows its own data by a checksum, and splits it by its seed.
std::optional<io::DataSet> load_as_earlier_release(const DataOptions& options,
                                                   const io::Model& model) {
  if (!model.run || model.run->data_rules == io::DataRules::kCurrent) return std::nullopt;
  std::optional<io::DataSet> data = try_to_load(with_kept(options, model.record.choices), model,
                                                io::Parts::kBoth, model.run->data_rules);
  if (!data || io::fingerprint(*data) != model.run->data_fingerprint) return std::nullopt;
  if (!data->is_divided()) io::hold_out_by_seed(*data, model.run->seed);
  data->notes.emplace_back("this is the data that the model trained on; scoring its test part");
  return data;
}

bool is_by_position(const std::string& column) {
  return io::is_one_of(column, {"first", "last"}) ||
         (!column.empty() && column.find_first_not_of("0123456789") == std::string::npos);
}

// The options that a model keeps suit its own data, and this may be other data.
io::DataSet load_with_kept_options(const DataOptions& given, const io::Model& model) {
  const DataOptions whole = with_kept(given, model.record.choices);
  DataOptions kept = whole;
  kept.choices.test_path = given.choices.test_path;
  std::optional<io::DataSet> data =
      kept.choices == given.choices ? load(given, model) : try_to_load(kept, model);
  if (!data) return load(given, model);
  if (io::count_trained(data->train, model.record) > 0) {
    const bool has_test_elsewhere =
        whole.choices != kept.choices && std::filesystem::exists(whole.choices.test_path);
    if (!has_test_elsewhere) return std::move(*data);
    note("this is the data that the model trained on; scoring its test part, " +
         whole.choices.test_path);
    return load(whole, model);
  }
  if (given.choices.label_column.empty() && is_by_position(kept.choices.label_column)) {
    const std::optional<io::DataSet> plain = try_to_load(given, model);
    if (plain && io::fingerprint(*plain) != io::fingerprint(*data)) {
      throw io::DataError(
          "{}: the model trained with --label-column {}, but these labels seem to be in another; "
          "give --label-column",
          given.path, kept.choices.label_column);
    }
  }
  return std::move(*data);
}

}  // namespace

TestImages load_test_images(const DataOptions& options, const io::Model& model) {
  if (std::optional<io::DataSet> data = load_as_earlier_release(options, model)) {
    note_remarks(*data);
    return {std::move(*data), true};
  }
  io::DataSet data = load_with_kept_options(options, model);
  note_remarks(data);
  const bool has_test_part = data.is_divided();
  if (!has_test_part) std::swap(data.train, data.test);
  refuse_emnist_for_first_release(data.test.source, model);
  const std::int64_t trained = io::count_trained(data.test, model.record);
  if (trained == data.test.count()) {
    note("the model trained on all of these images, so this is no test");
    return {std::move(data), false};
  }
  if (trained > 0) note(fmt::format("leaving out {} images that the model trained on", trained));
  io::remove_trained(data.test, model.record);
  if (has_test_part || model.record.is_complete) return {std::move(data), true};
  note(
      "the model does not record its training images; if these are none of them, give them as "
      "--test-data too, for a test accuracy");
  return {std::move(data), false};
}

}  // namespace specconv::cli
