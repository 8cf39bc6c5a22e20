#include "session/partitioner.h"

#include <queue>

namespace tenon::core {
namespace {

constexpr int kNone = Dependencies::kNone;

bool StandsAlone(const Owner& owner) {
  return owner.provider == Owner::kCore || owner.kernel != nullptr;
}

// Hands out nodes whose inputs are ready, earliest first. Each provider has a queue, and queue 0
// holds the nodes that stand alone.
class ReadyNodes {
 public:
  ReadyNodes(const Dependencies& dependencies, const std::vector<Owner>& owners,
             size_t provider_count)
      : owners_(owners),
        waiting_for_(owners.size()),
        readers_(owners.size()),
        queues_(provider_count + 1) {
    for (int node = 0; node < std::ssize(owners); ++node) {
      if (!dependencies.IsNeeded(node)) continue;
      for (const ValueId value : dependencies.ReadsOf(node)) {
        const int producer = dependencies.ProducerOf(value);
        if (producer == kNone) continue;
        readers_[producer].push_back(node);
        ++waiting_for_[node];
      }
      if (waiting_for_[node] == 0) Push(node);
    }
  }

  // Nodes that stand alone go first, since they may let a partition grow. kNone at the end.
  int NextQueue() const {
    if (!IsEmpty(0)) return 0;
    int next = kNone;
    for (int queue = 1; queue < std::ssize(queues_); ++queue) {
      if (IsEmpty(queue)) continue;
      if (next == kNone || queues_[queue].top() < queues_[next].top()) next = queue;
    }
    return next;
  }

  bool IsEmpty(int queue) const { return queues_[queue].empty(); }

  int Pop(int queue) {
    const int node = queues_[queue].top();
    queues_[queue].pop();
    for (const int reader : readers_[node]) {
      if (--waiting_for_[reader] == 0) Push(reader);
    }
    return node;
  }

 private:
  void Push(int node) {
    const Owner& owner = owners_[node];
    queues_[StandsAlone(owner) ? 0 : owner.provider + 1].push(node);
  }

  const std::vector<Owner>& owners_;
  std::vector<int> waiting_for_;
  std::vector<std::vector<int>> readers_;
  std::vector<std::priority_queue<int, std::vector<int>, std::greater<>>> queues_;
};

}  // namespace

std::vector<Partition> PartitionGraph(const Graph& graph, const std::vector<Owner>& owners,
                                      const Providers& providers) {
  std::vector<bool> computes_shapes;
  computes_shapes.reserve(owners.size());
  for (const Owner& owner : owners) {
    computes_shapes.push_back(!StandsAlone(owner) && providers[owner.provider]->computes_shapes());
  }
  const Dependencies dependencies(graph, computes_shapes);

  std::vector<Partition> partitions;
  std::vector<int> partition_of_node(owners.size(), kNone);
  ReadyNodes ready(dependencies, owners, providers.size());
  for (int queue = ready.NextQueue(); queue != kNone; queue = ready.NextQueue()) {
    Partition& partition = partitions.emplace_back();
    do {
      const int node = ready.Pop(queue);
      partition.owner = owners[node];
      partition_of_node[node] = static_cast<int>(partitions.size()) - 1;
    } while (queue != 0 && !ready.IsEmpty(queue));
  }

  std::vector<Subgraph> subgraphs = dependencies.Split(partition_of_node, partitions.size());
  for (size_t i = 0; i < partitions.size(); ++i) partitions[i].subgraph = std::move(subgraphs[i]);
  return partitions;
}

}  // namespace tenon::core
