#include "verify/differences.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "error.h"
#include "text.h"

namespace tenon::cli::verify {
namespace {

using Span = std::span<const std::string>;

NameSet Union(Span some, Span others = {}) {
  NameSet all(some.begin(), some.end());
  all.insert(others.begin(), others.end());
  return all;
}

bool Has(Span names, const std::string& name) { return std::ranges::count(names, name) > 0; }

ElementType ParseFloatType(const char* flag, const std::string& name) {
  Names known;
  for (int32_t number = 1; number < 64; ++number) {
    const auto type = static_cast<ElementType>(number);
    if (KindOf(type) != Kind::kFloat && KindOf(type) != Kind::kComplex) continue;
    if (known.emplace_back(NameOf(type)) == name) return type;
  }
  Fail<UsageError>("{}: expected one of the types {}, found {}", flag, Join(known), Quoted(name));
}

std::map<ElementType, double> ParseBounds(const char* flag, Span arguments) {
  std::map<ElementType, double> bounds;
  for (const std::string& argument : arguments) {
    const Names parts = Split(argument, "=");
    const std::string_view text = parts.back();
    double bound = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), bound);
    if (parts.size() > 2 || error != std::errc() || end != text.end() || !std::isfinite(bound) ||
        bound < 0) {
      Fail<UsageError>("{}: expected [TYPE=]NUMBER, with 0 or more, found {}", flag,
                       Quoted(argument));
    }
    bounds[parts.size() == 2 ? ParseFloatType(flag, parts[0]) : ElementType::kUndefined] = bound;
  }
  return bounds;
}

}  // namespace

Tolerances::Tolerances(Span relative, Span absolute)
    : relative_(ParseBounds("--rtol", relative)), absolute_(ParseBounds("--atol", absolute)) {}

Tolerance Tolerances::For(const Dataflow& graph, const std::string& name,
                          const Array& value) const {
  const ElementType type = graph.PrecisionOf(name, InnermostType(value));
  Tolerance tolerance = DefaultTolerance(type);
  for (const ElementType key : {ElementType::kUndefined, type}) {
    if (relative_.contains(key)) tolerance.relative = relative_.at(key);
    if (absolute_.contains(key)) tolerance.absolute = absolute_.at(key);
  }
  return tolerance;
}

std::vector<DifferenceSearch::Checked> DifferenceSearch::Check(Span names, const NameSet& borders) {
  const Names replaced_names = graph_.Behind(names, borders).borders;
  Arrays given = subject_.get(graph_.InOrder(Union(names, replaced_names)));
  Arrays replaced;
  for (const std::string& name : replaced_names) replaced.insert(given.extract(name));
  const Arrays recomputed = sessions_.RunReference(names, replaced);
  given.merge(replaced);
  std::vector<Checked> results;
  for (const std::string& name : names) {
    Array& value = given.at(name);
    const Array& other = recomputed.at(name);
    const Tolerance tolerance = tolerances_.For(graph_, name, other);
    Comparison comparison =
        subject_.is_expected ? Compare(other, value, tolerance) : Compare(value, other, tolerance);
    results.push_back({name, std::move(value), std::move(comparison)});
  }
  return results;
}

void DifferenceSearch::Locate(Names targets, std::span<const NameSet> levels, bool differ,
                              std::vector<Finding>& findings) {
  Finding finding{.value = targets.front(), .region = graph_.Behind(targets, {})};
  for (const NameSet& level : levels) {
    Names names = finding.region.values;
    const NameSet wanted = Union(targets);
    std::erase_if(
        names, [&](const auto& name) { return !level.contains(name) && !wanted.contains(name); });
    if (finding.comparison && names.size() == targets.size()) continue;
    const NameSet borders = Union(finding.region.borders);
    if (std::optional<Finding> wrong = FirstWrong(names, borders)) {
      finding = *std::move(wrong);
      differ = true;
    } else if (!differ) {
      continue;
    } else if (std::vector<Finding> drift = FindDrift(names, targets, borders); !drift.empty()) {
      findings = std::move(drift);
      return;
    } else {
      // Looking made the error go away.
      if (!finding.comparison) finding = FirstWrong(targets, {}).value_or(finding);
      if (!finding.comparison) return;
      Bisect(names, finding);
      if (finding.region.nodes.size() > 1) finding.kind = Finding::Kind::kWrongAsGroup;
    }
    targets = {finding.value};
    findings = {finding};
  }
}

std::optional<Finding> DifferenceSearch::FirstWrong(const Names& names, NameSet borders) {
  borders.insert(names.begin(), names.end());
  size_t most = names.size();
  for (Span rest = names; !rest.empty();) {
    const Span batch = sessions_.Batch(rest.first(std::min(most, rest.size())));
    try {
      for (const auto& [name, value, comparison] : Check(batch, borders)) {
        if (!comparison.agrees()) {
          return Finding{.value = name,
                         .region = graph_.Behind({&name, 1}, borders),
                         .comparison = comparison};
        }
        own_errors_[name] = comparison;
      }
      rest = rest.subspan(batch.size());
    } catch (const ReferenceError&) {
      // A wrong shape or index stops the nodes that read it. A batch of one replaces only values
      // that were found right.
      if (batch.size() == 1) throw;
      most = batch.size() / 2;
    }
  }
  return std::nullopt;
}

std::vector<Finding> DifferenceSearch::FindDrift(const Names& names, const Names& targets,
                                                 const NameSet& borders) {
  const NameSet all_borders = Union(names, graph_.InOrder(borders));
  const auto finding = [&](Finding::Kind kind, const std::string& name, const Comparison& result) {
    return Finding{kind, name, graph_.Behind({&name, 1}, all_borders), result};
  };
  for (Span rest = names; !rest.empty();) {
    const Span batch = sessions_.Batch(rest);
    rest = rest.subspan(batch.size());
    std::vector<Checked> wrong = Check(graph_.InOrder(Union(batch, targets)), borders);
    std::erase_if(wrong, [](const Checked& one) { return one.comparison.agrees(); });
    if (std::ranges::none_of(wrong, [&](const Checked& one) { return Has(targets, one.name); })) {
      break;
    }
    const Checked& first = wrong.front();
    if (!Has(batch, first.name)) continue;
    std::vector findings{finding(Finding::Kind::kDrift, first.name, first.comparison)};
    double largest = 0;
    for (const std::string& name : graph_.Behind({&first.name, 1}, borders).values) {
      if (!Has(names, name) || own_errors_[name].relative_error <= largest) continue;
      largest = own_errors_[name].relative_error;
      findings.resize(1);
      findings.push_back(finding(Finding::Kind::kLargestError, name, own_errors_[name]));
    }
    return findings;
  }
  return {};
}

void DifferenceSearch::Bisect(Span names, Finding& finding) {
  for (const Span half : {names.first(names.size() / 2), names.subspan(names.size() / 2)}) {
    Names inner(half.begin(), half.end());
    std::erase_if(inner, [&](const std::string& name) {
      return !Has(finding.region.values, name) || name == finding.value;
    });
    if (inner.empty() || bisections_left_ == 0) continue;
    --bisections_left_;
    if (std::optional<Finding> wrong = FirstWrong(graph_.InOrder(Union(inner, {&finding.value, 1})),
                                                  Union(finding.region.borders))) {
      finding = *std::move(wrong);
    } else if (inner.size() > 1) {
      Bisect(inner, finding);
    }
  }
}

}  // namespace tenon::cli::verify
