// The kernels behind Map, Program and Reduce, called directly. Their own lists of functions and
// idioms drive these loops, so a new entry runs here without a change.
#include "kernels/strided/idioms.hpp"
#include "secrets.hpp"

namespace specconv::oblivious {
namespace {

using namespace kernels;
namespace idioms = SPECCONV_ISA::strided::idioms;

// Whole blocks of rows and of vectors, with a remainder of each.
constexpr Extent kExtent = {9, 75};
constexpr Index kRowElements = 160;

#define SPECCONV_UNARY(name) Unary::k##name,
#define SPECCONV_BINARY(name) Binary::k##name,
constexpr Unary kUnaries[] = {Unary::kNone, SPECCONV_FOR_EACH_UNARY(SPECCONV_UNARY)};
constexpr Binary kBinaries[] = {Binary::kNone, SPECCONV_FOR_EACH_BINARY(SPECCONV_BINARY)};

struct Block : Secret {
  Block() : Secret(kRowElements * kRowElements / 2 * sizeof(double)) {}
};

class Trial {
 public:
  explicit Trial(const StridedKernels& table) : table_(table) {}

  void map_each_function() {
    for (const Unary unary : kUnaries) map({Binary::kNone, {unary, 0.2, 3}}, 1, 1);
    for (const Binary binary : kBinaries) {
      for (const Index b_stride : {0, 1}) {
        for (const Index c_stride : {0, 1}) map({binary}, b_stride, c_stride);
      }
    }
    map({Binary::kMul, {Unary::kClip, 0, 6}}, 2, 2);
  }

  void reduce_each_way(Reduction reduction) {
    for (const Matrix<double> strides :
         {Matrix<double>{nullptr, 1, 0}, {nullptr, 0, 1}, {nullptr, 0, 0}, {nullptr, 0, 2}}) {
      for (const Index column_stride : {1, 2}) {
        result_.reveal();
        table_.reduce(reduction, kExtent, matrix(a_, column_stride), b_.get(),
                      {result_.get<double>(), strides.row_stride, strides.column_stride});
        result_.expect_secret("a reduction");
      }
    }
    note("Reduction", reduction);
  }

  void interpret(Action action) {
    const std::uint8_t a = writes(action) ? kResult : kA;
    run({{Action::kLoad, kB},
         {action, a, kB, kA, kMostGivenOperands, &kFormula},
         {Action::kStore, kOther}});
    note("Action", action);
  }

  template <class... Idioms>
  void run_idioms(idioms::Table<Idioms...>) {
    (run_idiom(Idioms()), ...);
  }

 private:
  enum Operand : std::uint8_t { kA, kB, kSameRows, kResult, kOther };
  static constexpr Formula kFormula = {Binary::kDiv, {Unary::kClip, 0, 6}};

  static bool writes(Action action) {
    return action == Action::kStore || action == Action::kStoreNarrow || action == Action::kSum;
  }

  AnyMatrix matrix(Block& block, Index column_stride) const {
    return {block.get(), table_.type, kRowElements, column_stride};
  }

  void map(const Formula& formula, Index b_stride, Index c_stride) {
    result_.reveal();
    table_.map(formula, kExtent,
               {matrix(a_, 1), matrix(b_, b_stride), matrix(b_, c_stride), matrix(result_, 1)});
    result_.expect_secret("a formula");
  }

  template <idioms::Step... kSteps>
  void run_idiom(idioms::Idiom<kSteps...>) {
    const auto operand = [](Action action, idioms::Kind kind) -> std::uint8_t {
      if (kind == idioms::kNone) return Instruction::kAbsent;
      if (kind == idioms::kSame) return kSameRows;
      if (kind == idioms::kAny)
        return action == Action::kSum ? kResult : writes(action) ? kOther : kA;
      return kMostGivenOperands + (kind - idioms::kFirst);
    };
    run({{kSteps.action, operand(kSteps.action, kSteps.a), operand(kSteps.action, kSteps.b),
          Instruction::kAbsent, Instruction::kAbsent, &kFormula}...},
        ((kSteps.action == Action::kSum) || ...) ? &result_ : &other_);
  }

  void run(const std::vector<Instruction>& code, Block* written = nullptr) {
    const Index bytes = element_bytes(table_.type), row_bytes = kRowElements * bytes;
    const OperandRows operands[] = {{a_.get(), row_bytes, bytes},
                                    {b_.get(), row_bytes, bytes},
                                    {b_.get(), 0, bytes},
                                    {result_.get(), 0, sizeof(double)},
                                    {other_.get(), row_bytes, bytes}};
    if (written == nullptr) written = &other_;
    written->reveal();
    table_.interpret(code, kExtent, {operands, std::size(operands)});
    written->expect_secret("a program");
  }

  const StridedKernels& table_;
  Block a_, b_, result_, other_;
};

}  // namespace

void run_kernels(sc_isa isa) {
  for (const sc_element_type type : {SC_ELEMENT_FLOAT32, SC_ELEMENT_FLOAT64}) {
    Trial trial(strided_kernels_for(type, isa));
    trial.map_each_function();
    for (const Reduction reduction :
         {Reduction::kSum, Reduction::kMax, Reduction::kMin, Reduction::kSquares}) {
      trial.reduce_each_way(reduction);
    }
    for (int action = 0; action <= static_cast<int>(Action::kFormula); ++action) {
      trial.interpret(static_cast<Action>(action));
    }
    trial.run_idioms(idioms::All());
  }
}

}  // namespace specconv::oblivious
