// For code that runs in the middle of a call, and may start another.
#pragma once

#include "host/pages.hpp"

namespace specconv::host {

// While this lives, sc_host_context() gives the calling thread another workspace than its own.
class WorkspaceSetAside {
 public:
  WorkspaceSetAside();
  WorkspaceSetAside(const WorkspaceSetAside&) = delete;
  WorkspaceSetAside& operator=(const WorkspaceSetAside&) = delete;
  ~WorkspaceSetAside();

 private:
  Pages held_;
};

}  // namespace specconv::host
