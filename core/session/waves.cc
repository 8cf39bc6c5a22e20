#include "session/waves.h"

#include <algorithm>
#include <set>

namespace tenon::core {
namespace {

// No memory is reused within a wave, so a long branch is cut.
constexpr size_t kLongestStrand = 8;
constexpr size_t kNone = SIZE_MAX;

class Arranger {
 public:
  explicit Arranger(const Program& program)
      : steps_(program.steps),
        producers_(program.slots.size(), kNone),
        reader_counts_(steps_.size()),
        places_(steps_.size()) {
    for (size_t i = 0; i < steps_.size(); ++i) {
      for (const size_t producer : ProducersOf(steps_[i])) ++reader_counts_[producer];
      for (const ValueId output : steps_[i].outputs) {
        if (output != kNoValue) producers_[output] = i;
      }
    }
  }

  using Strand = std::vector<size_t>;

  // Each step goes into the earliest wave that it can.
  std::vector<std::vector<Strand>> Arrange() && {
    for (size_t i = 0; i < steps_.size(); ++i) {
      size_t wave = 0;
      std::vector<size_t> latest;
      for (const size_t producer : ProducersOf(steps_[i])) {
        if (places_[producer].wave + 1 > wave) latest.clear();
        wave = std::max(wave, places_[producer].wave + 1);
        if (places_[producer].wave + 1 == wave) latest.push_back(producer);
      }
      if (latest.size() == 1 && CanFollow(steps_[i], latest[0])) {
        places_[i] = places_[latest[0]];
      } else {
        waves_.resize(std::max(waves_.size(), wave + 1));
        places_[i] = {wave, waves_[wave].size()};
        waves_[wave].emplace_back();
      }
      StrandOf(i).push_back(i);
    }
    return std::move(waves_);
  }

 private:
  struct Place {
    size_t wave;
    size_t strand;
  };

  Strand& StrandOf(size_t step) { return waves_[places_[step].wave][places_[step].strand]; }

  std::set<size_t> ProducersOf(const Step& step) const {
    std::set<size_t> producers;
    for (const Step::Input& input : step.inputs) {
      if (input.value != kNoValue) producers.insert(producers_[input.value]);
    }
    producers.erase(kNone);
    return producers;
  }

  // A strand ends where it forks, and where a stage must end.
  bool CanFollow(const Step& step, size_t producer) {
    const auto is_read_in_prepare = [&](const Step::Input& input) {
      return input.read_in_prepare && producers_[input.value] == producer;
    };
    return reader_counts_[producer] == 1 && StrandOf(producer).size() < kLongestStrand &&
           !steps_[producer].shapes_from_run &&
           std::ranges::none_of(step.inputs, is_read_in_prepare);
  }

  const std::vector<Step>& steps_;
  std::vector<size_t> producers_;      // By ValueId.
  std::vector<size_t> reader_counts_;  // By step, as is the next.
  std::vector<Place> places_;
  std::vector<std::vector<Strand>> waves_;
};

}  // namespace

void ArrangeInWaves(Program& program) {
  std::vector<Step> ordered;
  for (const std::vector<Arranger::Strand>& strands : Arranger(program).Arrange()) {
    Wave bounds{ordered.size()};
    size_t working_strands = 0;
    for (const Arranger::Strand& strand : strands) {
      const auto works = [&](size_t step) { return program.steps[step].formula == nullptr; };
      if (std::ranges::any_of(strand, works)) ++working_strands;
      for (const size_t step : strand) ordered.push_back(std::move(program.steps[step]));
      bounds.push_back(ordered.size());
    }
    if (working_strands > 1) program.waves.push_back(std::move(bounds));
  }
  program.steps = std::move(ordered);
}

}  // namespace tenon::core
