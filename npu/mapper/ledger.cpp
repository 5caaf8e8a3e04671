#include <fmt/core.h>

#include <array>
#include <set>

#include <starling/text.hpp>

#include "mapper/stages.hpp"

namespace starling::npu {
namespace {

constexpr std::size_t most_shown = 3;
constexpr std::size_t most_users = 10;

/// The first whose words occur in a resource's name applies.
constexpr std::array<std::pair<std::string_view, std::string_view>, 12> remedies{{
    {"pipes", "route the data as the pipes of this tile run, through a relay where needed"},
    {"ways to share", "place the ends of the FIFO side by side, or let it be a stream"},
    {"program", "fuse fewer kernels on this core"},
    {"bytes", "use smaller blocks or a smaller depth, or hold the blocks in a relay"},
    {"read movers", "read through another column, or read once and split in a relay"},
    {"write movers", "write through another column, or concatenate in a relay and write once"},
    {"input movers",
     "pass an input through a neighbour's memory, merge inputs as packets, or use more tiles"},
    {"output movers", "multicast or packet-switch some of the outputs, or use more tiles"},
    {"host descriptors", "use one repeating pattern, or let the host refill the descriptors"},
    {"descriptors", "use a smaller depth, with larger blocks if the room is needed"},
    {"locks", "put fewer FIFOs on this tile"},
    {"", "let several FIFOs share a stream by packet switching, or spread the kernels out"},
}};

std::string_view remedy_for(std::string_view resource) {
  return std::ranges::find_if(remedies,
                              [&](const auto& remedy) {
                                return resource.find(remedy.first) != std::string_view::npos;
                              })
      ->second;
}

std::string sentence(const Chip& chip, const DoesNotFit::Shortage& shortage) {
  const auto& [tile, resource, needed, available] = shortage;
  const std::string who =
      tile ? fmt::format("{} tile {}", chip.kind_at(*tile).name, text_of(*tile)) : "the device";
  return fmt::format("{} needs {} {} and has {}", who, needed, resource, available);
}

std::string listed(const std::vector<std::string>& users) {
  std::string text = joined(std::span(users).first(std::min(users.size(), most_users)), ", ");
  if (users.size() > most_users) text += fmt::format(" and {} more", users.size() - most_users);
  return text;
}

}  // namespace

void Ledger::charge(Tile tile, const std::string& resource, Index amount, Index available,
                    std::string user) {
  const auto [found, added] = entries_.try_emplace({tile, resource});
  Entry& entry = found->second;
  if (added) entry = {tile, resource, 0, available};
  entry.used += amount;
  entry.users.push_back(std::move(user));
}

double Ledger::excess() const {
  double sum = 0;
  for (const auto& [key, entry] : entries_) {
    sum += static_cast<double>(std::max<Index>(entry.used - entry.available, 0)) /
           static_cast<double>(std::max<Index>(entry.available, 1));
  }
  return sum;
}

std::vector<Entry> Ledger::entries() const {
  std::vector<Entry> all;
  all.reserve(entries_.size());
  for (const auto& [key, entry] : entries_) all.push_back(entry);
  return all;
}

void Ledger::enforce(const Chip& chip) const {
  std::vector<DoesNotFit::Shortage> shortages;
  std::string message = fmt::format("the graph does not fit {}:", chip.name);
  std::set<std::string_view> shown;  // tiles tend to be short of a resource in the same way
  for (const auto& [key, entry] : entries_) {
    if (entry.used <= entry.available) continue;
    shortages.push_back({entry.tile, entry.resource, entry.used, entry.available});
    if (shown.size() == most_shown || !shown.insert(entry.resource).second) continue;
    message += fmt::format("{} {}, for {}; {}", shown.size() > 1 ? ". Also," : "",
                           sentence(chip, shortages.back()), listed(entry.users),
                           remedy_for(entry.resource));
  }
  if (shortages.size() > shown.size()) {
    message += fmt::format(". There are {} shortages in all", shortages.size());
  }
  if (!shortages.empty()) throw DoesNotFit(message, std::move(shortages));
}

void refuse(const Chip& chip, DoesNotFit::Shortage shortage, std::string_view remedy) {
  const std::string message =
      fmt::format("the graph does not fit {}: {}; {}", chip.name, sentence(chip, shortage), remedy);
  throw DoesNotFit(message, {std::move(shortage)});
}

Index Mapping::used(Tile tile, std::string_view resource) const {
  const auto found = std::ranges::find_if(
      ledger, [&](const Entry& entry) { return entry.tile == tile && entry.resource == resource; });
  return found == ledger.end() ? 0 : found->used;
}

}  // namespace starling::npu
