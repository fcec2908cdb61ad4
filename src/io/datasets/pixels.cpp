#include "io/datasets/pixels.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string>

#include "io/error.hpp"

namespace specconv::io {
namespace {

constexpr std::size_t kLeastMappedBytes = std::size_t{256} << 20;

// Gives MAP_FAILED and errno on failure. The room is claimed first, as a full disk would be SIGBUS.
void* map_temporary_file(const std::string& folder, std::size_t bytes) {
  std::string name = folder + "/specconv-XXXXXX";
  const int file = mkostemp(name.data(), O_CLOEXEC);
  if (file < 0) return MAP_FAILED;
  unlink(name.c_str());
  errno = posix_fallocate(file, 0, static_cast<off_t>(bytes));
  void* const memory =
      errno == 0 ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
  close(file);
  return memory;
}

}  // namespace

void* allocate_pixels(std::size_t bytes) {
  if (bytes < kLeastMappedBytes) return operator new(bytes);
  const char* const chosen = std::getenv("TMPDIR");
  const std::string folder = chosen != nullptr ? chosen : "/var/tmp";  // /tmp is often memory
  void* memory = map_temporary_file(folder, bytes);
  if (memory != MAP_FAILED) return memory;
  const char* const cause = std::strerror(errno);
  if (bytes < static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE))) {
    memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory != MAP_FAILED) return memory;
  }
  throw DataError(
      "the images take {} MiB, and fit neither in memory nor in {} ({}); set TMPDIR to a folder "
      "with room, or give a smaller --size",
      bytes >> 20, folder, cause);
}

void free_pixels(void* memory, std::size_t bytes) noexcept {
  bytes < kLeastMappedBytes ? operator delete(memory) : static_cast<void>(munmap(memory, bytes));
}

}  // namespace specconv::io
