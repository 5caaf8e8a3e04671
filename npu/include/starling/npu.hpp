#pragma once

// Dataflow graphs for simulated tile arrays. Build a Graph, map it onto a device as a Design, and
// run that. Sizes, offsets and strides are in bytes. Every time is modelled, not measured.

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <starling/view.hpp>

namespace starling::npu {

/// A place in the array. Row 0 is the bottom.
struct Tile {
  int column = 0;
  int row = 0;

  /// Column by column, upwards.
  auto operator<=>(const Tile&) const = default;
};

enum class ArrayId : int {};
enum class FifoId : int {};

/// Bytes in the host's memory, which a Launch binds.
struct Array {
  std::string name;
  Index bytes = 0;
  bool cleared = false;  ///< Zeroed at launch, which takes time. Atomic adds need it.
};

/// A walk over memory: nested loops, outermost first, around one contiguous run.
struct Pattern {
  struct Loop {
    Index count = 1;
    Index stride = 0;  ///< 0 repeats.
  };

  Index offset = 0;
  Index run = 0;
  std::vector<Loop> loops;

  Index bytes() const;
};

enum class Transport {
  any,     ///< Through memory that both ends address, where there is one; otherwise a stream.
  stream,  ///< By data movers, even between neighbours.
  shared,  ///< Through memory that both ends address, or not at all.
  /// One stream that its ends share. The producers send a block each in turn, and the consumers
  /// receive one each in turn, in the order of their nodes in the graph. A block costs a header.
  packets,
};

/// A bounded queue of blocks from one producer. Each consumer gets every block, which makes a
/// multicast or a broadcast, at the pace of the slowest. Only packets may have several producers.
struct Fifo {
  std::string name;
  Index block = 0;
  int depth = 2;  ///< Blocks held at each kernel's end.
  Transport transport = Transport::any;
};

/// A kernel's end of a FIFO.
struct Port {
  FifoId fifo{};
  /// The kernel keeps each block for this many firings: it accumulates in an output block, or uses
  /// an input block again. An output block starts with whatever its memory last held.
  Index hold = 1;
  int depth = 0;  ///< 0 takes the FIFO's.
};

/// What a kernel sees when it fires. The blocks lie in the modelled memories of the tiles.
struct Firing {
  Index index = 0;  ///< Counts the kernel's firings from 0.
  std::span<const std::span<const std::byte>> inputs;
  std::span<const std::span<std::byte>> outputs;
  std::span<std::byte> state;
  std::span<const double> parameters;

  /// A block is aligned for any type whose size divides the block's.
  template <class T>
  std::span<const T> input(std::size_t port) const {
    return {reinterpret_cast<const T*>(inputs[port].data()), inputs[port].size() / sizeof(T)};
  }
  template <class T>
  std::span<T> output(std::size_t port) const {
    return {reinterpret_cast<T*>(outputs[port].data()), outputs[port].size() / sizeof(T)};
  }
};

/// A function over blocks, on a core. It fires when every input has a block and every output room.
struct Kernel {
  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::function<void(const Firing&)> body;
  double cycles = 0;                       ///< Of one firing.
  std::function<double(Index)> cycles_of;  ///< Replaces `cycles` where firings differ.
  Index firings = 0;                       ///< 0 fires until its inputs end.
  std::vector<double> parameters;          ///< Run-time parameters, with their defaults.
  Index state_bytes = 0;                   ///< Kept from firing to firing; zero at launch.
  Index stack_bytes = 0;                   ///< 0 takes the device's.
  Index program_bytes = 0;
  std::string core;          ///< Kernels that name the same core are fused: they take turns on it.
  std::string kind;          ///< The kind of tile, where a device has several: "cube", "vector".
  std::optional<Tile> tile;  ///< Pins it. Kernels pinned to one tile are fused too.
};

/// A relay's end of a FIFO: where in each of the relay's blocks the FIFO's bytes lie. The pattern
/// covers a whole number of the FIFO's blocks. Without a `run`, it is the relay's whole block.
struct Tap {
  FifoId fifo{};
  Pattern pattern;
};

/// A buffer with no kernel, in a memory tile where there are any and otherwise in a core's memory.
/// All inputs fill a block, and all outputs then read it: it splits, concatenates, reorders,
/// changes the block size or replays.
struct Relay {
  std::string name;
  std::vector<Tap> inputs;
  std::vector<Tap> outputs;
  Index block = 0;
  int depth = 2;
  std::optional<Tile> tile;
};

enum class Accumulate { none, int32, float32 };

/// Moves bytes between an array and a FIFO, through an interface tile or a core's own pipe.
struct Transfer {
  std::string name;
  ArrayId array{};
  FifoId fifo{};
  /// Walked one after the other, to a whole number of blocks in all. None means the whole array.
  std::vector<Pattern> patterns;
  /// As it stands, each pattern takes a buffer descriptor and must fit one. If the host refills two
  /// descriptors as they finish, there may be any number of patterns, with any number of loops.
  bool refilled = false;
  /// For writes: add atomically. The sums are taken in the order of the writes in the graph.
  Accumulate accumulate = Accumulate::none;
  double block_cycles = 0;    ///< What the design itself spends on each block, such as addressing.
  std::string gateway;        ///< Where a device has several: "dma", "plio". Empty takes any.
  std::optional<int> column;  ///< Pins the interface tile.
};

/// Nodes joined by FIFOs. Nothing is checked until it is mapped. An empty name is made up.
struct Graph {
  std::string name;
  std::vector<Array> arrays;
  std::vector<Fifo> fifos;
  std::vector<Transfer> reads;
  std::vector<Transfer> writes;
  std::vector<Kernel> kernels;
  std::vector<Relay> relays;
  std::optional<double> launch_us;  ///< Replaces the device's.

