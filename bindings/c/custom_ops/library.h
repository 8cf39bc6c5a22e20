// ONNX Runtime's custom operators, as an operator library of one session.
#pragma once

#include "api.h"

namespace tenon::capi {

struct CustomDomain {
  std::string name;
  std::vector<const OrtCustomOp*> operators;
};

// Of the options' domains, or null if there is none. It is needed until the session has been made.
Result<std::shared_ptr<const TenonPlugin>> MakeCustomLibrary(const OrtSessionOptions& options);

}  // namespace tenon::capi
