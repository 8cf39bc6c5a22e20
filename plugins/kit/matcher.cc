#include "kit/matcher.h"

#include <algorithm>
#include <cmath>

#include "kit/op_table.h"

#include "kit/small_floats.h"

namespace tenon::kit {

struct Pattern::Term {
  enum class Kind { kAny, kOptional, kScalar, kNumber, kNamed, kEither, kOp, kAnyOrder, kRest };

  Kind kind;
  std::string name;  // Of the operator, or of the capture.
  std::vector<Pattern> parts;
  double number = 0;
};

namespace {

using Term = Pattern::Term;
using Kind = Term::Kind;

// Keeps the work on a long chain linear, since each fused node lists all that it stands for.
constexpr size_t kMaxSources = 64;

bool IsScalarFor(const Value& value, const Node& consumer) {
  const auto is_one = [](int64_t dim) { return dim == 1; };
  if (!value.shape || !std::all_of(value.shape->begin(), value.shape->end(), is_one)) return false;
  if (value.shape->empty()) return true;
  return std::any_of(consumer.inputs().begin(), consumer.inputs().end(), [&](const Value* other) {
    return other != nullptr && other != &value && other->shape &&
           other->shape->size() >= value.shape->size();
  });
}

bool HoldsNumber(const Graph& graph, const Value& value, double number) {
  const std::optional<double> found = graph.ScalarOf(&value);
  if (kHalves.Has(value.type)) {
    return found == HalfToFloat(value.type, FloatToHalf(value.type, static_cast<float>(number)));
  }
  const bool is_rounded =
      value.type == ElementType::kFloat32 && static_cast<float>(number) != number;
  return found && std::abs(*found - number) <= (is_rounded ? 0x1p-21 * std::abs(number) : 0);
}

}  // namespace

// A depth-first search for a way to match one fusion at one node.
class Matcher {
 public:
  Matcher(Graph& graph, const Fusion& fusion, Node& root) : fusion_(fusion), match_(graph, root) {}

  // Returns the replacement if it absorbed a node, and so may start another match.
  Node* Run() {
    if (Solve({&fusion_.pattern.term(), match_.root_.output(0), &match_.root_, nullptr})) {
      fusion_.replacement(match_);
      return match_.absorbed_.empty() ? nullptr : match_.replacement_;
    }
    if (!first_refusal_.ok()) {
      const Status refusal =
          InNode(first_refusal_.In("not fused as {}", fusion_.name), match_.root_);
      plugin::Log(TENON_LOG_VERBOSE, "fusion", refusal.message());
    }
    return nullptr;
  }

 private:
  // A value that must match a term, linked to all the goals that are still to be met after it.
  struct Goal {
    const Term* term;
    Value* value;
    const Node* consumer;
    const Goal* next;
  };

  // Returns true with the match complete, or false with everything as it was.
  bool Solve(const Goal& goal) {
    const size_t captures = match_.captures_.size();
    const size_t absorbed = match_.absorbed_.size();
    const size_t kept = kept_.size();
    if (Attempt(goal)) return true;
    match_.captures_.resize(captures);
    match_.absorbed_.resize(absorbed);
    kept_.resize(kept);
    return false;
  }

  bool Attempt(const Goal& goal) {
    const Term& term = *goal.term;
    Value* const value = goal.value;
    const auto solve_as = [&](const Pattern& part) {
      return Solve({&part.term(), value, goal.consumer, goal.next});
    };
    if (value == nullptr && term.kind != Kind::kOptional) return false;
    switch (term.kind) {
      case Kind::kScalar:
        if (!IsScalarFor(*value, *goal.consumer)) return false;
        [[fallthrough]];
      case Kind::kAny:
      case Kind::kOptional:
        kept_.push_back(value);
        return Bind(term.name, value) && Continue(goal.next);
      case Kind::kNumber:
        return IsScalarFor(*value, *goal.consumer) &&
               HoldsNumber(match_.graph_, *value, term.number) && Continue(goal.next);
      case Kind::kNamed:
        return Bind(term.name, value) && solve_as(term.parts[0]);
      case Kind::kEither:
        return std::any_of(term.parts.begin(), term.parts.end(), solve_as);
      case Kind::kOp: {
        Node* const node = value->producer();
        if (node == nullptr || node->op != term.name || node->output(0) != value) return false;
        if (!IsMatched(node)) match_.absorbed_.push_back(node);
        return SolveInputs(term.parts, *node, 0, goal.next);
      }
      case Kind::kAnyOrder:
      case Kind::kRest:
        break;  // Only SolveInputs knows these.
    }
    return false;
  }

