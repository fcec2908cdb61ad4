// Whether the CPU can run what a caller's description of the machine asks for.
#pragma once

#include <specconv/base.h>

namespace specconv::host {

bool cpu_has_bfloat16();

// An unknown instruction set passes, since read_machine() has the message for that.
sc_status check_cpu_runs(const sc_machine& machine, sc_error* error);

}  // namespace specconv::host
