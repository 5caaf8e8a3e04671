#pragma once

// A device file, once read. Times are in cycles of the array's clock, and sizes in bytes.

#include <cstdlib>
#include <map>
#include <npu/main_memory.hpp>
#include <string>
#include <string_view>
#include <vector>

#include <starling/npu.hpp>

namespace starling::npu {

/// The name that a pipe gives to the host's memory.
constexpr std::string_view global_memory = "global";

struct Memory {
  std::string name;
  Index bytes = 0;
  int banks = 1;
};

/// What a mover spends, besides what main memory asks of it.
struct Pace {
  double bytes_per_cycle = 0;    ///< 0 is no limit of its own.
  double block_cycles = 0;       ///< For each block.
  double start_cycles = 0;       ///< Once, before its first block.
  double descriptor_cycles = 0;  ///< For each descriptor of a host transfer.
};

/// A way between two memories of a tile that has no stream network. Pipes of one name are one
/// mover, which serves its FIFOs in turn.
struct Pipe {
  std::string name;
  std::string from;
  std::string to;
  Pace pace;
  bool atomic_add = false;
};

/// The matrix unit's rate for one type.
struct Arithmetic {
  double macs_per_cycle = 0;
  int m = 1;  ///< The shape of one instruction.
  int k = 1;
  int n = 1;
};

enum class Role { interface, memory, compute };
enum class Side { north, south, east, west };

struct TileKind {
  std::string name;
  Role role = Role::compute;
  std::vector<int> rows;

  /// The first holds relays, state and the stack, and on a stream network everything.
  std::vector<Memory> memories;
  /// With pipes: the memory of a kernel's first input, its second and so on; the last serves the
  /// rest. And the memory of its outputs.
  std::vector<std::string> operands;
  std::string results;
  std::vector<Pipe> pipes;

  int movers_in = 0;
  int movers_out = 0;
  int descriptors = 0;
  /// The descriptors are divided evenly into so many pools. With two, the even movers use the first
  /// and the odd movers the second.
  int descriptor_pools = 1;
  int dimensions = 1;          ///< Of a descriptor's pattern, its run included.
  Index descriptor_bytes = 0;  ///< The longest; 0 is no limit.
  int locks = 0;
  double block_cycles = 0;  ///< A mover's set-up and locking for each block.

  int links_north = 0;  ///< Streams that leave the tile each way.
  int links_south = 0;
  int links_sideways = 0;

  /// Whose memories a core addresses besides its own, on even rows and on odd rows.
  std::vector<Side> neighbours_even;
  std::vector<Side> neighbours_odd;
  Index stack_bytes = 0;
  Index program_bytes = 0;
  double vector_bytes_per_cycle = 0;  ///< What an element-wise kernel writes; 0 if it runs none.
  std::map<std::string, Arithmetic> arithmetic;  ///< By type: int8, int16, bf16, fp16, fp32.

  /// The place among `memories` of that in which a kernel has the blocks of an input or an output.
  int memory_of(std::size_t port, bool is_output) const;
};

/// Movers in the interface row, between the host's memory and the streams.
struct Gateway {
  std::string name;
  std::vector<int> columns;
  int reads = 0;  ///< Movers in each of those columns.
  int writes = 0;
  int descriptors = 0;  ///< 0 in these four is no limit.
  int dimensions = 0;
  Index repeats = 0;  ///< The count of one more, outermost loop.
  Index stride_bytes = 0;
  bool atomic_add = false;
  Pace read;
  Pace write;
};

struct Streams {
  double bytes_per_cycle = 0;  ///< 0 if the device has pipes instead.
  double hop_cycles = 0;
  double port_cycles = 0;
  int packet_ids = 0;
  Index header_bytes = 0;
  double packet_cycles = 0;
};

struct Chip {
  std::string name;
  std::string description;
  int columns = 0;
  int rows = 0;
  double clock_ghz = 1;
  double launch_us = 0;
  Index word_bytes = 1;  ///< Movers need every address, stride and length to be a multiple.
  Streams streams;
  MainMemory main_memory;
  std::vector<TileKind> kinds;  ///< Each row has one.
  std::vector<Gateway> gateways;
  /// The file's `[constants]`: what designs need to price their kernels. The keys of a table
  /// within it are dotted, as `gemm.kernel_share`.
  std::map<std::string, double> constants;

  bool has_streams() const { return streams.bytes_per_cycle > 0; }
  bool contains(Tile tile) const;
  /// Numbers the tiles from 0, column by column.
  int index_of(Tile tile) const { return tile.column * rows + tile.row; }
  const TileKind& kind_at(Tile tile) const;
  /// Column by column, upwards. An empty `kind` takes all of the role.
  std::vector<Tile> tiles(Role role, std::string_view kind = {}) const;
  /// Whether the core at `core` can use the memory at `memory` without a mover.
  bool addresses(Tile core, Tile memory) const;
  double constant(const std::string& key, double otherwise) const;
  double microseconds(double cycles) const { return cycles / (clock_ghz * 1000); }
};

std::vector<std::string> built_in_chips();
/// A built-in device by name, or a device file by path. Throws InputError.
Chip load_chip(const std::string& name_or_path);
/// The file behind that. Only rank 0 need see a path, if it sends the others the text.
std::string chip_text(const std::string& name_or_path);
/// `source` names the text in messages.
Chip parse_chip(std::string_view text, const std::string& source);

Tile beside(Tile tile, Side side);
inline int distance(Tile from, Tile to) {
  return std::abs(from.column - to.column) + std::abs(from.row - to.row);
}
/// "(2, 3)".
std::string text_of(Tile tile);

}  // namespace starling::npu
