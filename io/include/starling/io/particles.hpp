#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include <starling/output_file.hpp>

// Snapshots of N-body codes: Gadget's HDF5, which GIZMO, AREPO and SWIFT also write, and Tipsy.

namespace starling {

struct FileParticle {
  double mass = 0;
  std::array<double, 3> position{};
  std::array<double, 3> velocity{};
  std::uint64_t id = 0;
  std::uint8_t type = 1;  ///< Gadget's: 0 is gas, 1 dark matter, 2 a disc, 3 a bulge and 4 stars.
};

struct ParticleHeader {
  Index count = 0;
  double time = 0;
  bool has_gas = false;
  std::optional<double> gravity;  ///< In the file's units.
  /// Of mass, length and speed in SI, or zeros if they are not stated.
  std::array<double, 3> units{};
};

using TakeHeader = std::function<void(const ParticleHeader&)>;
using TakeParticles = std::function<void(std::span<const FileParticle>)>;
using ParticleAt = std::function<FileParticle(Index)>;

/// By its content.
bool is_particle_file(const std::string& path);
/// Streams the particles, in the file's order. Every fault of the file is an InputError.
void read_particles(const std::string& path, const TakeHeader& begin, const TakeParticles& take);

/// Throws now if `write_gadget` cannot be used.
void require_gadget_writer();
/// Writes the particles type by type, in double precision. The caller commits the file.
void write_gadget(OutputFile& file, const ParticleHeader& header, const ParticleAt& particle_at);

}  // namespace starling
