#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <starling/partition.hpp>
#include <starling/view.hpp>

namespace starling {

class ExactSum;
class Transport;

/// A value that can travel as its bytes. Use fixed-width types: `long` and `size_t` differ between
/// a PC and a board.
template <class T>
concept Plain = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !std::ranges::view<T>;

/// A vector, span, array or string of plain values.
template <class R>
concept PlainRange = std::ranges::contiguous_range<R> && Plain<std::ranges::range_value_t<R>>;

/// The ranks of a job, or some of them, and the messages between them. Messages may be of any size
/// and arrive in the order sent. Every call returns when its buffers may be used again. When a rank
/// fails, the calls of the others throw and the job ends, so none waits for ever.
///
/// A collective call is made by every rank of the world, in the same order. Call from one thread at
/// a time, never from inside an OpenMP region.
class World {
 public:
  explicit World(Transport& transport);

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(members_.size()); }
  bool is_root() const { return rank_ == 0; }
  /// How many of the job's ranks share this rank's host, and so its memory.
  int ranks_on_host() const;

  /// The world of the listed ranks, numbered in that order. This rank must be among them. Nothing
  /// is sent, so the others need not call.
  World subset(std::span<const int> ranks) const;
  /// The world of the ranks from 0 to `count` - 1, in the same way.
  World first(int count) const;

  // Messages between two ranks. A send may wait for its receive.

  template <PlainRange R>
  void send(const R& values, int to) const {
    const Index count = std::ssize(values);
    transfer({{bytes_of(std::span(&count, 1)), to}, {bytes_of(values), to}}, {});
  }

  template <Plain T>
  std::vector<T> receive(int from) const {
    std::vector<T> values(narrow<std::size_t>(receive_count(from)));
    transfer({}, {{writable(values), from}});
    return values;
  }

  /// Receives a message whose length is known. Another length is an error.
  template <PlainRange R>
  void receive_into(R&& values, int from) const {
    require_count(receive_count(from), std::ssize(values));
    transfer({}, {{writable(values), from}});
  }

  /// Sends and receives at once, as in a ring. It pairs with the `exchange` of the other ranks, and
  /// `incoming` has the length of what `from` sends.
  template <PlainRange Out, PlainRange In>
  void exchange(const Out& outgoing, int to, In&& incoming, int from) const {
    transfer({{bytes_of(outgoing), to}}, {{writable(incoming), from}});
  }

  struct Outgoing {
    std::span<const std::byte> bytes;
    int to;
  };
  struct Incoming {
    std::span<std::byte> bytes;
    int from;
  };
  /// Any number of such messages at once. Those between two ranks pair up in their order.
  void transfer(const std::vector<Outgoing>& outgoing, const std::vector<Incoming>& incoming) const;

  // Collective calls.

  void barrier() const;

  /// Gives every rank the root's value. A vector or string takes the root's length too, while a
  /// span must have it already. A vector of strings may be sent too.
  template <class T>
  void broadcast(T&& value, int root = 0) const {
    if constexpr (PlainRange<T>) {
      if constexpr (requires { value.resize(0); }) {
        Index count = std::ssize(value);
        broadcast(count, root);
        value.resize(narrow<std::size_t>(count));
      }
      broadcast_bytes(writable(value), root);
    } else if constexpr (std::is_same_v<T, std::vector<std::string>&>) {
      broadcast_texts(value, root);
    } else {
      static_assert(Plain<std::remove_reference_t<T>>);
      broadcast_bytes(std::as_writable_bytes(std::span(&value, 1)), root);
    }
  }

  /// Returns each rank its share of the root's `values`.
  template <PlainRange R, class T = std::ranges::range_value_t<R>>
  std::vector<T> scatter(const R& values, const Partition& shares, int root = 0) const {
    std::vector<T> mine(narrow<std::size_t>(shares[rank_].size()));
    scatter_bytes(bytes_of(values), shares.scaled(sizeof(T)), writable(mine), root);
    return mine;
  }

  /// Returns the root the values of all ranks, end to end in rank order, and the others nothing.
  template <PlainRange R, class T = std::ranges::range_value_t<R>>
  std::vector<T> gather(const R& values, int root = 0) const {
    const Partition shares = shares_of(std::ssize(values));
    std::vector<T> all(narrow<std::size_t>(rank_ == root ? shares.total() : 0));
    gather_bytes(bytes_of(values), shares.scaled(sizeof(T)), writable(all), root);
    return all;
  }

  /// Returns every rank the values of all ranks, end to end in rank order.
  template <PlainRange R, class T = std::ranges::range_value_t<R>>
  std::vector<T> all_gather(const R& values) const {
    const Partition shares = shares_of(std::ssize(values));
    std::vector<T> all(narrow<std::size_t>(shares.total()));
    std::ranges::copy(values, all.data() + shares[rank_].begin);
    all_gather_in_place(all, shares);
    return all;
  }

