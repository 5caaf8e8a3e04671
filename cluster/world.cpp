#include <starling/bytes.hpp>
#include <starling/world.hpp>

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <numeric>
#include <optional>

#include <starling/exact_sum.hpp>
#include <starling/timeline.hpp>

#include "transport.hpp"

namespace starling {
namespace {

/// Where a rank stands in a broadcast. Places are counted from the root, and a relay passes one
/// piece on while it receives the next.
struct Relay {
  int parent = 0;
  std::vector<int> children;
  Index piece = 0;
};

Relay relay_at(int place, int ranks, Index bytes) {
  constexpr Index shortest_piece = Index{16} << 10;
  constexpr Index longest_piece = Index{1} << 20;
  // A long message goes down a chain, in which every link and every cable between two switches
  // carries it once. The pieces are many against the ranks, so that the chain is soon full.
  if (ranks > 2 && bytes >= ranks * shortest_piece) {
    Relay relay{place - 1, {}, std::clamp(bytes / (8 * ranks), shortest_piece, longest_piece)};
    if (place + 1 < ranks) relay.children.push_back(place + 1);
    return relay;
  }
  // A short one goes down a binomial tree: a rank hears from the rank that lacks its lowest set
  // bit, and tells those that add a lower one, the farthest first.
  const int reach = place == 0 ? ranks : place & -place;
  Relay relay{place - reach, {}, longest_piece};
  for (int step = 1; step < reach && place + step < ranks; step *= 2) {
    relay.children.insert(relay.children.begin(), place + step);
  }
  return relay;
}

template <class T>
std::span<T> slice(std::span<T> values, Range range) {
  return values.subspan(narrow<std::size_t>(range.begin), narrow<std::size_t>(range.size()));
}

/// The start of a long message travels by itself. Until it is there, the receiver is waiting for
/// the sender and not for the link.
std::size_t head_of(std::span<const std::byte> message) {
  constexpr std::size_t longest_in_one = 8 << 10;
  return message.size() <= longest_in_one ? message.size() : 64;
}

void require_rank(int rank, int ranks) {
  if (rank < 0 || rank >= ranks) throw Error(fmt::format("there is no rank {}", rank));
}

}  // namespace

World::World(Transport& transport)
    : transport_(&transport), members_(transport.size()), rank_(transport.rank()) {
  std::iota(members_.begin(), members_.end(), 0);
}

int World::ranks_on_host() const {
  return transport_->host().ranks;
}

World World::subset(std::span<const int> ranks) const {
  const auto self = std::ranges::find(ranks, rank_);
  if (self == ranks.end()) throw Error("a subset of the world must contain the rank that makes it");
  World part = *this;
  part.rank_ = static_cast<int>(self - ranks.begin());
  part.members_.clear();
  for (const int rank : ranks) {
    require_rank(rank, size());
    part.members_.push_back(members_[rank]);
  }
  return part;
}

World World::first(int count) const {
  std::vector<int> ranks(count);
  std::iota(ranks.begin(), ranks.end(), 0);
  return subset(ranks);
}

void World::require_count(Index actual, Index expected) {
  if (actual != expected) {
    throw Error(fmt::format("a buffer or message has length {}, not {}", actual, expected));
  }
}

void World::require_shares(const Partition& shares) const {
  if (shares.parts() != size()) {
    throw Error(fmt::format("a partition has {} parts for {} ranks", shares.parts(), size()));
  }
}

void World::transfer(const std::vector<Outgoing>& outgoing,
                     const std::vector<Incoming>& incoming) const {
  std::optional<PhaseScope> phase(Phase::communicate);
  for (const auto& message : outgoing) require_rank(message.to, size());
  for (const auto& message : incoming) require_rank(message.from, size());

  Transport::Requests heads;
  Transport::Requests rest;
  for (const auto& [bytes, from] : incoming) {
    transport_->start_receive(bytes.first(head_of(bytes)), members_[from], Channel::world, heads);
    transport_->start_receive(bytes.subspan(head_of(bytes)), members_[from], Channel::world, rest);
  }
  for (const auto& [bytes, to] : outgoing) {
    transport_->start_send(bytes.first(head_of(bytes)), members_[to], Channel::world, rest);
    transport_->start_send(bytes.subspan(head_of(bytes)), members_[to], Channel::world, rest);
  }
  if (!heads.empty()) {
    phase.emplace(Phase::wait);
    transport_->wait(heads, incoming.size() == 1 && outgoing.empty());
    phase.emplace(Phase::communicate);
  }
  transport_->wait(rest);
}

Index World::receive_count(int from) const {
  Index count = 0;
  transfer({}, {{std::as_writable_bytes(std::span(&count, 1)), from}});
  return count;
}

Partition World::shares_of(Index mine) const {
  std::vector<Index> sizes(size(), mine);
  all_gather_in_place(sizes, Partition(size(), size()));
  return Partition::of_sizes(sizes);
}

void World::barrier() const {
  const PhaseScope phase(Phase::wait);
  shares_of(0);
}

void World::broadcast_texts(std::vector<std::string>& texts, int root) const {
  ByteWriter writer;
  for (const std::string& text : texts) writer.put_all(text);
  Bytes packed = writer.take();
  broadcast(packed, root);
  texts.clear();
  for (ByteReader reader(packed); !reader.done();) texts.push_back(reader.get_string());
}

void World::broadcast_bytes(std::span<std::byte> bytes, int root) const {
  require_rank(root, size());
  const Range whole{0, std::ssize(bytes)};
  const Relay relay = relay_at((rank_ - root + size()) % size(), size(), whole.end);
  const auto piece = [&](Index begin) {
    return slice(bytes, Range{begin, begin + relay.piece}.within(whole));
  };
  for (Index begin = 0; begin < whole.end + relay.piece; begin += relay.piece) {
    std::vector<Outgoing> outgoing;
    std::vector<Incoming> incoming;
    if (rank_ != root) incoming.push_back({piece(begin), (root + relay.parent) % size()});
    outgoing.reserve(relay.children.size());
    for (const int child : relay.children) {
      outgoing.push_back({piece(begin - relay.piece), (root + child) % size()});
    }
    transfer(outgoing, incoming);
  }
}

void World::scatter_bytes(std::span<const std::byte> all, const Partition& shares,
                          std::span<std::byte> mine, int root) const {
  require_shares(shares);
  std::vector<Outgoing> outgoing;
  if (rank_ == root) {
    require_count(std::ssize(all), shares.total());
    for (int to = 0; to < size(); ++to) outgoing.push_back({slice(all, shares[to]), to});
  }
  transfer(outgoing, {{mine, root}});
}

void World::gather_bytes(std::span<const std::byte> mine, const Partition& shares,
                         std::span<std::byte> all, int root) const {
  std::vector<Incoming> incoming;
  if (rank_ == root) {
    for (int from = 0; from < size(); ++from) incoming.push_back({slice(all, shares[from]), from});
  }
  transfer({{mine, root}}, incoming);
}

// Bruck's algorithm: the run of shares that a rank holds, starting at its own, doubles each step.
void World::all_gather_bytes(std::span<std::byte> all, const Partition& shares) const {
  require_shares(shares);
  require_count(std::ssize(all), shares.total());
  const auto run = [&](int first, int count) {
    const int wrapped = first + count - size();
    const Range tail{shares[first].begin, shares[std::min(first + count, size()) - 1].end};
    return std::pair{slice(all, tail), slice(all, {0, wrapped > 0 ? shares[wrapped - 1].end : 0})};
  };
  for (int held = 1; held < size(); held *= 2) {
    const int count = std::min(held, size() - held);
    const int to = (rank_ - held + size()) % size();
    const int from = (rank_ + held) % size();
    const auto [sent, sent_wrapped] = run(rank_, count);
    const auto [received, received_wrapped] = run(from, count);
    transfer({{sent, to}, {sent_wrapped, to}}, {{received, from}, {received_wrapped, from}});
  }
}

void World::exchange_halo_bytes(std::span<std::byte> bytes, const Partition& shares,
                                Index halo) const {
  require_shares(shares);
  const Range held = shares.with_halo(rank_, halo);
  require_count(std::ssize(bytes), held.size());
  std::vector<Outgoing> outgoing;
  std::vector<Incoming> incoming;
  for (int other = 0; other < size(); ++other) {
    if (other == rank_) continue;
    const Range theirs = shares.with_halo(other, halo).within(shares[rank_]);
    const Range ours = shares[other].within(held);
    outgoing.push_back({slice(bytes, theirs.shifted(-held.begin)), other});
    incoming.push_back({slice(bytes, ours.shifted(-held.begin)), other});
  }
  transfer(outgoing, incoming);
}

std::vector<Bytes> World::all_to_all(const std::vector<Bytes>& messages) const {
  require_count(std::ssize(messages), size());
  // The lengths travel by Bruck's algorithm, so that ranks with nothing for each other trade no
  // message. The one in place i has i ranks to go, and covers one bit of that in each round.
  std::vector<Index> lengths(size());
  for (int i = 0; i < size(); ++i) lengths[i] = std::ssize(messages[(rank_ + i) % size()]);
  for (int bit = 1; bit < size(); bit *= 2) {
    std::vector<Index> sent;
    for (int i = bit; i < size(); i = (i + 1) | bit) sent.push_back(lengths[i]);
    std::vector<Index> received(sent.size());
    exchange(sent, (rank_ + bit) % size(), received, (rank_ - bit + size()) % size());
    for (int i = bit; const Index length : received) {
      lengths[i] = length;
      i = (i + 1) | bit;
    }
  }
  std::vector<Bytes> arrived(size());
  std::vector<Outgoing> outgoing;
  std::vector<Incoming> incoming;
  for (int i = 0; i < size(); ++i) {
    const int to = (rank_ + i) % size();
    const int from = (rank_ - i + size()) % size();
    arrived[from].resize(narrow<std::size_t>(lengths[i]));
    outgoing.push_back({messages[to], to});
    incoming.push_back({arrived[from], from});
  }
  transfer(outgoing, incoming);
  return arrived;
}

// Each rank adds up one share of the elements, and the shares are then gathered.
template <class T>
void World::sum_in_rank_order(std::span<T> values) const {
  if (size() == 1) return;
  const Partition shares(std::ssize(values), size());
  const std::span<T> mine = slice(values, shares[rank_]);
  Grid<T> received(size() - 1, std::ssize(mine));
  std::vector<std::span<T>> terms;
  std::vector<Outgoing> outgoing;
  std::vector<Incoming> incoming;
  for (int other = 0; other < size(); ++other) {
    terms.push_back(other == rank_ ? mine : received.view().row(std::ssize(incoming)));
    if (other == rank_) continue;
    outgoing.push_back({bytes_of(slice(values, shares[other])), other});
    incoming.push_back({writable(terms.back()), other});
  }
  transfer(outgoing, incoming);

  for (int other = 1; other < size(); ++other) {
    const std::span<T> sum = other + 1 == size() ? mine : terms.front();
    std::ranges::transform(terms.front(), terms[other], sum.begin(), std::plus<>());
  }
  all_gather_in_place(values, shares);
}

void World::sum_elements(std::span<float> values) const {
  sum_in_rank_order(values);
}

void World::sum_elements(std::span<double> values) const {
  sum_in_rank_order(values);
}

void World::sum_elements(std::span<Index> values) const {
  reduce_integers(values, Reduction::sum);
}

// Integers may be combined in any order, so MPI does that in its own best way. It knows nothing of
// a world of only some ranks.
void World::reduce_integers(std::span<Index> values, Reduction reduction) const {
  if (size() == 1) return;
  if (size() == transport_->size() && !transport_->settles()) {
    const PhaseScope phase(Phase::wait);
    Transport::Requests requests;
    transport_->start_reduction(values, reduction == Reduction::sum ? MPI_SUM : MPI_MAX, requests);
    transport_->wait(requests);
  } else if (reduction == Reduction::sum) {
    sum_in_rank_order(values);
  } else {
    for (Index& value : values) value = std::ranges::max(all_gather(std::array{value}));
  }
}

double World::sum(const ExactSum& terms) const {
  ExactSum total = terms;
  sum_elements(total.words());
  return total.value();
}

std::vector<double> World::sum(std::span<const ExactSum> elements) const {
  std::array<Index, 2> counts{std::ssize(elements), -std::ssize(elements)};
  reduce_integers(counts, Reduction::max);
  if (counts[0] != -counts[1]) {
    throw Error(fmt::format("the ranks disagree on how many sums to add up: {} or {}", -counts[1],
                            counts[0]));
  }
  std::vector<Index> words;
  for (ExactSum element : elements) std::ranges::copy(element.words(), std::back_inserter(words));
  sum_elements(words);
  std::vector<double> totals(elements.size());
  for (const Index* next = words.data(); double& total : totals) {
    ExactSum element;
    for (Index& word : element.words()) word = *next++;
    total = element.value();
  }
  return totals;
}

double World::max(double value) const {
  // Integers in the order of the doubles that they stand for, with NaN above all.
  const auto ordered = [](Index bits) {
    return bits < 0 ? bits ^ std::numeric_limits<Index>::max() : bits;
  };
  if (std::isnan(value)) value = std::abs(std::numeric_limits<double>::quiet_NaN());
  return std::bit_cast<double>(ordered(max(ordered(std::bit_cast<Index>(value)))));
}

void World::overlap(const std::function<void()>& communicate,
                    const std::function<void()>& compute) const {
  transport_->overlap(communicate, compute);
}

void World::poll() const {
  transport_->poll();
}

}  // namespace starling
