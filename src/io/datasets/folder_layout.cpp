// Whether the folders in a folder are classes, or the parts of a data set.
#include <functional>

#include "io/datasets/data_formats.hpp"
#include "io/datasets/folder_parts.hpp"
#include "io/datasets/other_tasks.hpp"
#include "io/text.hpp"

namespace specconv::io {
namespace {

PartName name_of(const Path& folder) { return part_name(folder.filename()); }

// Of several parts with one role, `test` goes before `test_set`, and that before `test_hard`.
int plainness(const Path& folder) {
  const std::string name = lower_case(folder.filename());
  const bool is_bare =
      is_one_of(name, {"train", "training", "test", "testing", "val", "valid", "validation"});
  return is_bare ? 2 : name_of(folder).is_plain() ? 1 : 0;
}

class LayoutReader {
 public:
  LayoutReader(const DataRequest& request, DataSet& data)
      : request_(request),
        data_(data),
        known_(request.known_classes.begin(), request.known_classes.end()) {}

  void read(const Path& folder) {
    if (request_.rules == DataRules::kFirst) return read_as_first_release(folder);
    if (request_.choices.no_split)
      return parts_.add_training(parts_.read_class_folders(folder), data_);
    root_ = parts_.unwrap(folder, known_);
    folders_ = tree_.image_folders(root_);
    if (folders_.size() > 1) {
      if (read_parts_within_classes() || read_named_parts()) return;
      refuse_what_may_not_be_classes();
    }
    const Part whole = parts_.read(folder, Role::kNone, known_);
    if (whole.labels != Part::kNone) parts_.add_training(whole, data_);
  }

 private:
  [[noreturn]] void refuse(const std::string& doubt, const std::string& one_way) const {
    throw DataError("{}: {}. {}. If each folder there is a class, give --data {} --no-split",
                    root_.string(), doubt, one_way, shell_word(root_));
  }

  static std::string as_parts(const Path& train, const Path& test) {
    return fmt::format("If they are parts, name them, as in --data {} --test-data {}",
                       shell_word(train), shell_word(test));
  }

  void add(const Part& train, const Part* test) {
    if (test == nullptr || request_.parts != Parts::kTest) parts_.add_training(train, data_);
    if (test != nullptr) parts_.add_test(*test, data_);
  }

  // As in cat/train, cat/test, dog/train and dog/test.
  bool read_parts_within_classes() {
    std::map<Role, Part> by_role;
    std::vector<Path> parts;
    for (const Path& folder : folders_) {
      const std::vector<Path> below = tree_.image_folders(folder);
      if (below.empty() || !tree_.list(folder).images.empty()) return false;
      for (const Path& inner : below) {
        if (plainness(inner) == 0 || plainness(folder) > 0) return false;
        parts.push_back(inner);
        Part& part =
            by_role.try_emplace(name_of(inner).role, Part{root_, Part::kFolders}).first->second;
        if (!part.classes.emplace(folder.filename(), tree_.gather(inner).images).second)
          return false;
      }
    }
    const Role test_role = by_role.contains(Role::kTest) ? Role::kTest : Role::kValidation;
    if (!by_role.contains(Role::kTrain) || !by_role.contains(test_role)) return false;
    data_.notes.emplace_back("each class has its own training and test folders");
    std::erase_if(parts, [&](const Path& part) {
      return name_of(part).role == Role::kTrain || name_of(part).role == test_role;
    });
    if (!parts.empty()) data_.notes.push_back("ignoring " + some_of(parts, "folder"));
    add(by_role[Role::kTrain], request_.parts == Parts::kTrain ? nullptr : &by_role[test_role]);
    return true;
  }

  // The folder with the plainest name, or nothing if there are none.
  Path plainest(std::vector<Path> folders, const Path& train) const {
    std::ranges::stable_sort(folders, std::greater(), plainness);
    if (folders.size() > 1 && plainness(folders[0]) == plainness(folders[1])) {
      refuse(fmt::format("either {} or {} may be meant", folders[0].filename().string(),
                         folders[1].filename().string()),
             train.empty() ? "Name one, as in --data " + shell_word(folders[0])
                           : as_parts(train, folders[0]));
    }
    return folders.empty() ? Path() : folders[0];
  }

