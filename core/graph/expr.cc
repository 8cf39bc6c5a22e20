#include "graph/expr.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

namespace tenon::core {
namespace {

using Op = ExprNode::Op;
using Term = ExprNode::Term;
using Terms = std::vector<Term>;

// As a bound, this (or its negative) stands for no bound at all.
constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();
// Limits the time and the recursion that any one operation takes.
constexpr size_t kMaxLength = 128;
// Arithmetic on larger numbers is likely to wrap at run time, which an expression does not model.
constexpr int64_t kMaxCoefficient = int64_t{1} << 40;
constexpr int64_t kFirstSymbol = -2;

struct Bounds {
  int64_t min;
  int64_t max;
};

int64_t Saturate(__int128 number) {
  return static_cast<int64_t>(std::clamp<__int128>(number, -kUnbounded, kUnbounded));
}

Bounds SumBounds(Bounds a, Bounds b) {
  return {std::min(a.min, b.min) == -kUnbounded ? -kUnbounded : Saturate(__int128{a.min} + b.min),
          std::max(a.max, b.max) == kUnbounded ? kUnbounded : Saturate(__int128{a.max} + b.max)};
}

Bounds ProductBounds(Bounds a, Bounds b) {
  const auto [min, max] =
      std::minmax({Saturate(__int128{a.min} * b.min), Saturate(__int128{a.min} * b.max),
                   Saturate(__int128{a.max} * b.min), Saturate(__int128{a.max} * b.max)});
  return {min, max};
}

// The caller rules out a zero divisor and overflow.
int64_t FloorQuotient(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Bounds QuotientBounds(Expr a, Expr b) {
  if (b.min() < 0) return {-kUnbounded, kUnbounded};
  const auto bound = [&](int64_t limit) {
    const bool unbounded = limit == kUnbounded || limit <= -kUnbounded;
    return unbounded ? Saturate(limit) : FloorQuotient(limit, std::max<int64_t>(b.min(), 1));
  };
  if (b.is_number()) return {bound(a.min()), bound(a.max())};
  return {std::min<int64_t>(bound(a.min()), 0), std::max<int64_t>(bound(a.max()), 0)};
}

bool Is(Expr expr, Op op) { return expr.is_symbolic() && SymbolTable::NodeOf(expr).op == op; }

Terms TermsOf(Expr expr) {
  if (expr.is_number()) return {{*expr.number(), {}}};
  if (Is(expr, Op::kSum)) return SymbolTable::NodeOf(expr).terms;
  return {{1, {expr}}};
}

// The operands of `expr` if it is an `op`, and otherwise just itself.
std::vector<Expr> Members(Expr expr, Op op) {
  return Is(expr, op) ? SymbolTable::NodeOf(expr).operands : std::vector{expr};
}

bool IsSmall(int64_t coefficient) {
  return -kMaxCoefficient <= coefficient && coefficient <= kMaxCoefficient;
}

// Whether a number or a sum may be taken apart into terms, which are then safe to compute with.
bool HasTerms(Expr expr) { return expr.is_known() && IsSmall(expr.number().value_or(0)); }

}  // namespace

// Brings expressions into their normal form, and interns them.
class Algebra {
 public:
  static bool Before(Expr a, Expr b) {
    return std::pair(a.is_symbolic(), a.value_) < std::pair(b.is_symbolic(), b.value_);
  }

  static int64_t Encode(Expr expr) { return kFirstSymbol - expr.value_; }

