// Reading files. Readers leave the file's name to within().
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct gzFile_s;

namespace specconv::io {

using Path = std::filesystem::path;

// A whole file, mapped, so that one of any size can be refused at no cost.
class MappedFile {
 public:
  explicit MappedFile(const Path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {static_cast<const char*>(address_), size_}; }

 private:
  void* address_ = nullptr;
  std::size_t size_ = 0;
};

// A file read from start to end, plain or gzipped.
class Stream {
 public:
  explicit Stream(const Path& path);

  // Returns fewer bytes than asked for only at the end of the file.
  std::size_t read(std::span<std::uint8_t> into);

  // Takes LF, CRLF and CR, and drops a byte order mark. Returns false at the end of the file.
  bool read_line(std::string& line);
  std::int64_t line_number() const { return line_number_; }

 private:
  void check() const;

  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::int64_t line_number_ = 0;
};

std::uint32_t crc32_of(std::string_view bytes, std::uint32_t so_far = 0);

// Sorted, without hidden files and the litter of file managers.
std::vector<Path> visible_entries(const Path& folder);

std::string lower_case(std::string text);
std::string_view trimmed(std::string_view text, std::string_view blanks = " \t");

}  // namespace specconv::io
