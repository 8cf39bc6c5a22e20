// What compiling a graph leaves behind: steps over numbered values. It needs the graph no more.
#pragma once

#include <tenon/plugin.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/shape_values.h"
#include "host/device.h"
#include "memory/value.h"
#include "session/step_info.h"

namespace tenon::core {

class ControlFlow;

// A value of the graph (under the same ValueId), or one that a provider or a copy added.
struct Slot {
  ValueKind kind = ValueKind::kTensor;
  ElementType type = ElementType::kUndefined;
  MemoryId memory = kHostMemory;  // For the source of a Port, only the likeliest.
  // For a partition's output: the static shape, which other partitions have relied on.
  std::optional<Shape> promised_dims;
  Value constant;  // Set if it is a constant that a step reads or the graph returns.

  bool holds_numbers() const { return kind == ValueKind::kTensor && type != ElementType::kString; }
};

// How a step or a port appears to users.
struct Listing {
  size_t id = 0;              // Unique within the session. It is what a frame tells its observer.
  StepInfo info;              // With no name if it is not to be listed.
  std::vector<size_t> nodes;  // Indices into Session::nodes().
};

// Only a run shows in which memory a program's input lies, or an output of control flow. Steps read
// such a value through a port for their own memory: the value itself if it is there, or else a
// copy.
struct Port {
  ValueId source;
  ValueId value;
  Listing listing;
};

struct Step {
  enum class Kind : uint8_t {
    kProvider,  // As TenonStep.
    kShape,     // The planner evaluates `formula`.
    kControl,   // The core runs the bodies of `control_flow`.
    kCopy,      // From its input's memory to its output's.
  };
  struct Input {
    ValueId value;
    bool read_in_prepare = false;
  };

  Kind kind = Kind::kProvider;
  Listing listing;
  std::string label;  // Begins its error messages.
  std::vector<Input> inputs;
  std::vector<ValueId> outputs;   // Those of `ports` come last.
  MemoryId memory = kHostMemory;  // Of its scratch and its stream.
  bool shapes_from_run = false;
  bool makes_strings = false;
  bool is_recordable = false;

  std::shared_ptr<const ShapeFormula> formula;
  std::shared_ptr<const ControlFlow> control_flow;
  std::vector<Port> ports;
  std::shared_ptr<void> state;
  TenonError* (*prepare)(void* state, const TenonPrepareContext* context) = nullptr;
  void (*release_frame_state)(void* frame_state) = nullptr;
};

// Strands of steps that run at the same time. Strand i is the steps from entry i up to entry i + 1,
// which run in order, and depend on no other strand of the wave.
using Wave = std::vector<size_t>;

// Members are destroyed last to first, which is the order that the ABI promises.
struct Program {
  Providers providers;
  Memories memories;  // The same for a graph and its bodies.
  std::vector<Value> packed_weights;
  std::vector<Slot> slots;
  std::vector<Step> steps;          // Each after those that it depends on.
  std::vector<Wave> waves;          // In order. The other steps run alone.
  std::vector<ValueId> inputs;      // The graph's, then its captures.
  std::vector<Port> ports;          // Of the inputs.
  std::vector<ValueId> outputs;     // Each stays in the memory in which it was made.
  std::vector<Listing> deliveries;  // For each output: its copy to the memory that a caller wants.
};

}  // namespace tenon::core