  Path find_training_folder() {
    std::vector<Path> found = folders_;
    std::erase_if(found, [&](const Path& folder) {
      return name_of(folder).role != Role::kTrain ||
             parts_.read(folder, Role::kTrain, known_).labels == Part::kNone;
    });
    return plainest(found, {});
  }

  bool read_named_parts() {
    const Path train_folder = find_training_folder();
    if (train_folder.empty()) return read_without_training_part();
    const Part train = parts_.read(train_folder, Role::kTrain, known_);
    const Names classes = train.names();
    // A word such as "train" does not make a folder a part: bullet_train and test_tube may be
    // classes.
    std::map<Path, Part> others;
    for (const Path& folder : folders_) {
      const PartName name = name_of(folder);
      if (folder == train_folder || name.role == Role::kNone) continue;
      Part part = parts_.read(folder, name.role, classes);
      if (name.is_plain() || name.rest == name_of(train_folder).rest ||
          part.classes_among(classes) > 0) {
        others.emplace(folder, std::move(part));
      }
    }
    if (others.empty()) {
      const bool is_class = train.labels == Part::kList
                                ? classes.size() == 1
                                : train.labels == Part::kFileNames || plainness(train_folder) == 0;
      if (is_class) return false;
      refuse_lone_training_folder(train_folder, classes);
    }
    const Path test = request_.parts == Parts::kTrain ? Path() : find_test(others, train_folder);
    add(train, test.empty() ? nullptr : &others.at(test));
    for (const Path& folder : folders_) {
      if (folder == train_folder || folder == test) continue;
      const bool unlabelled = others.contains(folder) && others.at(folder).labels == Part::kNone;
      data_.notes.push_back(unlabelled ? unlabelled_note(folder) : "ignoring " + folder.string());
    }
    note_loose_files(train, test.empty() ? train : others.at(test));
    return true;
  }

  Path find_test(const std::map<Path, Part>& others, const Path& train) const {
    for (const Role role : {Role::kTest, Role::kValidation}) {
      std::vector<Path> found;
      for (const auto& [folder, part] : others) {
        if (name_of(folder).role == role && part.labels != Part::kNone) found.push_back(folder);
      }
      if (!found.empty()) return plainest(found, train);
    }
    return {};
  }

  void note_loose_files(const Part& train, const Part& test) {
    std::vector<Path> files = tree_.list(root_).other_files;
    files.insert(files.end(), tree_.list(root_).images.begin(), tree_.list(root_).images.end());
    std::erase_if(files, [&](const Path& file) { return file == train.list || file == test.list; });
    if (!files.empty()) data_.notes.push_back("ignoring " + some_of(files, "other file"));
  }

  [[noreturn]] void refuse_lone_training_folder(const Path& train, const Names& classes) {
    std::string one_way = "If it is the training part, give --data " + shell_word(train);
    for (const Path& folder : folders_) {
      if (folder != train && parts_.read(folder, Role::kTest, classes).classes_among(classes) > 1) {
        one_way = as_parts(train, folder);
      }
    }
    refuse(fmt::format("\"{}\" may be a class or the training part", train.filename().string()),
           one_way);
  }

  bool read_without_training_part() {
    for (const Role role : {Role::kTest, Role::kValidation}) {
      for (const Path& folder : folders_) {
        if (name_of(folder).role != role || plainness(folder) == 0) continue;
        const Part test = parts_.read(folder, role, known_);
        if (test.labels != Part::kFolders) continue;
        if (request_.parts == Parts::kTest) {
          parts_.add_test(test, data_);
          return true;
        }
        refuse(fmt::format("there is a \"{}\" folder but no labelled \"train\" folder",
                           folder.filename().string()),
               as_parts(folders_[folder == folders_[0] ? 1 : 0], folder));
      }
    }
    return false;
  }

