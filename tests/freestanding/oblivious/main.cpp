// Usage: oblivious avx2|sse2 all|ordinary-net|ordinary-graph|planted-branch|planted-index
#include <string_view>

#include "secrets.hpp"

int main(int, char** arguments) {
  using namespace specconv::oblivious;
  const std::string_view isa = arguments[1], variant = arguments[2];
  Setting setting = {SC_MACHINE_INIT};
  setting.machine.isa = isa == "avx2" ? SC_ISA_AVX2 : SC_ISA_SSE2;
  setting.machine.threads = 2;
  if (variant == "all") {
    run_kernels(setting.machine.isa);
    run_graphs(setting);
    run_classifiers(setting);
  }

  // Valgrind must report each of the rest.
  setting.is_oblivious = false;
  setting.algorithm = SC_ALGORITHM_FFT;
  if (variant == "ordinary-net") run_residual_network(setting);
  if (variant == "ordinary-graph") run_convolutions(setting);
  static volatile int table[1];
  Secret secret(sizeof(int));
  if (variant == "planted-branch" && *secret.get<int>() == 0) table[0] = 1;
  if (variant == "planted-index") table[*secret.get<int>()] = 1;
  return table[0];
}
