#include "kit/inquiry.h"

#include <vector>

namespace tenon::kit {
namespace {

class Inquiry {
 public:
  Inquiry(const Question& question, plugin::Selection& selection)
      : question_(question), selection_(selection) {}

  Status Settle(std::span<const size_t> nodes) {
    if (!nodes.empty()) Sift(nodes);
    if (questions_ > 1) RefuseMisfits();
    // A want of memory says nothing about a node.
    if (out_of_memory_) return Status::OutOfMemory();
    for (const size_t node : accepted_) selection_.Take(node);
    return {};
  }

 private:
  Status Ask(std::span<const size_t> nodes) {
    ++questions_;
    if (out_of_memory_) return {};
    Status answer = question_(nodes);
    out_of_memory_ = !answer.ok() && answer.code() == ErrorCode::kOutOfMemory;
    return answer;
  }

  void Sift(std::span<const size_t> nodes) {
    if (const Status answer = Ask(nodes); answer.ok()) {
      accepted_.insert(accepted_.end(), nodes.begin(), nodes.end());
    } else if (nodes.size() == 1) {
      selection_.Refuse(nodes[0], answer.message());
    } else {
      Sift(nodes.first(nodes.size() / 2));
      Sift(nodes.subspan(nodes.size() / 2));
    }
  }

  // Nodes that pass apart can fail together: a compiler is told the shapes at a model's border, but
  // has to work out those inside it.
  void RefuseMisfits() {
    size_t good = 0;  // So many of the first nodes pass together.
    while (good < accepted_.size()) {
      Status answer = Ask(accepted_);
      if (answer.ok()) return;
      for (size_t bad = accepted_.size(); bad - good > 1;) {
        const size_t middle = (good + bad) / 2;
        if (Status status = Ask(std::span(accepted_).first(middle)); status.ok()) {
          good = middle;
        } else {
          bad = middle;
          answer = std::move(status);
        }
      }
      selection_.Refuse(accepted_[good], answer.message());
      accepted_.erase(accepted_.begin() + static_cast<ptrdiff_t>(good));
    }
  }

  const Question& question_;
  plugin::Selection& selection_;
  std::vector<size_t> accepted_;
  size_t questions_ = 0;
  bool out_of_memory_ = false;
};

}  // namespace

Status SelectByAsking(std::span<const size_t> candidates, const Question& question,
                      plugin::Selection& selection) {
  return Inquiry(question, selection).Settle(candidates);
}

}  // namespace tenon::kit
