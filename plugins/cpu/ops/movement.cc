// The copies behind kit/movement.h's operators.
#include "kit/movement.h"

#include "cpu/ops/families.h"
#include "cpu/ops/walk.h"

namespace tenon::cpu {
namespace {

Result<Task> PlanCopies(ElementType type, const std::vector<kit::BoxCopy>& copies) {
  std::vector<StridedCopy> kernels;
  kernels.reserve(copies.size());
  for (const kit::BoxCopy& copy : copies) kernels.emplace_back(type, copy.box, copy.from, copy.to);
  return [type, copies, kernels = std::move(kernels)](RunContext& run) -> Status {
    for (size_t i = 0; i < copies.size(); ++i) {
      const kit::BoxCopy& copy = copies[i];
      const plugin::OutputTensor output = run.output(copy.output);
      if (!output) continue;
      const char* const from = run.input(copy.input).data<char>();
      char* const to = output.data<char>();
      if (copy.may_be_inside && from == to + ByteSize(type, copy.to.offset)) continue;
      ClearPadding(output);
      TENON_CHECK(kernels[i].Run(run.pool(), from, to));
    }
    return {};
  };
}

}  // namespace

void AddMovement(OpTable& ops) { kit::AddMovement(ops, PlanCopies); }

}  // namespace tenon::cpu
