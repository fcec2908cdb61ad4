// The labels of image files that are not sorted into class folders.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "io/file.hpp"
#include "io/training_record.hpp"

namespace specconv::io {

using ImagesByClass = std::map<std::string, std::vector<Path>>;

// From a table with a row for each image. Returns nothing unless it labels most of them.
ImagesByClass labels_from_list(Stream& file, const std::vector<Path>& images,
                               const std::string& label_column, bool label_follows_name,
                               DataRules rules = DataRules::kCurrent);

// From names such as cat.0.jpg or great_dane_17.jpg. Returns nothing unless all are like that.
ImagesByClass labels_from_names(const std::vector<Path>& images);

}  // namespace specconv::io
