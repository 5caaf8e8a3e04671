#pragma once

// The mapper's stages, in the order in which `map` runs them.

#include <map>
#include <tuple>

#include <npu/mapping.hpp>

namespace starling::npu {

/// A node's end of a FIFO.
struct End {
  enum class Kind { transfer, kernel, relay };

  Kind kind = Kind::transfer;
  int node = 0;  ///< A transfer is one of the graph's reads if it produces, else of its writes.
  int port = 0;
  Index blocks = 0;
};

struct Ends {
  std::vector<End> producers;
  std::vector<End> consumers;
};

/// Refuses a malformed graph, fills in what a good one left out, and gives the ends of each FIFO.
std::vector<Ends> check(Graph& graph);

/// What the tiles use of what they have.
class Ledger {
 public:
  void charge(Tile tile, const std::string& resource, Index amount, Index available,
              std::string user);
  /// How far over their limits the resources are, each as a share of its limit. 0 if all fit.
  double excess() const;
  std::vector<Entry> entries() const;
  /// Throws DoesNotFit if any resource is over its limit.
  void enforce(const Chip& chip) const;

 private:
  std::map<std::pair<Tile, std::string>, Entry> entries_;
};

/// Throws DoesNotFit for one shortage that the ledger does not keep.
[[noreturn]] void refuse(const Chip& chip, DoesNotFit::Shortage shortage, std::string_view remedy);

/// Gives each kernel and relay a tile, and returns what `connect` charged for that placement.
/// Each attempt after number 0 tries harder, and in another way, to keep the routes short.
Ledger place(Mapping& mapping, const std::vector<Ends>& fifos, int attempt);

/// Makes the buffers and movers that the placement calls for. The movers at the host's end of a
/// stream get their tiles when it is routed.
Ledger connect(Mapping& mapping, const std::vector<Ends>& fifos);

/// Charges what no routing could cure: too many streams across a row, or for the gateways.
void charge_crossings(const Mapping& mapping, Ledger& ledger);

/// Chooses gateways and sets the switches. What it cannot fit is left over its limit in the ledger.
void route(Mapping& mapping, Ledger& ledger);

const Transfer& transfer_of(const Mapping& mapping, const Mover& mover);
/// Whether the gateway can carry the transfer, in some column.
bool serves(const Gateway& gateway, const Transfer& transfer);

}  // namespace starling::npu
