// Puts a Program together, and moves values between memories where steps need that.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "graph/graph.h"
#include "session/execution.h"
#include "session/program.h"

namespace tenon::core {

class Cache;

// What the programs of a graph and of its bodies have in common.
struct SharedParts {
  SharedParts(Providers all, const Execution& settings, Cache* folder);

  const Providers providers;
  const Execution& execution;
  Cache* const cache;  // Optional.
  Memories memories;
  std::vector<MemoryId> memory_of_provider;
  size_t listing_count = 0;

  // The keys hold constants, so that no other can come to have their addresses.
  using Source = std::shared_ptr<const Constant>;
  // By author, memory, size, layout and sources.
  std::map<std::tuple<const void*, MemoryId, size_t, std::string, std::vector<Source>>, Value>
      packed;
  std::map<std::pair<Source, MemoryId>, Value> loaded;
};

// Where a value is likely to lie, if the session's inputs are on the host. It decides only which
// ports are listed as copies.
using Whereabouts = std::set<MemoryId>;

class Assembler {
 public:
  // Starts with a slot for each of the graph's values. Borrows both.
  Assembler(const Graph& graph, SharedParts& shared);

  const SharedParts& shared() const { return shared_; }
  MemoryId MemoryOf(int provider) const { return shared_.memory_of_provider[provider]; }
  Slot& slot(ValueId value) { return program_.slots[value]; }
  // Null unless `value`, which may be any number, is a constant.
  const Constant* ConstantOf(ValueId value) const;
  // Each constant is loaded once for each memory.
  Result<Value> LoadConstant(ValueId value, MemoryId memory);

  ValueId AddValue(ElementType type);
  ValueId AddConstant(Value tensor);
  // `value` itself if it lies in `memory`, or else a value that does, for the next step to read.
  ValueId InMemory(ValueId value, MemoryId memory);
  void AddStep(Step step);

  // The memories in which InMemory has given another value for this one.
  std::set<MemoryId> CopiesOf(ValueId value) const;
  Whereabouts WhereaboutsOf(ValueId value) const;
  // For an input, or an output of control flow.
  void Expect(ValueId value, const Whereabouts& memories);

  // As TenonHost::pack. Equal requests of one author (a provider or a kernel) share one result.
  Result<const void*> Pack(const TenonPacking& packing, const void* author, MemoryId memory);

  // Drops the steps that `outputs` do not need, and loads the constants that the others read.
  Result<Program> Finish(std::vector<ValueId> outputs) &&;

 private:
  // A value whose memory only a run shows.
  struct Floating {
    std::optional<size_t> step;  // That makes it, unless it is an input.
    Whereabouts whereabouts;
  };

  void LetFloat(ValueId value, std::optional<size_t> step);
  void AddPort(ValueId source, ValueId value);
  void AddCopyStep(ValueId source, ValueId copy);
  std::vector<bool> DropUnneededSteps();
  std::string NameOf(ValueId value) const;
  StepInfo DescribeCopy(ValueId value, const Whereabouts& sources, MemoryId target) const;
  void Describe(Step& step) const;
  void Describe(std::vector<Port>& ports) const;

  const Graph& graph_;
  SharedParts& shared_;
  Program program_;
  std::vector<std::shared_ptr<const Constant>> constants_;  // By ValueId.
  std::map<std::pair<ValueId, MemoryId>, ValueId> copies_;
  std::map<ValueId, ValueId> originals_;  // Of the copies.
  std::map<ValueId, Floating> floating_;
};

}  // namespace tenon::core