  // Matches `parts` with the node's inputs from `first` on.
  bool SolveInputs(std::span<const Pattern> parts, const Node& node, size_t first,
                   const Goal* next) {
    const Kind kind = parts.empty() ? Kind::kAny : parts[0].term().kind;
    if (parts.empty() || kind == Kind::kRest) {
      for (size_t i = first; i < node.inputs().size(); ++i) {
        if (kind != Kind::kRest && node.input(i) != nullptr) return false;
        kept_.push_back(node.input(i));
      }
      return Continue(next);
    }
    if (kind != Kind::kAnyOrder) {
      const Goal goal{&parts[0].term(), node.input(first), &node, next};
      return SolveInputs(parts.subspan(1), node, first + 1, &goal);
    }
    const std::vector<Pattern>& pair = parts[0].term().parts;
    for (const size_t swap : {0, 1}) {
      const Goal a{&pair[0].term(), node.input(first + swap), &node, next};
      const Goal b{&pair[1].term(), node.input(first + 1 - swap), &node, &a};
      if (SolveInputs(parts.subspan(1), node, first + 2, &b)) return true;
    }
    return false;
  }

  bool Continue(const Goal* next) {
    if (next != nullptr) return Solve(*next);
    Verdict verdict = CheckAbsorbed();
    if (verdict.ok()) verdict = fusion_.guard(match_);
    if (verdict.ok()) return true;
    if (first_refusal_.ok()) first_refusal_ = std::move(verdict);
    return false;
  }

  bool Bind(std::string_view name, Value* value) {
    for (const auto& [bound_name, bound] : match_.captures_) {
      if (bound_name == name) return bound == value;
    }
    match_.captures_.emplace_back(name, value);
    return true;
  }

  bool IsMatched(const Node* node) const {
    const auto& absorbed = match_.absorbed_;
    return node == &match_.root_ || std::count(absorbed.begin(), absorbed.end(), node) > 0;
  }

  Verdict CheckAbsorbed() const {
    const auto is_needed = [&](const Value* value) {
      return value != nullptr &&
             (value->is_output || std::count(kept_.begin(), kept_.end(), value) > 0 ||
              !std::all_of(value->consumers().begin(), value->consumers().end(),
                           [&](const Node* consumer) { return IsMatched(consumer); }));
    };
    size_t sources = match_.root_.sources.size();
    for (const Node* node : match_.absorbed_) {
      if (std::any_of(node->outputs().begin(), node->outputs().end(), is_needed)) {
        return Decline("the result of its {} is needed elsewhere", node->op);
      }
      sources += node->sources.size();
    }
    if (sources > kMaxSources) return Decline("it would stand for {} nodes", sources);
    return Accept();
  }

  const Fusion& fusion_;
  Match match_;
  std::vector<const Value*> kept_;  // What the replacement may read.
  Verdict first_refusal_;
};

Pattern::Pattern(Term term) : term_(std::make_shared<const Term>(std::move(term))) {}
Pattern::Pattern(Capture capture) : Pattern(Term{Kind::kAny, std::string(capture.name)}) {}
Pattern::Pattern(double number) : Pattern(Term{.kind = Kind::kNumber, .number = number}) {}

Pattern Pattern::As(Capture capture) const {
  return Pattern(Term{Kind::kNamed, std::string(capture.name), {*this}});
}

Pattern Op(std::string_view op, std::vector<Pattern> inputs) {
  return Pattern(Term{Kind::kOp, std::string(op), std::move(inputs)});
}

Pattern AnyOrder(const Pattern& a, const Pattern& b) {
  return Pattern(Term{.kind = Kind::kAnyOrder, .parts = {a, b}});
}

Pattern Rest() { return Pattern(Term{Kind::kRest}); }

Pattern Either(std::vector<Pattern> alternatives) {
  return Pattern(Term{.kind = Kind::kEither, .parts = std::move(alternatives)});
}

Pattern Optional(Capture capture) {
  return Pattern(Term{Kind::kOptional, std::string(capture.name)});
}
Pattern Scalar(Capture capture) { return Pattern(Term{Kind::kScalar, std::string(capture.name)}); }

Value* Match::operator[](Capture capture) const {
  for (const auto& [name, value] : captures_) {
    if (name == capture.name) return value;
  }
  return nullptr;
}

Node& Match::ReplaceWith(std::string op, std::vector<Value*> inputs, const Node* like) {
  std::reverse(absorbed_.begin(), absorbed_.end());
  NodeSpec spec{std::move(op), std::move(inputs), {root_.outputs().begin(), root_.outputs().end()}};
  replacement_ = &graph_.Replace(root_, std::move(spec), absorbed_);
  if (like != nullptr) {
    replacement_->CopyAttributesFrom(*like);
    replacement_->label = like->label;
  }
  return *replacement_;
}

Verdict RequireFusedType(const Graph& graph, const Value* value) {
  if (graph.fused_types().Has(value->type)) return Accept();
  return Decline("{} is not fused", value->type);
}

bool ProvablyEqual(Dims a, Dims b) {
  return SameShape(a, b) && std::count(a.begin(), a.end(), TENON_UNKNOWN) == 0;
}

void Fuse(Graph& graph, const std::vector<Fusion>& fusions) {
  for (Node* node : graph.Nodes()) {
    for (size_t i = 0; i < fusions.size() && !node->removed();) {
      if (Node* replacement = Matcher(graph, fusions[i++], *node).Run()) {
        node = replacement;
        i = 0;
      }
    }
  }
}

}  // namespace tenon::kit
