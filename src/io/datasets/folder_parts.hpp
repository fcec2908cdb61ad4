// One part of a data set of image files: which images it has, and what labels them.
#pragma once

#include "io/datasets/data_set.hpp"
#include "io/datasets/folder_tree.hpp"
#include "io/datasets/image_labels.hpp"
#include "io/datasets/part_names.hpp"

namespace specconv::io {

using Names = std::set<std::string>;

struct Part {
  enum Labels { kNone, kFolders, kList, kFileNames };

  Path folder;
  Labels labels = kNone;
  ImagesByClass classes = {};
  Path list = {};

  Names names() const;
  std::vector<Path> images() const;
  std::size_t classes_among(const Names& known) const;
};

class PartReader {
 public:
  PartReader(FolderTree& tree, const DataRequest& request) : tree_(tree), request_(request) {}

  // Goes down through folders that hold only one other, as unpacking an archive leaves them.
  Path unwrap(Path folder, const Names& known);

  // Each subfolder is a class.
  Part read_class_folders(const Path& folder);

  // Takes the labels from class folders, a list or file names. With Role::kNone, the folder is all
  // the data.
  Part read(const Path& folder, Role role, const Names& known);

  // Fills in the files and labels of the data's training or test images, and says what is left out.
  void add_training(const Part& part, DataSet& data);
  void add_test(const Part& part, DataSet& data);

 private:
  std::vector<Path> label_lists(const Path& folder, const Path& inner, Role role);
  Part read_listed(const Path& folder, const Path& inner, Role role);
  void refuse_doubtful_classes(const Part& part, const std::vector<std::string>& names) const;
  void add(const Part& part, Images& images, DataSet& data);
  void note_what_is_left_out(const Part& part, const Images& images, DataSet& data);

  FolderTree& tree_;
  const DataRequest& request_;
};

// Such as "3 files, such as a/b.txt".
std::string some_of(const std::vector<Path>& paths, std::string_view noun);

// Lists the parts and classes of a folder into `data`, without reading an image. Returns false if
// it has no labelled images.
bool read_folder_layout(const Path& folder, const DataRequest& request, DataSet& data);

}  // namespace specconv::io
