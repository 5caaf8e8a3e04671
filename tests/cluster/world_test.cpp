#include <atomic>
#include <cmath>
#include <numeric>
#include <thread>

#include <starling/deal.hpp>
#include <starling/exact_sum.hpp>
#include <starling/memory.hpp>

#include "cluster/job.hpp"

namespace starling {
namespace {

using Values = std::vector<std::int32_t>;

/// Values that say where they belong.
Values numbered(Range indices) {
  Values values(narrow<std::size_t>(indices.size()));
  std::iota(values.begin(), values.end(), static_cast<std::int32_t>(indices.begin));
  return values;
}

/// A third of the shares are empty, and now and then one is too long for MPI to send eagerly.
Partition uneven_shares(Random& random, int parts) {
  std::vector<Index> sizes(parts);
  for (Index& size : sizes) {
    size = random.below(3) == 0 ? 0 : between(random, 1, random.below(8) == 0 ? 30'000 : 9);
  }
  return Partition::of_sizes(sizes);
}

int any_rank(Random& random, const World& ranks) {
  return static_cast<int>(random.below(ranks.size()));
}

/// Checks a property on the whole world, and on its shuffled ranks cut into two worlds.
template <class Property>
void for_all_worlds(Property property) {
  for_all(12, [&](Random& random) {
    property(random, world());
    Values order = numbered({0, world().size()});
    for (std::size_t i = 1; i < order.size(); ++i) {
      std::swap(order[i], order[random.below(static_cast<Index>(i) + 1)]);
    }
    const auto cut = order.begin() + any_rank(random, world());
    const bool in_front = std::ranges::find(order, world().rank()) < cut;
    const Values members = in_front ? Values(order.begin(), cut) : Values(cut, order.end());
    const World part = world().subset(members);
    ASSERT_EQ(part.all_gather(std::array{world().rank()}), members);
    property(random, part);
  });
}

TEST(World, SumsAreExactHoweverTheTermsAreShared) {
  for_all_worlds([](Random& random, const World& ranks) {
    // Terms of any size that cancel in pairs, and small whole numbers among them.
    std::vector<double> terms;
    Index expected = 0;
    for (Index pair = random.below(40); pair >= 0; --pair) {
      const double huge =
          std::ldexp(random.uniform(-1, 1), static_cast<int>(between(random, -1074, 1023)));
      const Index small = between(random, -99, 99);
      expected += small;
      terms.insert(terms.end(), {huge, static_cast<double>(small), -huge});
    }
    std::array<ExactSum, 2> sums;
    Index count = 0;
    for (const double term : terms) {
      if (any_rank(random, ranks) != ranks.rank()) continue;
      sums[0] += term;
      sums[1] += -term;
      ++count;
    }
    const auto total = static_cast<double>(expected);
    EXPECT_EQ(ranks.sum(sums[0]), total);
    EXPECT_EQ(ranks.sum(sums), (std::vector{total, -total}));
    EXPECT_EQ(ranks.sum(count), std::ssize(terms));
  });
}

TEST(World, FindsTheLeastAndTheGreatestAndPassesOnNaN) {
  for_all_worlds([](Random& random, const World& ranks) {
    std::vector<double> values(ranks.size());
    for (double& value : values) value = random.uniform(-3, random.below(2) == 0 ? -1 : 3);
    const double own = values[ranks.rank()];
    EXPECT_EQ(ranks.max(own), std::ranges::max(values));
    EXPECT_EQ(ranks.min(own), std::ranges::min(values));
    EXPECT_EQ(ranks.max(ranks.rank() - 4), ranks.size() - 5);
    EXPECT_EQ(ranks.min(ranks.rank() - 4), -4);
    const double spoilt = ranks.rank() == any_rank(random, ranks) ? -std::nan("") : own;
    EXPECT_TRUE(std::isnan(ranks.max(spoilt)));
    EXPECT_TRUE(std::isnan(ranks.min(spoilt)));
  });
}

TEST(World, FoldsFewTermsAndManyInTheirOrderFromRankZerosTotal) {
  const auto mix = [](std::uint64_t hash, std::int32_t term) { return hash * 31 + term; };
  for (const Index count : {0, 7, 300'000}) {
    const Values all = numbered({0, count});
    EXPECT_EQ(world().reduce(numbered(Partition(count, world().size())[world().rank()]),
                             std::uint64_t{5} + world().rank(), mix),
              std::accumulate(all.begin(), all.end(), std::uint64_t{5}, mix));
  }
}

TEST(World, DealsRecordsToTheirOwnersInTheirOrder) {
  for_all_worlds([](Random& random, const World& ranks) {
    using Record = std::pair<std::string, Values>;
    const auto owner = [&](const Record& record) { return owner_of_key(ranks, record.first); };
    const Partition shares(random.below(60), ranks.size());
    std::vector<Record> mine;
    std::vector<Record> expected;
    for (Index at = 0; at < shares.total(); ++at) {
      const Record record{std::string(random.below(5), 'k'), numbered({at, at + random.below(3)})};
      if (shares.owner(at) == ranks.rank()) mine.push_back(record);
      if (owner(record) == ranks.rank()) expected.push_back(record);
    }
    EXPECT_EQ(deal(ranks, mine, owner), expected);
    const std::array<std::string_view, 1> word{"longer than a short string"};
    const auto own = [&](std::string_view) { return ranks.rank(); };
    EXPECT_EQ(deal(ranks, word, own), std::vector{std::string(word[0])});
  });
}

TEST(World, MessagesArriveWholeAndInOrder) {
  for_all_worlds([](Random& random, const World& ranks) {
    const int from = any_rank(random, ranks);
    const int to = any_rank(random, ranks);
    const Partition messages = uneven_shares(random, 4);
    for (int i = 0; i < 4 && ranks.rank() == from; ++i) ranks.send(numbered(messages[i]), to);
    if (ranks.rank() != to) return;
    for (int i = 0; i < 3; ++i) EXPECT_EQ(ranks.receive<std::int32_t>(from), numbered(messages[i]));
    Values last(messages[3].size());
    ranks.receive_into(last, from);
    EXPECT_EQ(last, numbered(messages[3]));
  });
}

TEST(World, ExchangePassesValuesRoundARing) {
  for_all_worlds([](Random& random, const World& ranks) {
    const Partition shares = uneven_shares(random, ranks.size());
    const int step = any_rank(random, ranks);
    const int from = (ranks.rank() + ranks.size() - step) % ranks.size();
    Values incoming(shares[from].size());
    ranks.exchange(numbered(shares[ranks.rank()]), (ranks.rank() + step) % ranks.size(), incoming,
                   from);
    EXPECT_EQ(incoming, numbered(shares[from]));
  });
}

TEST(World, BroadcastGivesEveryRankTheRootsValueAndLength) {
  for_all_worlds([](Random& random, const World& ranks) {
    const int root = any_rank(random, ranks);
    const Values expected = numbered(uneven_shares(random, 1)[0]);
    Values values = ranks.rank() == root ? expected : Values(3, -1);
    std::string text = "from " + std::to_string(ranks.rank());
    Range plain{ranks.rank(), 7};
    ranks.broadcast(values, root);
    ranks.broadcast(text, root);
    ranks.broadcast(plain, root);
    std::vector<std::string> texts(ranks.rank() == root ? 1 : 5);
    texts.push_back(text);
    ranks.broadcast(texts, root);
    EXPECT_EQ(texts, (std::vector<std::string>{"", text}));
    EXPECT_EQ(values, expected);
    EXPECT_EQ(text, "from " + std::to_string(root));
    EXPECT_EQ(plain, (Range{root, 7}));
  });
}

TEST(World, BroadcastRelaysSeveralPieces) {
  for (const Index count : {1 << 18, (2 << 18) + 1}) {
    Values values = world().is_root() ? numbered({0, count}) : Values();
    world().broadcast(values);
    EXPECT_TRUE(values == numbered({0, count}));
  }
}

TEST(World, ScatterAndGatherAreInverses) {
  for_all_worlds([](Random& random, const World& ranks) {
    const int root = any_rank(random, ranks);
    const Partition shares = uneven_shares(random, ranks.size());
    const Values all = ranks.rank() == root ? numbered({0, shares.total()}) : Values();
    const Values mine = ranks.scatter(all, shares, root);
    EXPECT_EQ(mine, numbered(shares[ranks.rank()]));
    EXPECT_EQ(ranks.gather(mine, root), all);
  });
}

TEST(World, AllGatherJoinsTheSharesInRankOrder) {
  for_all_worlds([](Random& random, const World& ranks) {
    const Partition shares = uneven_shares(random, ranks.size());
    EXPECT_EQ(ranks.all_gather(numbered(shares[ranks.rank()])), numbered({0, shares.total()}));
  });
}

TEST(World, HalosAreFilledEvenWhenWiderThanTheShares) {
  for_all_worlds([](Random& random, const World& ranks) {
    const Partition shares = uneven_shares(random, ranks.size());
    const Index halo = between(random, 0, 25);
    const Range held = shares.with_halo(ranks.rank(), halo);
    Values values = numbered(held);
    for (auto& value : values) value = shares[ranks.rank()].contains(value) ? value : -1;
    ranks.exchange_halos(values, shares, halo);
    EXPECT_EQ(values, numbered(held));
  });
}

TEST(World, ReduceGivesTheBitsOfASerialSumHoweverTheTermsAreShared) {
  for_all_worlds([](Random& random, const World& ranks) {
    const Partition shares = uneven_shares(random, ranks.size());
    const auto terms = random_grid<float>(random, 1, shares.total(), -1e6, 1e6);
    const auto mine = terms.view().part({0, 1}, shares[ranks.rank()]).row(0);
    EXPECT_EQ(ranks.reduce(mine, 0.5F),
              std::accumulate(terms.values().begin(), terms.values().end(), 0.5F));
  });
}

TEST(World, ReduceKeepsTheOrderOfAnOperationThatDoesNotCommute) {
  const auto append_digit = [](Index number, int digit) { return 10 * number + digit; };
  const Index number = world().reduce(std::array{world().rank() + 1}, Index{0}, append_digit);
  EXPECT_EQ(std::to_string(number), std::string("123456789").substr(0, world().size()));
}

template <class T>
void expect_sums_in_rank_order(Random& random, const World& ranks) {
  const Index count = uneven_shares(random, 1).total();
  const auto terms = random_grid<T>(random, ranks.size(), count, -1e9, 1e9);
  std::vector<T> expected = values_of(terms.view().part({0, 1}));
  for (int rank = 1; rank < ranks.size(); ++rank) {
    for (Index i = 0; i < count; ++i) expected[i] += terms(rank, i);
  }
  std::vector<T> values = values_of(terms.view().part({ranks.rank(), ranks.rank() + 1}));
  ranks.sum_elements(values);
  EXPECT_EQ(values, expected);
}

TEST(World, SumElementsAddsInRankOrder) {
  for_all_worlds(expect_sums_in_rank_order<float>);
  for_all_worlds(expect_sums_in_rank_order<double>);
  for_all_worlds(expect_sums_in_rank_order<Index>);
}

TEST(World, NoRankLeavesABarrierBeforeTheLastHasEntered) {
  // The ranks share a host, and so a clock.
  const auto now = [] { return std::chrono::steady_clock::now().time_since_epoch().count(); };
  if (world().rank() == world().size() - 1) usleep(20'000);
  const auto entered = now();
  world().barrier();
  const auto left = now();
  EXPECT_GE(left, std::ranges::max(world().all_gather(std::array{entered})));
}

TEST(World, CountsTheRanksOfItsHost) {
  EXPECT_EQ(world().ranks_on_host(), world().size());
}

TEST(World, RefusesRanksAndSharesThatDoNotFit) {
  Values values(4);
  EXPECT_THROW(world().send(values, world().size()), Error);
  EXPECT_THROW(world().receive<int>(-1), Error);
  EXPECT_THROW(world().broadcast(values, world().size()), Error);
  EXPECT_THROW(world().subset(Values{}), Error);
  EXPECT_THROW(world().subset(Values{world().rank(), world().size()}), Error);
  EXPECT_THROW(world().all_gather_in_place(values, Partition(4, world().size() + 1)), Error);
  EXPECT_THROW(world().all_gather_in_place(values, Partition(5, world().size())), Error);
}

TEST(Overlap, RunsBothSidesAtTheSameTime) {
  std::atomic<bool> computing = false;
  std::atomic<bool> communicated = false;
  Values ranks;
  world().overlap(
      [&] {
        computing.wait(false);
        ranks = world().all_gather(std::array{world().rank()});
        communicated = true;
        communicated.notify_one();
      },
      [&] {
        computing = true;
        computing.notify_one();
        communicated.wait(false);
      });
  EXPECT_EQ(ranks, numbered({0, world().size()}));
}

TEST(Overlap, RunsEachSideOnceWhicheverFinishesFirst) {
  for_all(100, [](Random& random) {
    const auto pauses = random_grid<int>(random, 2, world().size(), -200, 200);
    const auto pause = [&](int side) {
      std::this_thread::sleep_for(std::chrono::microseconds(pauses(side, world().rank())));
    };
    std::array<Index, 1> communicated{};
    int computed = 0;
    world().overlap(
        [&] {
          pause(0);
          ++communicated[0];
          world().sum_elements(communicated);
        },
        [&] {
          pause(1);
          world().poll();
          ++computed;
        });
    EXPECT_EQ(communicated[0], world().size());
    EXPECT_EQ(computed, 1);
  });
}

TEST(Overlap, RefusesToNest) {
  const auto nothing = [] {};
  world().overlap(nothing, [&] { EXPECT_THROW(world().overlap(nothing, nothing), Error); });
}

TEST(Huge, AMessageAndABroadcastPast2GiBArriveWhole) {
  constexpr Index count = (Index{1} << 28) + 12'345;
  const auto least = [](Index a, Index b) { return std::min(a, b); };
  const Index mine = available_memory(world().size());
  if (world().reduce(std::array{mine}, mine, least) < 9 * count) GTEST_SKIP() << "needs 5 GB";
  Grid<Index> grid(1, count);
  const std::span<Index> values = grid.values();
  const auto counts_from = [&](Index next) {
    return std::ranges::all_of(values, [&](Index value) { return value == next++; });
  };

  if (world().is_root()) {
    std::iota(values.begin(), values.end(), Index{1});
    world().send(values, 1);
  } else {
    world().receive_into(values, 0);
    EXPECT_TRUE(counts_from(1));
    std::iota(values.begin(), values.end(), Index{2});
  }
  world().broadcast(values, 1);
  EXPECT_TRUE(counts_from(2));
}

}  // namespace
}  // namespace starling
