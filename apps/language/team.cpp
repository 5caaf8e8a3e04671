#include "team.hpp"

#include <numeric>

#include <starling/effort.hpp>

namespace starling::language {
namespace {

std::vector<int> ranks_in(Range ranks) {
  std::vector<int> all(narrow<std::size_t>(ranks.size()));
  std::iota(all.begin(), all.end(), static_cast<int>(ranks.begin));
  return all;
}

}  // namespace

ColumnTeam::ColumnTeam(const World& world, Range ranks) : world_(world.subset(ranks_in(ranks))) {}

View<float> ColumnTeam::part_of(Range columns) {
  return {&parts_(columns.begin, 0), parts_.columns(), columns.size()};
}

void ColumnTeam::send(const Partition& columns, View<const float> mine, int receivers) {
  const bool receives = member() < receivers;
  if (receives) parts_.reshape(columns.total(), mine.rows());
  const auto whole = [](auto view) {
    return std::span(view.data(), narrow<std::size_t>(view.rows() * view.columns()));
  };
  std::vector<World::Outgoing> outgoing;
  std::vector<World::Incoming> incoming;
  for (int step = 1; step < size(); ++step) {
    const int other = (member() + step) % size();
    if (other < receivers) outgoing.push_back({std::as_bytes(whole(mine)), other});
    if (receives)
      incoming.push_back({std::as_writable_bytes(whole(part_of(columns[other]))), other});
  }
  world_.transfer(outgoing, incoming);
}

void ColumnTeam::join(const Partition& columns, View<const float> mine, View<float> all) {
  for (int other = 0; other < size(); ++other) {
    copy(other == member() ? mine : part_of(columns[other]),
         all.part({0, all.rows()}, columns[other]));
  }
}

void ColumnTeam::gather(const Partition& columns, View<const float> mine, View<float> all) {
  send(columns, mine, size());
  const Effort effort("copy", all.rows() * all.columns() * Index{sizeof(float)});
  join(columns, mine, all);
}

}  // namespace starling::language