  static Expr Sum(Terms terms) {
    for (Term& term : terms) std::sort(term.factors.begin(), term.factors.end(), Before);
    std::sort(terms.begin(), terms.end(), [](const Term& a, const Term& b) {
      return std::lexicographical_compare(a.factors.begin(), a.factors.end(), b.factors.begin(),
                                          b.factors.end(), Before);
    });
    ExprNode node{.op = Op::kSum};
    for (Term& term : terms) {
      if (!node.terms.empty() && node.terms.back().factors == term.factors) {
        node.terms.back().coefficient += term.coefficient;
      } else {
        node.terms.push_back(std::move(term));
      }
    }
    std::erase_if(node.terms, [](const Term& term) { return term.coefficient == 0; });
    if (node.terms.empty()) return 0;
    const Term& last = node.terms.back();
    if (last.factors.empty()) return last.coefficient;
    if (node.terms.size() == 1 && last.coefficient == 1 && last.factors.size() == 1) {
      return last.factors[0];
    }

    Bounds total{0, 0};
    for (const Term& term : node.terms) {
      if (!IsSmall(term.coefficient)) return {};
      Bounds bounds{term.coefficient, term.coefficient};
      for (const Expr factor : term.factors) {
        bounds = ProductBounds(bounds, {factor.min(), factor.max()});
      }
      total = SumBounds(total, bounds);
    }
    SymbolTable& table = *last.factors[0].table_;
    return Intern(table, std::move(node), total);
  }

  // At least one operand is symbolic, and none is unknown.
  static Expr Apply(Op op, std::vector<Expr> operands, Bounds bounds) {
    SymbolTable& table = *std::max_element(operands.begin(), operands.end(), Before)->table_;
    return Intern(table, {.op = op, .operands = std::move(operands)}, bounds);
  }

  // For an operation that cares for neither the order nor the repetition of its operands.
  static Expr ApplyToSet(Op op, std::vector<Expr> operands, Bounds bounds) {
    std::sort(operands.begin(), operands.end(), Before);
    operands.erase(std::unique(operands.begin(), operands.end()), operands.end());
    return operands.size() == 1 ? operands[0] : Apply(op, std::move(operands), bounds);
  }

