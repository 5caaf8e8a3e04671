#pragma once

#include <starling/io/table.hpp>
#include <starling/output_file.hpp>

#include "nbody/bodies.hpp"
#include "nbody/units.hpp"

namespace starling::nbody {

/// What stays the same about the bodies throughout a run, and goes into its outputs.
struct Labels {
  Scale scale;
  std::array<std::string, 7> units;  ///< As the table's header has them.
  /// A table's other columns, as cells of a CSV file that each follow a comma. The rows end in a
  /// zero byte.
  std::string other_names;
  std::string other_cells;
  /// Gadget's, for bodies that come from a snapshot or a galaxy.
  std::vector<std::uint8_t> types;
  std::vector<std::uint64_t> ids;
  std::vector<std::string> names;  ///< Of the first thousand, if there is a column of names.
};

/// The bodies that a run starts from, in the units of the run.
struct System {
  std::vector<Body> bodies;
  Labels labels;
  std::vector<Index> lines;  ///< Where a table has each.
  std::string warning;       ///< About the file, or empty.
};

/// Reads a table, a .npy array, or a snapshot of Gadget or Tipsy, whichever the contents are.
System read_system(const std::string& path, const TableFormat& format, const UnitChoice& units,
                   Index most);
System read_body_table(const std::string& path, const TableFormat& format, const UnitChoice& units,
                       Index most);

/// Throws an InputError unless the name is that of a table, a .npy array or an HDF5 file.
void require_body_format(const std::string& path);
void write_bodies(OutputFile& file, std::span<const Body> bodies, const Labels& labels,
                  double time);
void write_body_table(OutputFile& file, std::span<const Body> bodies, const Labels& labels);

// Generated systems, whose speeds suit `gravity`.

/// A Plummer sphere at rest, from the centre outwards. Its mass and its virial radius are 1.
/// Collective: all ranks draw it, and rank 0 gets it.
std::vector<Body> plummer_sphere(const World& world, Index count, double gravity,
                                 std::uint64_t seed);
/// An exponential disc of mass 1 and scale length 1 in the xy plane, and then its halo.
System disc_galaxy(Index count, double gravity, double softening, std::uint64_t seed);
/// Two of those, one after the other, which fall towards each other on a parabola.
System colliding_galaxies(Index count, double gravity, double softening, std::uint64_t seed);

}  // namespace starling::nbody
