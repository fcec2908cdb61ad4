// A part that specconv took: one node of ONNX Runtime's graph, and one model of ours.
#pragma once

#include "fallback.hpp"
#include "ledger.hpp"
#include "session_threads.hpp"
#include "settings.hpp"

namespace specconv::provider {

// What the parts of one session share.
struct Session {
  Session(const OrtSessionOptions& options, const OrtLogger& log)
      : settings(options), logger(log), threads(settings.threads) {}

  Settings settings;
  const OrtLogger& logger;
  SessionThreads threads;
  std::shared_ptr<Ledger> ledger = Ledger::open();
};

class Part : public OrtNodeComputeInfo {
 public:
  Part(const SessionGraph& graph, Ort::ConstNode fused, Session& session);

 private:
  // A weight that is also an input, so that a call may give another.
  struct Replaceable {
    std::size_t place;  // among a call's inputs
    const sc_tensor* copy;
    const void* original;
    // Whether a call has shown the same numbers at that address, which is then the session's own.
    std::atomic<bool> is_original_in_use = false;
  };

  void compute(OrtKernelContext& call);
  void load(Ort::KernelContext call);
  void run_model(Ort::KernelContext call, const host::LentThreads& threads);
  void check_unchanged(Replaceable& weight, Ort::KernelContext call);
  Fallback& fallback(OrtKernelContext& call, const char* cause, int threads);

  Session& session_;
  Names input_names_;  // empty for a constant
  host::OwnedGraph owned_;
  sc_graph graph_ = owned_.view();
  std::vector<sc_tensor> weights_;                             // of graph_
  std::vector<std::pair<std::size_t, sc_tensor*>> constants_;  // with their places
  std::once_flag loaded_;
  std::optional<host::Model> model_;
  std::string refusal_;  // if there is no model
  Ledger::Entry& entry_;
  std::vector<std::size_t> input_places_;  // of the model's inputs, among a call's
  std::deque<Replaceable> replaceables_;
  std::mutex fallback_mutex_;
  std::optional<Fallback> fallback_;
};

}  // namespace specconv::provider
