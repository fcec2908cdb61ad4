// Each thread's workspace. It is kept between calls, because faulting its pages in again would
// cost as much as the arithmetic.
#include "host/workspace.hpp"

#include <specconv/host.h>

#include <algorithm>
#include <utility>

#include "base/sized_struct.hpp"
#include "host/threads.hpp"

namespace specconv {
namespace {

thread_local host::Pages workspace;

bool reserve(std::size_t bytes) {
  if (bytes <= workspace.bytes) return true;
  // Inputs that grow a little at a time would otherwise fault all of it in again for each. Pages
  // that are never touched take no memory.
  const std::size_t roomy_bytes = std::max({bytes, 2 * workspace.bytes, host::kHugePageBytes});
  workspace = {};
  workspace = host::allocate_pages(roomy_bytes);
  if (!workspace.memory) workspace = host::allocate_pages(bytes);
  return workspace.memory != nullptr;
}

}  // namespace

host::WorkspaceSetAside::WorkspaceSetAside() : held_(std::exchange(workspace, {})) {}

host::WorkspaceSetAside::~WorkspaceSetAside() { workspace = std::move(held_); }

}  // namespace specconv

sc_status sc_host_context(size_t workspace_bytes, sc_context* context, sc_error* error) {
  using namespace specconv;
  if (!reserve(workspace_bytes)) {
    return Failure(error, SC_OUT_OF_MEMORY)
           << "out of memory for a workspace of " << (workspace_bytes >> 20) << " MiB";
  }
  sc_context filled = SC_CONTEXT_INIT;
  filled.workspace = workspace.memory.get();
  filled.workspace_bytes = workspace.bytes;
  filled.parallel_for = host::parallel_for;
  return write_sized(filled, "context", context, error);
}

void sc_host_release_workspace() { specconv::workspace = {}; }