  static Expr Intern(SymbolTable& table, ExprNode node, Bounds bounds) {
    std::vector<int64_t> key{static_cast<int64_t>(node.op), node.value,
                             static_cast<int64_t>(node.axis)};
    const auto append = [&](const std::vector<Expr>& parts) {
      key.push_back(static_cast<int64_t>(parts.size()));
      for (const Expr part : parts) {
        key.insert(key.end(), {part.is_symbolic() ? 1 : 0, part.value_});
        node.length += part.is_symbolic() ? SymbolTable::NodeOf(part).length : 1;
      }
    };
    append(node.operands);
    for (const Term& term : node.terms) {
      key.push_back(term.coefficient);
      append(term.factors);
    }
    if (node.length > kMaxLength) return {};
    node.min = Saturate(bounds.min);
    node.max = Saturate(bounds.max);
    const auto [entry, is_new] = table.index_.try_emplace(std::move(key), table.nodes_.size());
    if (is_new) table.nodes_.push_back(std::move(node));
    return {&table, entry->second};
  }
};

namespace {

// Divides the terms of both by every number and factor that they all share.
void CancelCommonFactors(Terms& numerator, Terms& denominator) {
  std::vector<Term*> terms;
  for (Term& term : numerator) terms.push_back(&term);
  for (Term& term : denominator) terms.push_back(&term);

  int64_t divisor = 0;
  for (const Term* term : terms) divisor = std::gcd(divisor, term->coefficient);
  for (Term* term : terms) term->coefficient /= divisor;

  for (const Expr factor : std::vector(denominator[0].factors)) {
    const auto find = [&](Term* term) {
      return std::find(term->factors.begin(), term->factors.end(), factor);
    };
    if (std::all_of(terms.begin(), terms.end(),
                    [&](Term* term) { return find(term) != term->factors.end(); })) {
      for (Term* term : terms) term->factors.erase(find(term));
    }
  }
}

// Whether a <= b, provably.
bool AtMost(Expr a, Expr b) {
  if (a == b || a.max() <= b.min()) return true;
  for (const Expr low : Members(a, Op::kMin)) {
    for (const Expr high : Members(b, Op::kMax)) {
      if ((high - low).min() >= 0) return true;
    }
  }
  return false;
}

std::vector<Expr> JoinMembers(Expr a, Expr b, Op op) {
  std::vector<Expr> members = Members(a, op);
  for (const Expr member : Members(b, op)) members.push_back(member);
  return members;
}

// The parts of `expr` of which one is zero whenever it is, and the other way round. Empty if there
// are none.
std::vector<Expr> ZeroParts(Expr expr) {
  if (!expr.is_symbolic()) return {};
  const ExprNode& node = SymbolTable::NodeOf(expr);
  if (node.op == Op::kSum && node.terms.size() == 1) return node.terms[0].factors;
  if (node.op == Op::kBroadcast || (node.op == Op::kMin && node.min >= 0)) return node.operands;
  return {};
}

}  // namespace

int64_t Expr::min() const {
  if (is_symbolic() && SymbolTable::NodeOf(*this).min != -kUnbounded) {
    return SymbolTable::NodeOf(*this).min;
  }
  return number().value_or(std::numeric_limits<int64_t>::min());
}

int64_t Expr::max() const {
  return is_symbolic() ? SymbolTable::NodeOf(*this).max : number().value_or(kUnbounded);
}

Expr operator+(Expr a, Expr b) {
  if (a.is_number() && b.is_number()) {
    int64_t sum = 0;
    return __builtin_add_overflow(*a.number(), *b.number(), &sum) ? Expr() : sum;
  }
  if (!HasTerms(a) || !HasTerms(b)) return {};
  Terms terms = TermsOf(a);
  for (Term& term : TermsOf(b)) terms.push_back(std::move(term));
  return Algebra::Sum(std::move(terms));
}

Expr operator-(Expr a, Expr b) { return a + b * -1; }

Expr operator*(Expr a, Expr b) {
  int64_t product = 0;
  if (a.is_number() && b.is_number()) {
    return __builtin_mul_overflow(*a.number(), *b.number(), &product) ? Expr() : product;
  }
  if (!HasTerms(a) || !HasTerms(b)) return {};
  const Terms left = TermsOf(a);
  const Terms right = TermsOf(b);
  if (left.size() * right.size() > kMaxLength) return {};
  Terms terms;
  for (const Term& x : left) {
    for (const Term& y : right) {
      if (__builtin_mul_overflow(x.coefficient, y.coefficient, &product)) return {};
      if (!IsSmall(product)) return {};
      Term& term = terms.emplace_back(Term{product, x.factors});
      term.factors.insert(term.factors.end(), y.factors.begin(), y.factors.end());
    }
  }
  return Algebra::Sum(std::move(terms));
}

Expr FloorDiv(Expr a, Expr b) {
  if (b == 0) return {};
  if (b == -1) return a * -1;
  if (a.is_number() && b.is_number()) return FloorQuotient(*a.number(), *b.number());
  if (!HasTerms(a) || !HasTerms(b)) return {};
  if (a == b) return 1;
  if (a == 0) return 0;

  Terms numerator = TermsOf(a);
  Terms denominator = TermsOf(b);
  CancelCommonFactors(numerator, denominator);
  b = Algebra::Sum(std::move(denominator));
  if (b.is_number() && b.min() < 0) return FloorDiv(Algebra::Sum(numerator) * -1, b * -1);

  // floor((k * whole + rest) / k) = whole + floor(rest / k)
  Terms whole;
  if (const std::optional<int64_t> k = b.number()) {
    for (Term& term : numerator) {
      if (!term.factors.empty() && term.coefficient % *k != 0) continue;
      whole.push_back({FloorQuotient(term.coefficient, *k), term.factors});
      term.coefficient -= whole.back().coefficient * *k;
    }
  }
  a = Algebra::Sum(std::move(numerator));
  if (!a.is_known() || !b.is_known()) return {};
  const Bounds bounds = QuotientBounds(a, b);
  const Expr rest =
      bounds.min == bounds.max ? Expr(bounds.min) : Algebra::Apply(Op::kFloorDiv, {a, b}, bounds);
  return Algebra::Sum(std::move(whole)) + rest;
}

Expr CeilDiv(Expr a, Expr b) {
  return b.min() >= 0 ? FloorDiv(a - 1, b) + 1 : FloorDiv(a * -1, b) * -1;
}

Expr TruncDiv(Expr a, Expr b) {
  if (b.min() >= 0) return FloorDiv(Max(a, 0), b) - FloorDiv(Max(a * -1, 0), b);
  return b.max() <= 0 && (b * -1).min() >= 0 ? TruncDiv(a, b * -1) * -1 : Expr();
}

Expr Min(Expr a, Expr b) {
  if (!a.is_known() || !b.is_known()) return {};
  if (AtMost(a, b)) return a;
  if (AtMost(b, a)) return b;
  return Algebra::ApplyToSet(Op::kMin, JoinMembers(a, b, Op::kMin),
                             {std::min(a.min(), b.min()), std::min(a.max(), b.max())});
}

Expr Max(Expr a, Expr b) {
  if (!a.is_known() || !b.is_known()) return {};
  if (AtMost(b, a)) return a;
  if (AtMost(a, b)) return b;
  return Algebra::ApplyToSet(Op::kMax, JoinMembers(a, b, Op::kMax),
                             {std::max(a.min(), b.min()), std::max(a.max(), b.max())});
}

Expr Broadcast(Expr a, Expr b) {
  if (a.max() < 0 || b.max() < 0) return {};
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_number()) return b.is_number() ? Expr() : a;
  if (b.is_number()) return b;
  if (!a.is_known() || !b.is_known()) return {};

