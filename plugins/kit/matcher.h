// A fusion is a pattern, a guard and a replacement. The matcher does the walking and the rewiring:
//
//   constexpr Capture x{"x"};
//   Fuse(graph, {{.name = "silu",
//                 .pattern = Op("Mul", AnyOrder(x, Op("Sigmoid", x))),
//                 .guard = [](const Match& m) { return RequireFusedType(m.graph(), m[x]); },
//                 .replacement = [](Match& m) { m.ReplaceWith("Swish", {m[x]}); }}});
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "kit/graph.h"

namespace tenon::kit {

// Names a value in a pattern. A name that appears twice must find the same value twice.
struct Capture {
  std::string_view name;
};

// Describes a value. Immutable, and cheap to copy.
class Pattern {
 public:
  // Any value, which the fusion leaves alone.
  Pattern(Capture capture);
  // A constant with one element, as in Scalar. It equals `number`, or for a float32 that cannot,
  // lies within four ulp, or is the nearest 16-bit float.
  Pattern(double number);

  // The same pattern, with a name for the value that it finds.
  Pattern As(Capture capture) const;

  struct Term;
  explicit Pattern(Term term);
  const Term& term() const { return *term_; }

 private:
  std::shared_ptr<const Term> term_;
};

// The first output of a node, which the fusion absorbs. Inputs beyond those given must be left out.
Pattern Op(std::string_view op, std::vector<Pattern> inputs);
template <class... Inputs>
Pattern Op(std::string_view op, const Inputs&... inputs) {
  return Op(op, std::vector<Pattern>{Pattern(inputs)...});
}

// These two stand for several inputs of an Op: two in either order, and all that remain.
Pattern AnyOrder(const Pattern& a, const Pattern& b);
Pattern Rest();

// The first alternative with which the whole match succeeds, its guard included.
Pattern Either(std::vector<Pattern> alternatives);
// An input that may also be left out.
Pattern Optional(Capture capture);
// A value with one element, whose broadcasting does not raise the rank of the node's other inputs.
Pattern Scalar(Capture capture);

class Match {
 public:
  Graph& graph() const { return graph_; }
  // Null if the capture lies in an alternative that was not taken, or the input is left out.
  Value* operator[](Capture capture) const;
  // The node that computes the whole pattern, and the one that computes a capture.
  const Node& root() const { return root_; }
  const Node& node(Capture capture) const { return *(*this)[capture]->producer(); }

  // For the replacement to call once, and last: the matched nodes go, and one with the root's
  // outputs takes their place. It has the attributes and label of `like`, if that is given.
  Node& ReplaceWith(std::string op, std::vector<Value*> inputs, const Node* like = nullptr);

 private:
  friend class Matcher;
  Match(Graph& graph, Node& root) : graph_(graph), root_(root) {}

  Graph& graph_;
  Node& root_;
  std::vector<std::pair<std::string_view, Value*>> captures_;
  std::vector<Node*> absorbed_;  // The matched nodes but the root, producers last.
  Node* replacement_ = nullptr;
};

// Success, or the reason not to fuse, which is logged at the verbose level.
using Verdict = Status;
inline Verdict Accept() { return {}; }
template <class... Args>
Verdict Decline(std::string_view pattern, const Args&... args) {
  return NotImplemented(pattern, args...);
}
Verdict RequireFusedType(const Graph& graph, const Value* value);

// Whether two static dimensions, or two lists of them, are equal in every run.
inline bool ProvablyEqual(int64_t a, int64_t b) { return a == b && a != TENON_UNKNOWN; }
bool ProvablyEqual(Dims a, Dims b);

struct Fusion {
  std::string_view name;
  Pattern pattern;
  // Makes every check that the replacement relies on. The matcher itself declines when the result
  // of an absorbed node is needed elsewhere.
  std::function<Verdict(const Match&)> guard;
  std::function<void(Match&)> replacement;
};

// Offers each node, producers first, to the fusions in order, and then does the same with its
// replacement. So small fusions add up to a large one. Takes time linear in the graph's size.
void Fuse(Graph& graph, const std::vector<Fusion>& fusions);

}  // namespace tenon::kit