  ArrayId add(Array array);
  FifoId add(Fifo fifo);
  void add(Kernel kernel) { kernels.push_back(std::move(kernel)); }
  void add(Relay relay) { relays.push_back(std::move(relay)); }
  void read(Transfer transfer) { reads.push_back(std::move(transfer)); }
  void write(Transfer transfer) { writes.push_back(std::move(transfer)); }

  /// A relay that cuts each block of `whole` into one block for each of `parts`, in order. The
  /// reference, for setting its depth or tile, lasts until the next relay is added.
  Relay& split(std::string relay, FifoId whole, const std::vector<FifoId>& parts);
  /// A relay that joins one block of each of `parts` into a block of `whole`.
  Relay& concatenate(std::string relay, const std::vector<FifoId>& parts, FifoId whole);
  /// A relay that passes the bytes on, and holds the larger of the two blocks.
  Relay& forward(std::string relay, FifoId from, FifoId to);
};

/// What one run is given. The same Design may be launched any number of times.
struct Launch {
  std::map<ArrayId, std::span<const std::byte>> inputs;
  std::map<ArrayId, std::span<std::byte>> outputs;
  std::map<std::string, std::vector<double>> parameters;  ///< By kernel, in place of its defaults.
  bool timing_only = false;  ///< Needs no arrays, moves no bytes, and gives the same times.
  bool trace = false;        ///< Records spans: the first 200,000 of a run.
};

/// What one core, data mover or shared memory did.
struct Track {
  struct Span {
    int label = 0;  ///< Into `Result::labels`: the kernel or the FIFO.
    double begin_us = 0;
    double end_us = 0;
  };
  enum class Kind { core, mover, memory };

  std::string name;
  Kind kind = Kind::core;
  std::optional<Tile> tile;
  double busy_us = 0;
  double utilisation = 0;  ///< Of the time after the launch.
  std::vector<Span> spans;
};

struct Result {
  double modelled_us = 0;  ///< Launch included.
  double launch_us = 0;
  double cycles = 0;  ///< After the launch.
  std::vector<Track> tracks;
  std::vector<std::string> labels;
  std::string bottleneck;  ///< The busiest track, in words.
};

/// A graph needs more of something than a tile has. The message adds the users and a remedy.
class DoesNotFit : public InputError {
 public:
  struct Shortage {
    std::optional<Tile> tile;  ///< None if the whole device is short.
    std::string resource;
    Index needed = 0;
    Index available = 0;
  };

  DoesNotFit(const std::string& message, std::vector<Shortage> found)
      : InputError(message), shortages(std::move(found)) {}

  std::vector<Shortage> shortages;
};

/// A run stopped with work left. The message gives the cycle of waits.
class Deadlock : public InputError {
 public:
  using InputError::InputError;
};

struct Mapping;

/// A graph placed and routed on a device.
class Design {
 public:
  /// `device` is `phoenix`, `vc1902`, `ascend-a2` or the path of a device file. Throws DoesNotFit,
  /// or another InputError if the graph or the file is malformed.
  Design(Graph graph, const std::string& device);

  /// Deterministic. May throw Deadlock.
  Result run(const Launch& launch) const;
  /// What each tile uses of what it has, as lines of text.
  std::vector<std::string> ledger() const;
  /// The array with its kernels, buffers and routes.
  std::string layout_svg() const;

 private:
  std::shared_ptr<const Mapping> mapping_;
};

}  // namespace starling::npu
