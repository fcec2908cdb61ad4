// Models that run as graphs: opening one, and what `info` and `bench` say of it.
#pragma once

#include <memory>

#include "commands.hpp"
#include "host/model/model.hpp"

namespace specconv::cli {

std::unique_ptr<host::Model> open_graph(const std::string& path, const CommonOptions& common);

std::int64_t element_count(const sc_tensor& tensor);
std::int64_t parameter_count(const sc_graph& graph);
// Such as "?x3x224x224".
std::string shape_text(std::span<const std::int64_t> shape);
std::string shape_text(const sc_tensor& tensor);
// Empty for a step that is no convolution.
const char* method_of(const host::Profile::Step& step);

// A free batch becomes 1, and an image's free sizes are taken from the options.
sc_tensor with_sizes(sc_tensor input, const InputOptions& options);
bool has_channels_last(const sc_tensor& image);
bool has_free_sizes(const sc_tensor& input);

int describe_graph(const InfoOptions& options, const CommonOptions& common);
int time_graph(const LayerOptions& options, const CommonOptions& common);

}  // namespace specconv::cli
