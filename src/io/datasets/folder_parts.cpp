#include "io/datasets/folder_parts.hpp"

#include "io/datasets/data_formats.hpp"
#include "io/datasets/other_tasks.hpp"
#include "io/limits.hpp"
#include "io/text.hpp"

namespace specconv::io {
namespace {

// Large sets come cut into folders such as images_001 or part_2.
bool is_piece(const std::string& name) {
  const std::vector<std::string> words = words_of(name);
  return !words.empty() && std::isdigit(static_cast<unsigned char>(name.back())) != 0 &&
         is_one_of(words.back(), {"batch", "chunk", "images", "imgs", "part", "shard"});
}

// Whether a file may hold a part's labels. Words are looked for anywhere in its name, since
// "trainlabels.csv" has no breaks between them. A competition's sample submission lists the test
// images too, with made-up labels.
bool may_label(const Path& file, Role role, bool is_inside) {
  const std::string name = lower_case(file.filename());
  const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
  if (!is_one_of(lower_case(file.extension()), {".csv", ".tsv", ".txt"}) || has("submission")) {
    return false;
  }
  if (const Role named = part_name(file.stem()).role; named != Role::kNone) {
    return named == role || role == Role::kNone;
  }
  return (has("label") || has("annot") || has("metadata")) && (is_inside || role == Role::kTrain);
}

}  // namespace

std::string some_of(const std::vector<Path>& paths, std::string_view noun) {
  if (paths.size() == 1) return fmt::format("1 {}, {}", noun, paths[0].string());
  return fmt::format("{} {}s, such as {}", paths.size(), noun, paths[0].string());
}

Names Part::names() const {
  Names all;
  for (const auto& [name, images] : classes) all.insert(name);
  return all;
}

std::vector<Path> Part::images() const {
  std::vector<Path> all;
  for (const auto& [name, files] : classes) all.insert(all.end(), files.begin(), files.end());
  return all;
}

std::size_t Part::classes_among(const Names& known) const {
  return std::ranges::count_if(classes, [&](const auto& one) { return known.contains(one.first); });
}

Path PartReader::unwrap(Path folder, const Names& known) {
  for (;;) {
    const std::vector<Path> below = tree_.image_folders(folder);
    if (below.size() != 1 || known.contains(below[0].filename())) return folder;
    if (!tree_.list(folder).images.empty() && tree_.image_folders(below[0]).size() < 2)
      return folder;
    folder = below[0];
  }
}

Part PartReader::read_class_folders(const Path& folder) {
  Part part{folder, Part::kFolders};
  for (const Path& below : tree_.image_folders(folder)) {
    part.classes[below.filename()] = tree_.gather(below).images;
  }
  return part;
}

// Lists of labels in the part's folder, and any beside it that are named after it, as train.csv is.
std::vector<Path> PartReader::label_lists(const Path& folder, const Path& inner, Role role) {
  std::vector<Path> lists;
  const auto look_in = [&](const Path& place, Role wanted, bool is_inside) {
    std::ranges::copy_if(tree_.list(place).other_files, std::back_inserter(lists),
                         [&](const Path& file) { return may_label(file, wanted, is_inside); });
  };
  Path place = folder;
  look_in(place, role, true);
  for (const Path& step : inner.lexically_relative(folder)) {
    if (step != ".") look_in(place /= step, role, true);
  }
  const Path named = folder.has_filename() ? folder : folder.parent_path();  // as in "train/"
  if (role == Role::kNone) role = part_name(named.filename()).role;
  if (role != Role::kNone)
    look_in(named.has_parent_path() ? named.parent_path() : ".", role, false);
  return lists;
}

Part PartReader::read_listed(const Path& folder, const Path& inner, Role role) {
  const std::vector<Path> images = tree_.gather(inner).images;
  Part part{inner};
  if (images.empty()) return part;
  for (const Path& list : label_lists(folder, inner, role)) {
    ImagesByClass classes;
    read_stream(list, [&](Stream& file) {
      // Tiny ImageNet's has no header, and a box after the label.
      const bool label_follows_name = list.filename() == "val_annotations.txt";
      classes = labels_from_list(file, images, request_.choices.label_column, label_follows_name,
                                 request_.rules);
    });
    if (classes.empty() || classes == part.classes) continue;
    if (part.labels == Part::kList) {
      throw DataError("both {} and {} label the images in {}; move one of them away",
                      part.list.string(), list.string(), inner.string());
    }
    part = {inner, Part::kList, std::move(classes), list};
  }
  return part;
}

Part PartReader::read(const Path& folder, Role role, const Names& known) {
  const Path inner = unwrap(folder, known);
  Part sorted = read_class_folders(inner);
  const bool is_sorted = sorted.classes.size() > 1 || sorted.classes_among(known) > 0;
  if (!is_sorted || !request_.choices.label_column.empty() ||
      std::ranges::all_of(sorted.names(), is_piece)) {
    if (Part listed = read_listed(folder, inner, role); listed.labels == Part::kList) return listed;
  }
  if (is_sorted) return sorted;
  const std::vector<Path> images = tree_.gather(inner).images;
  const Part named = {inner, Part::kFileNames, labels_from_names(images)};
  const bool are_classes = named.classes_among(known) > 0 ||
                           (named.classes.size() > 1 && 2 * named.classes.size() <= images.size());
  return are_classes ? named : Part{inner};
}

void PartReader::add_training(const Part& part, DataSet& data) {
  for (const auto& [name, files] : part.classes) data.class_names.push_back(name);
  if (request_.known_classes.empty()) refuse_doubtful_classes(part, data.class_names);
  add(part, data.train, data);
}

void PartReader::refuse_doubtful_classes(const Part& part,
                                         const std::vector<std::string>& names) const {
  if (part.labels == Part::kList) {
    within(part.list.string(),
           [&] { refuse_labels_that_are_no_classes(names, part.images().size()); });
  }
  const auto doubtful = std::ranges::find_if(names, is_test_name);
  if (part.labels == Part::kFolders && !request_.choices.no_split && doubtful != names.end()) {
    throw DataError("{} may be a class or a part without labels; move it out, or give --no-split",
                    (part.folder / *doubtful).string());
  }
}

void PartReader::add_test(const Part& part, DataSet& data) {
  for (const auto& [name, files] : part.classes) {
    if (data.train.count() == 0) {
      data.class_names.push_back(name);
    } else if (!std::ranges::binary_search(data.class_names, name)) {
      throw DataError(
          "{}: the training images have no such class as \"{}\". Rename or remove it, or leave "
          "this part out with --data {}",
          (part.labels == Part::kList ? part.list : part.folder).string(), name,
          shell_word(data.train.source));
    }
  }
  add(part, data.test, data);
}

void PartReader::add(const Part& part, Images& images, DataSet& data) {
  images.source = part.folder;
  if (request_.rules == DataRules::kCurrent && !request_.choices.no_split) {
    refuse_masks(part.images(), part.folder);
  }
  if (std::ssize(part.classes) > kMaxClasses) {
    throw DataError("{}: {} classes pass the limit of {}; merge or remove some", images.source,
                    part.classes.size(), kMaxClasses);
  }
  for (const auto& [name, files] : part.classes) {
    const auto label = std::ranges::lower_bound(data.class_names, name) - data.class_names.begin();
    images.files.insert(images.files.end(), files.begin(), files.end());
    images.labels.resize(images.files.size(), static_cast<std::int32_t>(label));
  }
  images.labelled_by = part.labels == Part::kList        ? part.list.string()
                       : part.labels == Part::kFileNames ? "the files' names"
                                                         : "the folders' names";
  note_what_is_left_out(part, images, data);
}

void PartReader::note_what_is_left_out(const Part& part, const Images& images, DataSet& data) {
  std::vector<Path> empty;
  const std::vector<Path> full = tree_.image_folders(part.folder);
  std::ranges::set_difference(tree_.list(part.folder).folders, full, std::back_inserter(empty));
  if (!empty.empty()) data.warnings.push_back("no images in " + some_of(empty, "folder"));
  Listing all = tree_.gather(part.folder);
  for (const Path& picture : all.foreign_pictures) {
    if (request_.rules != DataRules::kCurrent) break;
    data.unreadable.push_back(
        fmt::format("{}: it is not a {} image", picture.string(), kImageFormats));
  }
  std::erase(all.other_files, part.list);
  if (!all.other_files.empty()) {
    data.notes.push_back("ignoring " + some_of(all.other_files, "other file"));
  }
  if (part.labels == Part::kFolders) {
    all.images = tree_.list(part.folder).images;
  } else {
    const Names used(images.files.begin(), images.files.end());
    std::erase_if(all.images, [&](const Path& image) { return used.contains(image); });
  }
  if (!all.images.empty()) {
    data.warnings.push_back(fmt::format("ignoring {}: no label", some_of(all.images, "image")));
  }
}

}  // namespace specconv::io
