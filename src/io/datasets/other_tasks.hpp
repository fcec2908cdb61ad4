// Data for regression, tagging and segmentation can pass for classes. These refuse it by name.
#pragma once

#include <string>
#include <vector>

#include "io/file.hpp"

namespace specconv::io {

// Refuses measurements, tags and marks of missing values. `labels` are the distinct ones that a
// table gives to so many images.
void refuse_labels_that_are_no_classes(const std::vector<std::string>& labels, std::size_t images);

// Refuses images below `folder` that are masks for others there.
void refuse_masks(const std::vector<Path>& images, const Path& folder);

}  // namespace specconv::io
