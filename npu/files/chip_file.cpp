#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include <npu/chip.hpp>

#include <starling/text.hpp>

#include "limits.hpp"
#include "npu/table.hpp"

namespace starling::npu {
namespace {

constexpr Index device_version = 1;
constexpr Index most_columns = 128;
constexpr Index most_rows = 32;
constexpr Index most_memory = Index{1} << 30;
constexpr Index most_count = 4096;  // of movers, descriptors, locks and links

constexpr std::array<std::pair<std::string_view, std::string_view>, 3> built_in{{
    {
        "phoenix",
#include "devices/phoenix.toml.inc"
    },
    {
        "vc1902",
#include "devices/vc1902.toml.inc"
    },
    {
        "ascend-a2",
#include "devices/ascend-a2.toml.inc"
    },
}};

/// A rate is 0, for no limit, or large enough to keep every time finite.
void read_rate(const Value& table, std::string_view key, double& rate) {
  table.read(key, rate);
  if (rate > 0 && rate < 1e-6) table.at(key).fail("must be 0 or at least 1e-6");
}

std::vector<int> distinct_integers(const Value& list, Index below) {
  std::vector<int> values;
  for (const Value& item : list.list()) {
    const int value = narrow<int>(item.integer(0, below - 1));
    if (std::ranges::count(values, value) > 0) list.fail(fmt::format("lists {} twice", value));
    values.push_back(value);
  }
  if (values.empty()) list.fail("must not be empty");
  return values;
}

template <class Item>
std::string new_name(const Value& table, const std::vector<Item>& others) {
  const std::string& name = table.at("name").text();
  if (name.empty() || name == global_memory || std::ranges::count(others, name, &Item::name) > 0) {
    table.at("name").fail(fmt::format("'{}' is empty or taken; choose another", name));
  }
  if (others.size() >= most_rows) table.fail(fmt::format("occurs over {} times", most_rows));
  return name;
}

Pace pace_of(const Value& table) {
  Pace pace;
  read_rate(table, "bytes_per_cycle", pace.bytes_per_cycle);
  table.read("block_cycles", pace.block_cycles);
  table.read("start_cycles", pace.start_cycles);
  table.read("descriptor_cycles", pace.descriptor_cycles);
  return pace;
}

std::string memory_name(const Value& value, const TileKind& kind, bool may_be_global) {
  std::vector<std::string_view> names;
  names.reserve(kind.memories.size() + 1);
  for (const Memory& memory : kind.memories) names.emplace_back(memory.name);
  if (may_be_global) names.push_back(global_memory);
  return std::string(names[value.choice(names)]);
}

void read_memories(const Value& table, TileKind& kind) {
  for (const Value& item : table.list_at("memories")) {
    Memory memory{new_name(item.allowing({"name", "bytes", "banks"}), kind.memories),
                  item.at("bytes").integer(1, most_memory)};
    item.read("banks", memory.banks, 1, most_count);
    kind.memories.push_back(memory);
  }
  if (kind.memories.empty() != (kind.role == Role::interface)) {
    table.fail("must have memories, unless its role is interface");
  }
  for (const Value& item : table.list_at("operands")) {
    kind.operands.push_back(memory_name(item, kind, false));
  }
  if (const Value* results = table.find("results"))
    kind.results = memory_name(*results, kind, false);
  for (const Value& item : table.list_at("pipes")) {
    item.allowing({"name", "from", "to", "bytes_per_cycle", "block_cycles", "start_cycles",
                   "descriptor_cycles", "atomic_add"});
    Pipe pipe{item.at("name").text(), memory_name(item.at("from"), kind, true),
              memory_name(item.at("to"), kind, true), pace_of(item)};
    item.read("atomic_add", pipe.atomic_add);
    kind.pipes.push_back(pipe);
  }
  if (!kind.pipes.empty() && kind.operands.empty()) kind.operands = {kind.memories.at(0).name};
  if (kind.results.empty() && !kind.operands.empty()) kind.results = kind.memories[0].name;
}

void read_core(const Value& table, TileKind& kind) {
  for (const auto& [key, sides] : {std::pair("neighbours_even", &kind.neighbours_even),
                                   std::pair("neighbours_odd", &kind.neighbours_odd)}) {
    for (const Value& side : table.list_at(key)) {
      sides->push_back(static_cast<Side>(side.choice({"north", "south", "east", "west"})));
    }
  }
  table.read("stack_bytes", kind.stack_bytes, 0, most_memory);
  table.read("program_bytes", kind.program_bytes, 0, most_memory);
  read_rate(table, "vector_bytes_per_cycle", kind.vector_bytes_per_cycle);
  const Value* types = table.find("arithmetic");
  if (types == nullptr) return;
  for (const Value& type :
       types->allowing({"int8", "int16", "int32", "bf16", "fp16", "fp32"}).members()) {
    Arithmetic& arithmetic = kind.arithmetic[type.key()];
    type.allowing({"macs_per_cycle", "shape"});
    arithmetic.macs_per_cycle = type.at("macs_per_cycle").real(1e-3, 1e9);
    const std::span<const Value> shape = type.list_at("shape");
    if (shape.empty()) continue;
    if (shape.size() != 3) type.at("shape").fail("must be [m, k, n]");
    const auto side = [&](std::size_t k) { return narrow<int>(shape[k].integer(1, 256)); };
    arithmetic = {arithmetic.macs_per_cycle, side(0), side(1), side(2)};
  }
}

TileKind kind_of(const Value& table, const Chip& chip) {
  table.allowing({"name",
                  "role",
                  "rows",
                  "memories",
                  "operands",
                  "results",
                  "pipes",
                  "movers_in",
                  "movers_out",
                  "descriptors",
                  "descriptor_pools",
                  "dimensions",
                  "descriptor_bytes",
                  "locks",
                  "block_cycles",
                  "links_north",
                  "links_south",
                  "links_sideways",
                  "neighbours_even",
                  "neighbours_odd",
                  "stack_bytes",
                  "program_bytes",
                  "vector_bytes_per_cycle",
                  "arithmetic"});
  TileKind kind{new_name(table, chip.kinds),
                static_cast<Role>(table.at("role").choice({"interface", "memory", "compute"})),
                distinct_integers(table.at("rows"), chip.rows)};
  if (kind.role == Role::interface && table.find("pipes") != nullptr) {
    table.fail("is an interface tile, which has no pipes");
  }
  read_memories(table, kind);
  read_core(table, kind);
  table.read("movers_in", kind.movers_in, 0, most_count);
  table.read("movers_out", kind.movers_out, 0, most_count);
  table.read("descriptors", kind.descriptors, 0, most_count);
  table.read("descriptor_pools", kind.descriptor_pools, 1, 64);
  table.read("dimensions", kind.dimensions, 1, 64);
  table.read("descriptor_bytes", kind.descriptor_bytes, 0, most_bytes);
  table.read("locks", kind.locks, 0, most_count);
  table.read("block_cycles", kind.block_cycles);
  table.read("links_north", kind.links_north, 0, most_count);
  table.read("links_south", kind.links_south, 0, most_count);
  table.read("links_sideways", kind.links_sideways, 0, most_count);
  if (chip.has_streams() && !(kind.pipes.empty() && kind.operands.empty())) {
    table.fail("has pipes or operands, which a device with [streams] cannot have");
  }
  if (!chip.has_streams() && (kind.role != Role::compute || kind.pipes.empty())) {
    table.fail("must be a compute tile with pipes, as the device has no [streams]");
  }
  if (chip.has_streams() && (kind.role == Role::interface) != (kind.rows == std::vector{0})) {
    table.at("rows").fail("must be [0] for the interface tiles, and above it for the others");
  }
  return kind;
}

Gateway gateway_of(const Value& table, const Chip& chip) {
  table.allowing({"name", "columns", "reads", "writes", "descriptors", "dimensions", "repeats",
                  "stride_bytes", "atomic_add", "read", "write"});
  if (!chip.has_streams()) table.fail("needs a device with [streams]");
  Gateway gateway{new_name(table, chip.gateways)};
  if (const Value* columns = table.find("columns")) {
    gateway.columns = distinct_integers(*columns, chip.columns);
  } else {
    for (int column = 0; column < chip.columns; ++column) gateway.columns.push_back(column);
  }
  gateway.reads = narrow<int>(table.at("reads").integer(0, most_count));
  gateway.writes = narrow<int>(table.at("writes").integer(0, most_count));
  table.read("descriptors", gateway.descriptors, 0, most_count);
  table.read("dimensions", gateway.dimensions, 0, 64);
  table.read("repeats", gateway.repeats, 0, most_bytes);
  table.read("stride_bytes", gateway.stride_bytes, 0, most_bytes);
  table.read("atomic_add", gateway.atomic_add);
  for (const auto& [key, pace] :
       {std::pair("read", &gateway.read), std::pair("write", &gateway.write)}) {
    if (const Value* found = table.find(key)) {
      *pace = pace_of(found->allowing(
          {"bytes_per_cycle", "block_cycles", "start_cycles", "descriptor_cycles"}));
    }
  }
  return gateway;
}

Streams streams_of(const Value& table) {
  table.allowing({"bytes_per_cycle", "hop_cycles", "port_cycles", "packet_ids", "header_bytes",
                  "packet_cycles"});
  Streams streams{table.at("bytes_per_cycle").real(1e-6, 1e12)};
  table.read("hop_cycles", streams.hop_cycles);
  table.read("port_cycles", streams.port_cycles);
  table.read("packet_ids", streams.packet_ids, 0, 256);
  table.read("header_bytes", streams.header_bytes, 0, most_count);
  table.read("packet_cycles", streams.packet_cycles);
  return streams;
}

MainMemory main_memory_of(const Value& table) {
  MainMemory memory;
  const std::vector<std::pair<std::string_view, double*>> reals{
      {"bytes_per_cycle", &memory.bytes_per_cycle},
      {"run_cycles", &memory.run_cycles},
      {"page_cycles", &memory.page_cycles},
      {"cache_bytes_per_cycle", &memory.cache_bytes_per_cycle},
      {"read_latency", &memory.read_latency},
      {"write_latency", &memory.write_latency},
      {"mover_run_cycles", &memory.mover_run_cycles},
      {"mover_miss_bytes_per_cycle", &memory.mover_miss_bytes_per_cycle},
      {"mover_hit_bytes_per_cycle", &memory.mover_hit_bytes_per_cycle},
      {"mover_write_bytes_per_cycle", &memory.mover_write_bytes_per_cycle},
      {"page_walk_cycles", &memory.page_walk_cycles}};
  std::vector<std::string_view> keys{"page_bytes", "huge_page_bytes", "cache_bytes"};
  for (const auto& [key, target] : reals) keys.push_back(key);
  table.allowing(keys);
  for (const auto& [key, target] : reals) read_rate(table, key, *target);
  table.read("page_bytes", memory.page_bytes, 1, most_bytes);
  table.read("huge_page_bytes", memory.huge_page_bytes, 0, most_bytes);
  table.read("cache_bytes", memory.cache_bytes, 0, most_bytes);
  return memory;
}

void read_constants(const Value& table, Chip& chip) {
  const auto read = [&](const Value& group, const std::string& prefix) {
    for (const Value& member : group.members()) {
      chip.constants[prefix + member.key()] = member.real(0, 1e12);
    }
  };
  // A misspelt key would silently leave its default in place.
  table.allowing({"clear_us", "gemm", "gravity"});
  if (const Value* clear = table.find("clear_us")) {
    chip.constants["clear_us"] = clear->real(0, 1e12);
  }
  if (const Value* gemm = table.find("gemm")) {
    read(gemm->allowing(
             {"kernel_share", "sum_cycles", "call_cycles", "stack_bytes", "transposed_b"}),
         "gemm.");
  }
  if (const Value* gravity = table.find("gravity")) {
    read(gravity->allowing({"inverse_root_cycles"}), "gravity.");
  }
}

void check_array(const Value& root, const Chip& chip) {
  for (int row = 0; row < chip.rows; ++row) {
    const auto kinds = std::ranges::count_if(
        chip.kinds, [&](const TileKind& kind) { return std::ranges::count(kind.rows, row) > 0; });
    if (kinds == 1) continue;
    root.fail(
        fmt::format("gives row {} to {} kinds of [[tile]], and each row needs one", row, kinds));
  }
  if (chip.tiles(Role::compute).empty()) root.fail("needs a [[tile]] whose role is compute");
  if (chip.has_streams() && chip.gateways.empty()) root.fail("needs a [[gateway]] to the host");
}

}  // namespace

Chip parse_chip(std::string_view text, const std::string& source) {
  const Value root = Value::parse(text, source, "starling-npu-device", device_version);
  root.allowing({"format", "version", "name", "description", "columns", "rows", "clock_ghz",
                 "launch_us", "word_bytes", "streams", "main_memory", "tile", "gateway",
                 "constants"});
  Chip chip{root.at("name").text()};
  root.read("description", chip.description);
  chip.columns = narrow<int>(root.at("columns").integer(1, most_columns));
  chip.rows = narrow<int>(root.at("rows").integer(1, most_rows));
  chip.clock_ghz = root.at("clock_ghz").real(1e-3, 100);
  root.read("launch_us", chip.launch_us);
  root.read("word_bytes", chip.word_bytes, 1, 64);
  if (64 % chip.word_bytes != 0) root.at("word_bytes").fail("must be a power of two");
  if (const Value* table = root.find("streams")) chip.streams = streams_of(*table);
  if (const Value* table = root.find("main_memory")) chip.main_memory = main_memory_of(*table);
  if (const Value* table = root.find("constants")) read_constants(*table, chip);
  for (const Value& table : root.list_at("tile")) chip.kinds.push_back(kind_of(table, chip));
  for (const Value& table : root.list_at("gateway"))
    chip.gateways.push_back(gateway_of(table, chip));
  check_array(root, chip);
  return chip;
}

std::vector<std::string> built_in_chips() {
  std::vector<std::string> names;
  names.reserve(built_in.size());
  for (const auto& [name, text] : built_in) names.emplace_back(name);
  return names;
}

std::string chip_text(const std::string& name_or_path) {
  for (const auto& [name, text] : built_in) {
    if (lower_case(name_or_path) == name) return std::string(text);
  }
  if (std::error_code error; !std::filesystem::exists(name_or_path, error)) {
    throw InputError(fmt::format("there is no device '{}'; give {} or the path of a device file",
                                 name_or_path, joined(built_in_chips(), ", ")));
  }
  return read_text(name_or_path);
}

Chip load_chip(const std::string& name_or_path) {
  return parse_chip(chip_text(name_or_path), name_or_path);
}

}  // namespace starling::npu
