// Data for regression, tagging and segmentation can pass for classes. These refuse it by name.
#pragma once

#include <string>
#include <vector>

#include "io/file.hpp"

namespace specconv::io {

// For the different labels that a table gives to so many images. Marks of missing values are
// refused too.
void refuse_labels_that_are_no_classes(const std::vector<std::string>& labels, std::size_t images);

// For images below `folder`.
void refuse_masks(const std::vector<Path>& images, const Path& folder);

}  // namespace specconv::io
