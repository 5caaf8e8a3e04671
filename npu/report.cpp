#include <fmt/core.h>

#include <array>

#include <npu/mapping.hpp>

namespace starling::npu {
namespace {

/// The kernels and relays of each tile.
std::map<Tile, std::string> residents(const Mapping& mapping) {
  std::map<Tile, std::string> names;
  const auto add = [&](Tile tile, const std::string& name) {
    std::string& list = names[tile];
    list += (list.empty() ? ": " : ", ") + name;
  };
  for (std::size_t k = 0; k < mapping.kernels.size(); ++k) {
    add(mapping.kernels[k].tile, mapping.graph.kernels[k].name);
  }
  for (std::size_t k = 0; k < mapping.relays.size(); ++k) {
    add(mapping.relays[k], mapping.graph.relays[k].name);
  }
  return names;
}

}  // namespace

std::vector<std::string> ledger_lines(const Mapping& mapping) {
  std::vector<std::string> lines;
  std::map<Tile, std::string> names = residents(mapping);
  std::optional<Tile> tile;
  for (const Entry& entry : mapping.ledger) {
    if (entry.tile != tile) {
      tile = entry.tile;
      lines.push_back(fmt::format("{} tile {}{}", mapping.chip.kind_at(*tile).name, text_of(*tile),
                                  names[*tile]));
    }
    lines.push_back(
        fmt::format("  {:>7} of {:<7} {}", entry.used, entry.available, entry.resource));
    if (!entry.resource.starts_with("bytes")) continue;
    for (const std::string& user : entry.users) lines.push_back(fmt::format("{:23}{}", "", user));
  }
  return lines;
}

std::vector<std::string> result_lines(const Result& result) {
  std::vector<std::string> lines{
      fmt::format("Modelled time: {:.2f} us, of which the launch is {:.2f}", result.modelled_us,
                  result.launch_us)};
  constexpr std::array names{"cores", "movers", "main memory"};
  std::string usage;
  for (std::size_t kind = 0; kind < names.size(); ++kind) {
    int count = 0;
    double sum = 0;
    double most = 0;
    for (const Track& track : result.tracks) {
      if (track.kind != static_cast<Track::Kind>(kind)) continue;
      ++count;
      sum += track.utilisation;
      most = std::max(most, track.utilisation);
    }
    if (count == 0) continue;
    usage += usage.empty() ? "" : "; ";
    usage += static_cast<Track::Kind>(kind) == Track::Kind::memory
                 ? fmt::format("{} {:.0f}%", names[kind], 100 * most)
                 : fmt::format("{} ({}) {:.0f}% on average, {:.0f}% at most", names[kind], count,
                               100 * sum / count, 100 * most);
  }
  lines.push_back("Modelled utilisation: " + usage);
  lines.push_back("Modelled bottleneck: " + result.bottleneck);
  return lines;
}

}  // namespace starling::npu