  /// Each rank has filled its own share of `all`; fills in the shares of the others.
  template <PlainRange R>
  void all_gather_in_place(R&& all, const Partition& shares) const {
    all_gather_bytes(writable(all), shares.scaled(sizeof(std::ranges::range_value_t<R>)));
  }

  /// `values` holds the elements `shares.with_halo(rank(), halo)`. Fills the halo from the ranks
  /// that own it, however thin their shares are.
  template <PlainRange R>
  void exchange_halos(R&& values, const Partition& shares, Index halo) const {
    constexpr Index width = sizeof(std::ranges::range_value_t<R>);
    exchange_halo_bytes(writable(values), shares.scaled(width), halo * width);
  }

  /// Sends each rank its message, and returns those that the ranks have sent to this one.
  std::vector<Bytes> all_to_all(const std::vector<Bytes>& messages) const;

  // Reductions. Every rank gets the result, in a number of rounds that grows with the logarithm of
  // the ranks. The result has the same bits however the terms are shared among them.

  template <std::integral T>
  Index sum(T value) const {
    auto total = narrow<Index>(value);
    sum_elements({&total, 1});
    return total;
  }
  double sum(const ExactSum& terms) const;
  double sum(double) const = delete;  // It would follow the ranks: add the terms to an ExactSum.
  /// The sum of each element over the ranks, which must all have as many.
  std::vector<double> sum(std::span<const ExactSum> elements) const;

  /// NaN if any rank's value is.
  double max(double value) const;
  double min(double value) const { return -max(-value); }
  template <std::integral T>
  T max(T value) const {
    auto most = narrow<Index>(value);
    reduce_integers({&most, 1}, Reduction::max);
    return static_cast<T>(most);
  }
  template <std::integral T>
  T min(T value) const {
    return static_cast<T>(~max(~narrow<Index>(value)));
  }

  /// Folds the terms of all ranks into rank 0's `total` one by one, in rank order, for any
  /// `combine`. Past a megabyte of terms the ranks take turns, so make each term the result of a
  /// block of work.
  template <PlainRange R, Plain T, class Combine = std::plus<>>
  T reduce(const R& terms, T total, Combine combine = {}) const {
    using Term = std::ranges::range_value_t<R>;
    const std::span<T> running(&total, 1);
    const Partition shares = shares_of(std::ssize(terms));
    if (shares.total() * Index{sizeof(Term)} > 1 << 20) {
      if (rank_ > 0) transfer({}, {{writable(running), rank_ - 1}});
      for (const auto& term : terms) total = combine(total, term);
      if (rank_ + 1 < size()) transfer({{bytes_of(running), rank_ + 1}}, {});
      broadcast(running, size() - 1);
      return total;
    }
    Grid<Term> all(1, shares.total());
    std::ranges::copy(bytes_of(terms), std::as_writable_bytes(all.values()).data() +
                                           shares[rank_].begin * Index{sizeof(Term)});
    all_gather_in_place(all.values(), shares);
    broadcast(running);
    for (const Term& term : all.values()) total = combine(total, term);
    return total;
  }

  /// Replaces each element by its sum over the ranks, added in rank order. All ranks get the same
  /// bits on every run, but a floating-point sum changes with the number of ranks.
  void sum_elements(std::span<float> values) const;
  void sum_elements(std::span<double> values) const;
  void sum_elements(std::span<Index> values) const;

  /// Runs `communicate` on a background thread while `compute` runs on this one, and returns when
  /// both are done. Only `communicate` may use a world. Calls do not nest.
  void overlap(const std::function<void()>& communicate,
               const std::function<void()>& compute) const;

  /// Throws if another rank has failed. Call it now and then during long work without messages.
  void poll() const;

  /// For the runtime's own use.
  Transport& transport() const { return *transport_; }

 private:
  enum class Reduction : std::uint8_t { sum, max };

  template <class R>
  static std::span<const std::byte> bytes_of(const R& values) {
    return std::as_bytes(std::span(values));
  }
  template <class R>
  static std::span<std::byte> writable(R& values) {
    return std::as_writable_bytes(std::span(values));
  }

  static void require_count(Index actual, Index expected);
  void require_shares(const Partition& shares) const;
  void reduce_integers(std::span<Index> values, Reduction reduction) const;
  Index receive_count(int from) const;
  Partition shares_of(Index mine) const;
  void broadcast_bytes(std::span<std::byte> bytes, int root) const;
  void broadcast_texts(std::vector<std::string>& texts, int root) const;
  void scatter_bytes(std::span<const std::byte> all, const Partition& shares,
                     std::span<std::byte> mine, int root) const;
  void gather_bytes(std::span<const std::byte> mine, const Partition& shares,
                    std::span<std::byte> all, int root) const;
  void all_gather_bytes(std::span<std::byte> all, const Partition& shares) const;
  void exchange_halo_bytes(std::span<std::byte> bytes, const Partition& shares, Index halo) const;
  template <class T>
  void sum_in_rank_order(std::span<T> values) const;

  Transport* transport_;
  std::vector<int> members_;  // the job's number for each rank of this world
  int rank_;
};

}  // namespace starling
