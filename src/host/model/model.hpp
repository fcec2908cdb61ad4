// What specconv/model.h, the command and Python's Model all run. Failures are ModelErrors.
#pragma once

#include <atomic>
#include <list>

#include "graph/frame.hpp"
#include "host/forks.hpp"
#include "host/model/owned_graph.hpp"
#include "host/model/plan_memory.hpp"
#include "host/threads.hpp"
#include "ops/primitives/weight_store.hpp"

namespace specconv::onnx {
struct Constants;
}

namespace specconv::host {

// Where the time of one plan's runs went.
struct Profile {
  struct Step {
    std::string name, work, method;  // the last is a convolution's algorithm, or empty
    std::vector<std::int64_t> shape;
    bool is_backward;
    double seconds = 0;
  };

  std::vector<std::vector<std::int64_t>> input_shapes;
  std::int64_t runs = 0;
  std::vector<Step> steps;
};

// What all of a model's plans have cost, the ones that it has dropped too.
struct Planning {
  std::int64_t plans = 0;
  double seconds = 0;  // with those that went to preparing weights
  std::int64_t prepared_bytes = 0;
};

// Another program's threads, which a call uses in place of OpenMP's.
struct LentThreads {
  int count;
  sc_parallel_for parallel_for;
  void* pool;
};

class Model {
 public:
  // Prepared, for one set of inputs. It must not outlive its model.
  class Plan {
   public:
    explicit Plan(ChunkPool& pool) : memory_(pool) {}

    sc_tensor output(std::int64_t index) const;
    std::size_t workspace_bytes() const { return sc_graph_workspace_bytes(plan_); }
    // In training, the outputs' gradients follow the inputs, and the wanted inputs' gradients
    // follow the outputs.
    std::int64_t output_count() const;
    bool backward_reads(std::int64_t input) const { return backward_reads_[input]; }
    const std::vector<std::int64_t>& input_shape(std::int64_t input) const {
      return profile_->input_shapes[input];
    }

   private:
    friend Model;

    PlanMemory memory_;
    sc_graph_plan* plan_ = nullptr;
    std::shared_ptr<Profile> profile_;
    std::vector<bool> backward_reads_;
    std::atomic<bool> runs_alone_ = false;  // as its last run did, so it wakes no other thread
  };

  Model(const sc_graph* graph, const sc_graph_options* options) { start(graph, options); }
  // With a flag for each input in `wants_gradient`, the model trains.
  Model(OwnedGraph graph, const sc_graph_options* options,
        std::vector<std::uint8_t> wants_gradient = {});

  const sc_graph& graph() const { return graph_; }
  const Notes& notes() const { return owned_.notes; }

  std::shared_ptr<Plan> plan_for(const sc_tensor* inputs, const LentThreads* lent = nullptr);
  void run(Plan& plan, const sc_tensor* inputs, void* const* outputs, Stop stop = {},
           const LentThreads* lent = nullptr);

  // The activations that a forward pass leaves for its backward one. The model takes the memory
  // back for a later step, so it must outlive this.
  using Saved = std::shared_ptr<Pages>;
  Saved forward(Plan& plan, const void* const* inputs, void* const* outputs, Stop stop = {});
  // This spoils what was saved, unless it is asked to keep it.
  void backward(Plan& plan, const Saved& saved, bool keeps, const void* const* inputs,
                void* const* outputs, Stop stop = {});

  // Of the sizes that it remembers, the latest first.
  std::vector<Profile> profiles() const;
  void reset_profiles();
  Planning planning() const;
  std::int64_t prepared_bytes() const { return planning().prepared_bytes; }

 private:
  using Key = std::vector<std::int64_t>;
  struct KnownSize {
    Key key;
    std::shared_ptr<Profile> profile;
    std::shared_ptr<Plan> plan;  // null once it has been dropped
  };

  void start(const sc_graph* graph, const sc_graph_options* options);
  std::shared_ptr<Plan> make_plan(const std::vector<sc_tensor>& inputs, int threads,
                                  const LentThreads* lent, Planning& cost);
  KnownSize* recall(const Key& key);
  std::shared_ptr<Plan> remember(Key key, std::shared_ptr<Plan> plan);
  void run_steps(Plan& plan, Range steps, const graph::Arrays& arrays, sc_context context,
                 Stop stop, const LentThreads* lent = nullptr);
  Saved take_arena(const Plan& plan);

  OwnedGraph owned_;
  sc_graph graph_ = SC_GRAPH_INIT;
  sc_graph_options options_ = SC_GRAPH_OPTIONS_INIT;
  sc_machine machine_ = SC_MACHINE_INIT;
  bool follows_openmp_ = false;  // in its number of threads
  std::vector<bool> is_shaping_;
  std::vector<std::uint8_t> wants_gradient_;

  // Only a thread that makes a plan takes this, so a run at a known size never waits for one.
  ForkSafeMutex planning_mutex_;
  ChunkPool plans_memory_;
  Blocks weights_memory_;
  std::shared_ptr<onnx::Constants> constants_;
  std::optional<graph::WeightStore> weights_;

  mutable ForkSafeMutex mutex_;  // for the rest, and for the profiles; never held for long
  std::list<KnownSize> sizes_;   // the latest first
  Planning planning_;
  std::vector<Pages> idle_arenas_;
};

}  // namespace specconv::host

struct sc_model : specconv::host::Model {
  using Model::Model;
};
