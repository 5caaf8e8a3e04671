#include <starling/io/particles.hpp>

#include <fmt/core.h>

#include <bit>
#include <cstring>

#include <starling/input_file.hpp>

#include "io/module.hpp"
#include "particles/gadget.hpp"

namespace starling {
namespace {

constexpr std::string_view hdf5_magic = "\x89HDF";

/// A Tipsy file starts with a time, and with the counts of all particles, of the dimensions, and of
/// gas, dark matter and stars. Both byte orders occur.
struct TipsyStart {
  explicit TipsyStart(const std::string& head) : is_big_endian(head.size() > 15 && head[15] == 3) {
    for (std::size_t at = 0; at < counts.size() && head.size() >= 28; ++at) {
      counts[at] = number<std::uint32_t>(head.data() + 8 + 4 * at);
    }
  }

  template <class T>
  T number(const char* stored) const {
    std::array<char, sizeof(T)> bytes{};
    std::memcpy(bytes.data(), stored, sizeof(T));
    if (is_big_endian) std::ranges::reverse(bytes);
    return std::bit_cast<T>(bytes);
  }

  bool is_tipsy() const { return counts[1] == 3 && counts[0] == counts[2] + counts[3] + counts[4]; }

  bool is_big_endian;
  std::array<Index, 5> counts{};
};

// A record has a mass, a position, a velocity, and further floats by its kind. Only the file's size
// shows whether the start is padded, and whether positions and velocities are doubles.
void read_tipsy(const InputFile& file, const TakeHeader& begin, const TakeParticles& take) {
  constexpr std::array<Index, 3> floats{12, 9, 11};
  constexpr std::array<std::uint8_t, 3> types{0, 1, 4};
  const std::string head = file.head(28);
  const TipsyStart start(head);
  const Index count = start.counts[0];
  if (count == 0) throw InputError(file.path() + " has no particles");
  Index spare = file.size() - 28;
  for (std::size_t kind = 0; kind < 3; ++kind) spare -= 4 * floats[kind] * start.counts[2 + kind];
  const Index doubled = spare / (12 * count);
  const Index padding = spare - doubled * 12 * count;
  if (spare < 0 || doubled > 2 || (padding != 0 && padding != 4)) {
    throw InputError(fmt::format("{} is not as long as its {} Tipsy particles; copy it again",
                                 file.path(), count));
  }
  begin({count, start.number<double>(head.data()), start.counts[2] > 0, 1});

  Index offset = 28 + padding;
  std::uint64_t id = 0;
  std::string bytes;
  std::vector<FileParticle> particles;
  for (std::size_t kind = 0; kind < 3; ++kind) {
    const Index record = 4 * floats[kind] + 12 * doubled;
    for (Index left = start.counts[2 + kind]; left > 0; left -= std::ssize(particles)) {
      particles.resize(narrow<std::size_t>(std::min<Index>(left, 16384)));
      bytes.resize(narrow<std::size_t>(record * std::ssize(particles)));
      file.read_at(std::exchange(offset, offset + std::ssize(bytes)),
                   std::as_writable_bytes(std::span(bytes)));
      for (const char* first = bytes.data(); FileParticle & particle : particles) {
        auto read = [&start, at = first](bool is_double) mutable -> double {
          const char* stored = std::exchange(at, at + (is_double ? 8 : 4));
          return is_double ? start.number<double>(stored) : start.number<float>(stored);
        };
        particle = {.mass = read(false), .id = ++id, .type = types[kind]};
        for (double& value : particle.position) value = read(doubled >= 1);
        for (double& value : particle.velocity) value = read(doubled == 2);
        first += record;
      }
      take(particles);
    }
  }
}

auto* gadget_writer() {
  return STARLING_FROM_MODULE("gadget", starling_write_gadget, "write HDF5");
}

}  // namespace

bool is_particle_file(const std::string& path) {
  const std::string head = InputFile(path).head(28);
  return head.starts_with(hdf5_magic) || TipsyStart(head).is_tipsy();
}

void read_particles(const std::string& path, const TakeHeader& begin, const TakeParticles& take) {
  const InputFile file(path);
  if (!file.head(4).starts_with(hdf5_magic)) return read_tipsy(file, begin, take);
  STARLING_FROM_MODULE("gadget", starling_read_gadget, "read HDF5")(path, begin, take);
  note_input(path);
}

void require_gadget_writer() {
  gadget_writer();
}

void write_gadget(OutputFile& file, const ParticleHeader& header, const ParticleAt& particle_at) {
  if (!gadget_writer()(file.temporary_path(), header, particle_at)) file.fail();
}

}  // namespace starling
