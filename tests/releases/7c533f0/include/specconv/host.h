/* What the core leaves to its caller, filled in for ordinary programs: CPU detection, memory
 * and threads. */
#ifndef SPECCONV_HOST_H
#define SPECCONV_HOST_H

#include <specconv/conv.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Detects this machine: its widest instruction set, unless the environment variable
 * SPECCONV_ISA names another, its caches, and OpenMP's thread count for the calling thread. Its
 * prices are those that sc_host_calibrate() has cached, if it ever ran here. */
sc_status sc_host_machine(sc_machine* machine, sc_error* error);

typedef struct sc_calibration {
  size_t size;
  double seconds;                     /* to spend, up to 3600 */
  int (*should_stop)(void* argument); /* or NULL. Asked on the calling thread, between layers */
  void* stop_argument;
  /* The rest are results. A loss is the time of the planner's choice over that of the best
   * schedule that was timed, on layers that were kept out of a trial fit. */
  int64_t layers;
  double built_in_loss, measured_loss;
  char path[1024]; /* delete this file to return to the built-in prices */
} sc_calibration;
#define SC_CALIBRATION_INIT                                \
  {                                                        \
    sizeof(sc_calibration), 60, NULL, NULL, 0, 0, 0, { 0 } \
  }

/* Measures what each kind of work costs on this CPU, and caches that on disk. From then on, every
 * program of this user plans by it. Run it while the machine is otherwise idle. */
sc_status sc_host_calibrate(sc_calibration* calibration, sc_error* error);

/* Nonzero if this CPU and this build can both use the instruction set. */
int sc_host_supports(sc_isa isa);

/* Fills a context with OpenMP's threads and the calling thread's own workspace, grown to at
 * least `workspace_bytes`. The workspace is kept for later calls, and stays valid until this
 * thread next calls either function below, or ends. */
sc_status sc_host_context(size_t workspace_bytes, sc_context* context, sc_error* error);
void sc_host_release_workspace(void);

/* sc_conv_plan_init() in new memory and, unless the options name one, for this machine. */
sc_status sc_conv_plan_create(const sc_conv_problem* problem, const sc_conv_options* options,
                              sc_conv_plan** plan, sc_error* error);
void sc_conv_plan_destroy(sc_conv_plan* plan);

#ifdef __cplusplus
}
#endif

#endif
