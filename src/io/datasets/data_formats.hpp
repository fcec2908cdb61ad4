// The readers behind load_data_set(). Each find_ function returns nothing if the path does not
// hold its format, and throws if it holds a faulty one.
#pragma once

#include <optional>

#include "io/datasets/data_set.hpp"
#include "io/error.hpp"

namespace specconv::io {

std::optional<DataSet> find_idx(const Path& folder_or_file, const DataRequest& request);
std::optional<DataSet> find_cifar(const Path& folder, const DataRequest& request);
std::optional<DataSet> find_image_files(const Path& folder, const DataRequest& request);
std::optional<DataSet> find_csv(const Path& folder_or_file, const DataRequest& request);

// These go by the file's name.
bool is_idx_of_images(const Path& file);
bool is_csv(const Path& path);
bool is_emnist(const Path& file);

// Each adds to `images`. Until there are labels, each image has the label 0.
void read_idx_images(Stream& file, Images& images);
void read_idx_labels(Stream& file, Images& images);
void read_cifar(Stream& file, int classes, Images& images);
// Returns the classes' names, if the labels are words.
std::vector<std::string> read_csv(Stream& file, const DataRequest& request, Images& images);

// If `file` is EMNIST's, turns the images upright and names the classes.
void adjust_for_emnist(const Path& file, const DataRequest& request, DataSet& data);
void transpose(Images& images);

// One name a line.
std::vector<std::string> read_class_names(const Path& path);

// Gives the classes their names from a classes.txt in `folder`, or else their numbers.
void name_classes(DataSet& data, const Path& folder, const DataRequest& request);

// Opens `path` for read(stream), and names it in any error.
template <class Read>
void read_stream(const Path& path, const Read& read) {
  within(path.string(), [&] {
    Stream file(path);
    read(file);
  });
}

// As read_stream(), for a file that nobody edits by hand, so any fault calls for a new copy.
template <class Read>
void read_binary_stream(const Path& path, const Read& read) {
  read_stream(path,
              [&](Stream& file) { advising("download or unpack it again", [&] { read(file); }); });
}

std::string unlabelled_note(const Path& part);

// Images that cannot be read are named together, so that one round of cleaning is enough.
std::vector<std::string> first_faults(const std::vector<std::string>& faults);
[[noreturn]] void refuse_unreadable(const std::vector<std::string>& faults,
                                    std::string_view advice);

// Throws if so many images of this shape would pass a limit.
void check_data_size(std::int64_t count, ImageShape shape);

// The request's sizes, with those that it leaves open taken from the data.
ImageShape choose_shape(const DataRequest& request, ImageShape natural);

}  // namespace specconv::io