  // x and min(x, 512), as a table of positions gives, broadcast only where they are equal.
  const std::vector<Expr> all = JoinMembers(a, b, Op::kBroadcast);
  std::vector<Expr> members = all;
  std::erase_if(members, [&](Expr member) {
    const std::vector<Expr> parts = Members(member, Op::kMin);
    return parts.size() == 2 && parts[0].min() > 1 && parts[0].is_number() &&
           std::find(all.begin(), all.end(), parts[1]) != all.end();
  });
  return Algebra::ApplyToSet(Op::kBroadcast, std::move(members), {0, std::max(a.max(), b.max())});
}

Expr Select(Expr condition, Expr a, Expr b) {
  if (condition.min() > 0 || condition.max() < 0 || a == b) return a;
  if (condition == 0) return b;
  if (!condition.is_known() || !a.is_known() || !b.is_known()) return {};
  return Algebra::Apply(Op::kSelect, {condition, a, b},
                        {std::min(a.min(), b.min()), std::max(a.max(), b.max())});
}

bool ZeroImpliesZero(Expr a, Expr b) {
  if (a == b || b == 0 || a.min() > 0 || a.max() < 0) return true;
  if (const std::vector<Expr> parts = ZeroParts(a); !parts.empty()) {
    return std::all_of(parts.begin(), parts.end(), [&](Expr x) { return ZeroImpliesZero(x, b); });
  }
  if (Is(b, Op::kFloorDiv)) return ZeroImpliesZero(a, SymbolTable::NodeOf(b).operands[0]);
  const std::vector<Expr> parts = ZeroParts(b);
  return std::any_of(parts.begin(), parts.end(), [&](Expr y) { return ZeroImpliesZero(a, y); });
}

int64_t EncodeDim(Expr dim) {
  if (dim.is_symbolic()) return Algebra::Encode(dim);
  return dim.min() >= 0 ? dim.min() : TENON_UNKNOWN;
}

Expr SymbolTable::Leaf(ValueId value, size_t axis) {
  return Algebra::Intern(*this, {.op = Op::kLeaf, .value = value, .axis = axis}, {0, kMaxElements});
}

Expr SymbolTable::DecodeDim(int64_t dim) {
  if (dim >= 0) return dim;
  const int64_t index = kFirstSymbol - dim;
  return index >= 0 && std::cmp_less(index, nodes_.size()) ? Expr(this, index) : Expr();
}

}  // namespace tenon::core
