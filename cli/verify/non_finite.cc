#include "verify/non_finite.h"

#include <algorithm>
#include <cmath>

namespace tenon::cli::verify {
namespace {

class Tracer {
 public:
  Tracer(Sessions& sessions, const Names& outputs) : sessions_(sessions) {
    const Region all = graph_.Behind(outputs, {});
    borders_.insert(all.values.begin(), all.values.end());
    Survey(all.values);
  }

  // The first node that makes what reaches `values`, or else the first that takes it in.
  std::optional<Finding> Trace(const Names& values, NonFinite kind) {
    const auto holds = [&](const std::string& name) { return found_[{name, kind}].count > 0; };
    NameSet seen;
    NameSet starts;  // They hold it, and got it from no other node.
    Names sources;
    for (Names pending = values; !pending.empty();) {
      const std::string name = std::move(pending.back());
      pending.pop_back();
      if (!holds(name) || !seen.insert(name).second) continue;
      const Region region = RegionOf(name);
      pending.insert(pending.end(), region.borders.begin(), region.borders.end());
      if (std::ranges::any_of(region.borders, holds)) continue;
      starts.insert(name);
      sources.insert(sources.end(), region.sources.begin(), region.sources.end());
    }
    Survey(sources);
    std::optional<Finding> taken_in;
    for (const std::string& name : graph_.InOrder(starts)) {
      Finding finding{
          .kind = kind == NonFinite::kNan ? Finding::Kind::kNan : Finding::Kind::kInfinity,
          .value = name,
          .region = RegionOf(name),
          .census = found_[{name, kind}]};
      const Names& read = finding.region.sources;
      const NodeReport* const node = graph_.ProducerOf(name);
      if (node == nullptr || node->op_type == "Constant" || node->op_type == "ConstantOfShape") {
        finding.source = name;
      } else if (const auto source = std::ranges::find_if(read, holds); source != read.end()) {
        finding.source = *source;
      } else {
        return finding;
      }
      if (!taken_in) taken_in = std::move(finding);
    }
    return taken_in;
  }

 private:
  Region RegionOf(const std::string& name) const { return graph_.Behind({&name, 1}, borders_); }

  void Survey(Names names) {
    std::erase_if(names, [&](const std::string& name) { return !surveyed_.insert(name).second; });
    for (std::span<const std::string> rest = names; !rest.empty();) {
      const auto batch = sessions_.Batch(rest);
      rest = rest.subspan(batch.size());
      for (const auto& [name, array] : sessions_.RunReference(batch)) {
        for (const NonFinite kind : {NonFinite::kNan, NonFinite::kInfinity}) {
          found_[{name, kind}] = TakeCensus(array, kind);
        }
      }
    }
  }

  Sessions& sessions_;
  const Dataflow& graph_ = sessions_.graph();
  NameSet borders_;
  NameSet surveyed_;
  std::map<std::pair<std::string, NonFinite>, Census> found_;
};

}  // namespace

Census TakeCensus(const Array& array, NonFinite kind) {
  Census census;
  for (size_t i = 0; i < array.items.size(); ++i) {
    Census part = TakeCensus(array.items[i], kind);
    part.first.insert(part.first.begin(), static_cast<int64_t>(i));
    if (census.count == 0 && part.count > 0) census.first = std::move(part.first);
    census.count += part.count;
  }
  if (KindOf(array.type) != Kind::kFloat && KindOf(array.type) != Kind::kComplex) return census;
  for (int64_t i = 0, length = array.length(); i < length; ++i) {
    const double value = NearestDouble(array, i);
    if (kind == NonFinite::kNan ? !std::isnan(value) : !std::isinf(value)) continue;
    if (census.count++ == 0) census.first = array.PlaceOf(i);
  }
  return census;
}

std::vector<Finding> TraceNonFinite(Sessions& sessions, const Names& outputs, NonFinite kind) {
  Tracer tracer(sessions, outputs);
  const std::optional<Finding> origin = tracer.Trace(outputs, kind);
  if (!origin) return {};
  if (kind == NonFinite::kInfinity || !origin->source.empty()) return {*origin};
  const std::optional<Finding> cause = tracer.Trace(origin->region.borders, NonFinite::kInfinity);
  if (!cause) return {*origin};
  return {*origin, *cause};
}

}  // namespace tenon::cli::verify
