#include "io/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>

#include "io/descriptor.hpp"
#include "io/limits.hpp"

namespace specconv::io {

namespace fs = std::filesystem;

MappedFile::MappedFile(const Path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK));
  struct stat status {};
  check_call(fstat(file.number(), &status) == 0);
  if (!S_ISREG(status.st_mode)) throw DataError("it is not an ordinary file; name one");
  if (status.st_size == 0) throw DataError("the file is empty; replace it");
  size_ = static_cast<std::size_t>(status.st_size);
  address_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.number(), 0);
  check_call(address_ != MAP_FAILED);  // NOLINT(performance-no-int-to-ptr)
}

MappedFile::~MappedFile() { munmap(address_, size_); }

Stream::Stream(const Path& path) : file_(gzopen(path.c_str(), "rb"), gzclose) {
  check_opened(file_ != nullptr);
  gzbuffer(file_.get(), 1 << 17);
}

void Stream::check() const {
  int code = Z_OK;
  gzerror(file_.get(), &code);
  check_call(code != Z_ERRNO);
  if (code == Z_BUF_ERROR) throw DataError("the gzip file is cut short; download it again");
  if (code != Z_OK) throw DataError("the gzip file is damaged; download it again");
}

std::size_t Stream::read(std::span<std::uint8_t> into) {
  const std::size_t count = gzfread(into.data(), 1, into.size(), file_.get());
  check();
  return count;
}

bool Stream::read_line(std::string& line) {
  line.clear();
  ++line_number_;
  gzFile file = file_.get();
  int next = gzgetc(file);
  for (; next >= 0 && next != '\n' && next != '\r'; next = gzgetc(file)) {
    if (line.size() == kMaxLineBytes) {
      throw DataError("line {} passes the limit of {} bytes; check that this is the right file",
                      line_number_, kMaxLineBytes);
    }
    line.push_back(static_cast<char>(next));
  }
  if (next == '\r') {
    if (const int after = gzgetc(file); after >= 0 && after != '\n') gzungetc(after, file);
  }
  check();
  if (line.find('\0') != std::string::npos) {
    throw DataError("line {} is not UTF-8 text; if the file is UTF-16, save it as UTF-8",
                    line_number_);
  }
  if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
  return next >= 0 || !line.empty();
}

std::uint32_t crc32_of(std::string_view bytes, std::uint32_t so_far) {
  if (bytes.empty()) return so_far;  // zlib takes a null pointer for a fresh start
  return crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::vector<Path> visible_entries(const Path& folder) {
  std::error_code code;
  const fs::directory_iterator listing(folder, code);
  if (code) throw DataError("{}: {}; check its permissions", folder.string(), code.message());
  std::vector<Path> entries;
  for (const fs::directory_entry& entry : listing) {
    const std::string name = entry.path().filename();
    if (name[0] != '.' && name != "__MACOSX" && name != "@eaDir") entries.push_back(entry.path());
  }
  std::sort(entries.begin(), entries.end());
  return entries;
}

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

std::string_view trimmed(std::string_view text, std::string_view blanks) {
  const std::size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) + 1 - first);
}

}  // namespace specconv::io