  void refuse_what_may_not_be_classes() {
    const auto is_known = [&](const Path& folder) { return known_.contains(folder.filename()); };
    if (std::ranges::all_of(folders_, is_known)) return;
    if (request_.rules == DataRules::kCurrent) refuse_masks(tree_.gather(root_).images, root_);
    const auto has_role = [](const Path& folder) { return name_of(folder).role != Role::kNone; };
    const auto is_test = [](const Path& folder) { return name_of(folder).role != Role::kTrain; };
    if (std::ranges::all_of(folders_, has_role) && std::ranges::any_of(folders_, is_test)) {
      refuse(
          "its folders are named like parts, but nothing labels the training images",
          "Sort them into a folder for each class, or list each file and its label in train.csv");
    }
    for (const Path& folder : folders_) {
      if (lower_case(folder.filename()) == "images") {
        refuse("\"images\" is an unlikely name for a class",
               "If it holds the data, give --data " + shell_word(folder));
      }
    }
    refuse_classes_beside_a_test_folder();
    refuse_parts_by_shape();
  }

  // As in photos/cat, photos/dog and test.
  void refuse_classes_beside_a_test_folder() {
    std::vector<Path> others = folders_;
    std::erase_if(others, [](const Path& folder) { return is_test_name(folder.filename()); });
    if (others.size() != 1 || tree_.image_folders(parts_.unwrap(others[0], {})).size() < 2) return;
    refuse(fmt::format("\"{}\" may be a class or a part without labels",
                       folders_[others[0] == folders_[0] ? 1 : 0].filename().string()),
           "If it is a part, give --data " + shell_word(others[0]));
  }

  // If most folders have the same subfolders, they may be parts or classes, so the user must
  // choose.
  void refuse_parts_by_shape() {
    std::vector<std::pair<Path, Names>> shapes;
    for (const Path& folder : folders_) {
      Names names;
      for (const Path& below : tree_.image_folders(parts_.unwrap(folder, {}))) {
        names.insert(below.filename());
      }
      if (names.size() > 1) shapes.emplace_back(folder, std::move(names));
    }
    if (2 * shapes.size() <= folders_.size()) return;
    // The largest is the likeliest training part.
    std::map<Path, std::size_t> images;
    for (const auto& [folder, names] : shapes) images[folder] = tree_.gather(folder).images.size();
    std::ranges::stable_sort(shapes, std::greater(), [&](const auto& shape) {
      return std::pair(shape.second.size(), images[shape.first]);
    });
    const Names classes = shapes[0].second;
    std::erase_if(shapes, [&](const auto& shape) {
      return 2 * std::ranges::count_if(
                     shape.second,
                     [&](const std::string& name) { return classes.contains(name); }) <=
             std::ssize(shape.second);
    });
    if (2 * shapes.size() <= folders_.size()) return;
    refuse(fmt::format("\"{}\" and \"{}\" hold the same folders, so they may be parts or classes",
                       shapes[0].first.filename().string(), shapes[1].first.filename().string()),
           as_parts(shapes[0].first, shapes[1].first));
  }

  // For a stored run of the first release, which knew only these names of parts, and only PNG and
  // JPEG.
  void read_as_first_release(const Path& folder) {
    const auto named = [&](std::initializer_list<std::string_view> names) {
      for (const Path& below : tree_.list(folder).folders) {
        if (!is_one_of(lower_case(below.filename()), names)) continue;
        return tree_.list(below).folders.empty() ? Path() : below;
      }
      return Path();
    };
    const auto read_part = [&](const Path& place) {
      Part part = parts_.read_class_folders(place);
      for (auto& [name, images] : part.classes) {
        std::erase_if(images, std::not_fn(has_png_or_jpeg_suffix));
      }
      std::erase_if(part.classes, [](const auto& one) { return one.second.empty(); });
      return part;
    };
    const Path train = named({"train", "training"});
    Path test = named({"test", "testing"});
    if (test.empty()) test = named({"val", "valid", "validation"});
    parts_.add_training(read_part(train.empty() ? folder : train), data_);
    if (!test.empty()) parts_.add_test(read_part(test), data_);
  }

  const DataRequest& request_;
  DataSet& data_;
  Names known_;
  FolderTree tree_;
  PartReader parts_{tree_, request_};
  Path root_;
  std::vector<Path> folders_;  // those in the root that hold images
};

}  // namespace

bool read_folder_layout(const Path& folder, const DataRequest& request, DataSet& data) {
  LayoutReader(request, data).read(folder);
  return data.train.count() + data.test.count() > 0;
}

}  // namespace specconv::io
