// Valgrind reports each branch or address that depends on memory which is marked as undefined. So
// these programs mark their secrets as undefined, and then run the core on them.
#pragma once

#include <specconv/net.h>

#include <cstddef>
#include <string>
#include <vector>

#include "graph/plan.hpp"

namespace specconv::oblivious {

// Zeros that are secret. Valgrind follows where values go, whatever they are.
class Secret {
 public:
  explicit Secret(std::size_t bytes);

  template <class T = std::byte>
  T* get() {
    return reinterpret_cast<T*>(words_.data());
  }
  void reveal();

  // If the secrets did not reach the result, Valgrind's silence would prove nothing.
  void expect_secret(const std::string& result) const;

 private:
  std::vector<double> words_;
};

// Prints that something has run on secrets. test_oblivious.py knows what must.
void note(const std::string& what);
template <class Enum>
void note(const std::string& type, Enum value) {
  note(type + " " + std::to_string(static_cast<int>(value)));
}
void note_steps(const graph::Plan& plan);

extern sc_error error;
void check(sc_status status);

// An sc_allocate whose memory lasts until the program ends.
void* allocate(void* heap, std::size_t bytes);

struct Workspace {
  explicit Workspace(std::size_t bytes);

  Secret memory;
  sc_context context = SC_CONTEXT_INIT;
};

// What a run plans for.
struct Setting {
  sc_machine machine;
  sc_dtype dtype = SC_FLOAT32;
  sc_algorithm algorithm = SC_ALGORITHM_AUTO;
  std::int64_t batch = 9;
  std::int64_t schedule = SC_SCHEDULE_AUTO;
  std::int64_t frozen_layers = 0;
  bool is_oblivious = true;
};

// Takes a whole batch and a short one through training, and then predicts.
void train(sc_net_description description, const std::vector<sc_layer>& layers,
           const Setting& setting, std::int64_t optimizer = SC_OPTIMIZER_ADAMW);

void run_kernels(sc_isa isa);
void run_graphs(const Setting& setting);
void run_classifiers(const Setting& setting);
// Parts of those two, which Valgrind must report in ordinary mode.
void run_convolutions(const Setting& setting);
void run_residual_network(const Setting& setting);

}  // namespace specconv::oblivious
