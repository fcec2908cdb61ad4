#include "io/output_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <random>

namespace specconv::io {
namespace {

namespace fs = std::filesystem;

Path resolve(const Path& path) {
  std::error_code code;
  Path target = fs::weakly_canonical(fs::absolute(path, code), code);
  if (code) throw DataError("{}", code.message());
  if (!target.has_filename() || (fs::exists(target) && !fs::is_regular_file(target))) {
    throw DataError("it is not an ordinary file; choose another name");
  }
  if (fs::exists(target)) check_opened(access(target.c_str(), W_OK) == 0);
  return target;
}

bool is_still_at(const Descriptor& file, const Path& path) {
  struct stat opened {
  }, named{};
  return fstat(file.number(), &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

void write_all(const Descriptor& file, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = write(file.number(), contents.data(), contents.size());
    check_call(written >= 0);
    contents.remove_prefix(static_cast<std::size_t>(written));
  }
  check_call(fsync(file.number()) == 0);
}

std::string seal_for(std::string_view file) {
  return fmt::format("{:08x}\n", crc32_of(file.substr(0, file.size() - kBlankSeal.size())));
}

}  // namespace

OutputFile::OutputFile(const Path& path) : failure_("cannot write " + path.string()) {
  within(failure_, [&] {
    target_ = resolve(path);
    lock();
  });
  remove_partial_files();
}

OutputFile::~OutputFile() { unlink(hidden("lock").c_str()); }

// A hidden file is named by a checksum of the target's name, which may be too long to extend.
Path OutputFile::hidden(std::string_view ending) const {
  return target_.parent_path() /
         fmt::format(".specconv-{:08x}.{}", crc32_of(target_.filename().native()), ending);
}

void OutputFile::lock() {
  const Path path = hidden("lock");
  // The lock's last holder may remove its file after we open it and before we lock it.
  do {
    lock_.emplace(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
    if (flock(lock_->number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      throw DataError("another run is writing it; wait for that, or choose another name");
    }
  } while (!is_still_at(*lock_, path));
  fchmod(lock_->number(), 0666);  // so that another user can take over after a kill
}

// Only the lock's holder makes partial files, so any that exist now are from dead runs.
void OutputFile::remove_partial_files() const {
  const std::string start = hidden("");
  std::error_code ignored;
  for (const Path& path : fs::directory_iterator(target_.parent_path(), ignored)) {
    if (path.native().starts_with(start) && path.extension() == ".partial") unlink(path.c_str());
  }
}

void OutputFile::write(std::string_view contents) const {
  const Path partial = hidden(fmt::format("{:08x}.partial", std::random_device()()));
  within(failure_, [&] {
    const Descriptor file(open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (struct stat old{}; stat(target_.c_str(), &old) == 0) {
      fchmod(file.number(), old.st_mode & 0777);
    }
    try {
      write_all(file, contents);
      check_call(rename(partial.c_str(), target_.c_str()) == 0);
    } catch (const DataError&) {
      unlink(partial.c_str());
      throw;
    }
  });
}

std::string sealed(std::string file_with_blank_seal) {
  std::string& file = file_with_blank_seal;
  file.replace(file.size() - kBlankSeal.size(), kBlankSeal.size(), seal_for(file));
  return file_with_blank_seal;
}

bool has_intact_seal(std::string_view file) {
  return file.size() > kBlankSeal.size() && file.ends_with(seal_for(file));
}

}  // namespace specconv::io
