// Models that run as graphs: opening one, and the shapes of its images.
#pragma once

#include <memory>

#include "commands.hpp"
#include "console.hpp"
#include "host/model/error.hpp"
#include "host/model/model.hpp"
#include "io/error.hpp"
#include "io/models/graph.hpp"
#include "io/models/graph_draft.hpp"

namespace specconv::cli {

// Runs `body`, whose failures may quote a file's own names, and makes those safe to print.
template <class Body>
auto quoting_safely(const Body& body) {
  try {
    return body();
  } catch (const io::DataError& error) {
    throw io::DataError("{}", printable(error.what()));
  }
}

// As quoting_safely(), and starts each message with `path`.
template <class Body>
auto within_graph(const std::string& path, const Body& body) {
  try {
    return quoting_safely([&] { return io::within(path, body); });
  } catch (const host::ModelError& error) {
    throw io::DataError("{}: {}", path, printable(error.what()));
  }
}

// Refuses a graph that could never run.
io::OnnxFile open_onnx(const std::string& path);
std::unique_ptr<host::Model> start_graph(const host::OwnedGraph& graph,
                                         const CommonOptions& common);
host::Model for_few_runs(const io::GraphDraft& graph);

std::int64_t parameter_count(const sc_graph& graph);
// Such as "?x3x224x224".
std::string shape_text(std::span<const std::int64_t> shape);
std::string shape_text(const sc_tensor& tensor);

bool takes_images(const sc_graph& graph);
// Throws unless the graph takes images.
sc_tensor image_input(const sc_graph& graph);
bool has_channels_last(const sc_tensor& image);
bool has_free_sizes(const sc_tensor& input);
// A free batch becomes 1, and an image takes the sizes that the options give: in the second
// function, only where its own are free.
sc_tensor with_sizes(sc_tensor input, const io::ImageShape& options);
sc_tensor with_free_sizes(const sc_tensor& input, const io::ImageShape& options);
io::ImageShape image_shape(const sc_tensor& image);
// Throws unless the command can make such images.
io::ImageShape checked_image_shape(const sc_tensor& image);
// 0 unless an output of this shape is one vector for each image.
std::int64_t classes_in(const io::Sizes& output, std::int64_t batch);

}  // namespace specconv::cli
