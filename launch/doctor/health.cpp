#include "launch/doctor/health.hpp"

#include <sched.h>
#include <unistd.h>

#include <starling/memory.hpp>

#include "cluster/mpi_library.hpp"
#include "core/container.hpp"
#include "gles/gles_device.hpp"
#include "launch/channel.hpp"

namespace starling::launch {
namespace {

namespace fs = std::filesystem;

constexpr int result_descriptor = 3;
constexpr unsigned seconds_for_gpu = 20;

std::optional<double> number_in(const fs::path& path) {
  const std::string text = first_line(path);
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  return end == text.c_str() ? std::nullopt : std::optional(value);
}

/// The entries of a folder whose names are `prefix` and a number.
std::vector<fs::path> numbered(const fs::path& folder, const std::string& prefix) {
  std::vector<fs::path> found;
  std::error_code absent;
  for (const fs::path& entry : fs::directory_iterator(folder, absent)) {
    const std::string name = entry.filename();
    if (name.starts_with(prefix) && name.find_first_of("0123456789") == prefix.size()) {
      found.push_back(entry);
    }
  }
  return found;
}

void read_clock(const fs::path& core, Health& health) {
  const auto full = number_in(core / "cpufreq/cpuinfo_max_freq");
  // Under intel_pstate and its like, "powersave" is the usual governor and scales with the load.
  const bool held_low =
      first_line(core / "cpufreq/scaling_governor") == "powersave" &&
      first_line(core / "cpufreq/scaling_driver").find("pstate") == std::string::npos;
  const auto limit =
      number_in(core / "cpufreq" / (held_low ? "scaling_min_freq" : "scaling_max_freq"));
  if (!full || !limit || *full <= 0) return;
  if (health.clock_mhz && *health.clock_mhz / *health.full_clock_mhz <= *limit / *full) return;
  health.clock_mhz = *limit / 1000;
  health.full_clock_mhz = *full / 1000;
}

/// Every kernel for the Pi has the alarm. Only Raspberry Pi's own has the firmware's flags too.
Index read_throttling(const fs::path& sys) {
  Index flags = 0;
  for (const fs::path& sensor : numbered(sys / "class/hwmon", "hwmon")) {
    if (first_line(sensor / "name") != "rpi_volt") continue;
    if (number_in(sensor / "in0_lcrit_alarm") == 1) flags |= under_voltage;
  }
  std::error_code absent;
  for (const fs::path& device :
       fs::directory_iterator(sys / "bus/platform/drivers/raspberrypi-firmware", absent)) {
    flags |= std::strtol(first_line(device / "get_throttled").c_str(), nullptr, 16);
  }
  return flags;
}

std::string library_of_mpirun() {
  const std::string path = find_in_path("mpirun");
  if (path.empty()) return "";
  return fs::canonical(path).string().ends_with("hydra") ? "MPICH" : "Open MPI";
}

void write_health(const Health& health) {
  ByteWriter writer;
  writer.put(std::array{health.cores, health.usable_cores, health.memory, health.throttling});
  for (const auto& reading : {health.celsius, health.clock_mhz, health.full_clock_mhz}) {
    writer.put(reading.has_value());
    writer.put(reading.value_or(0));
  }
  put(writer, Words{health.thread_setting, health.binding_setting, health.mpirun, health.gpu,
                    health.gpu_error});
  writer.put(health.gpu_is_software);
  for (const auto& [name, mbit] : health.link_mbit) {
    put(writer, name);
    writer.put(mbit);
  }
  const Bytes bytes = writer.take();
  if (ftruncate(result_descriptor, 0) != 0 ||
      write(result_descriptor, bytes.data(), bytes.size()) != std::ssize(bytes)) {
    fail_to("report on this node");
  }
}

}  // namespace

std::optional<double> read_celsius(const fs::path& sys) {
  std::optional<double> celsius;
  for (const fs::path& zone : numbered(sys / "class/thermal", "thermal_zone")) {
    const auto reading = number_in(zone / "temp");
    // Allwinner's own kernels give degrees, and all others thousandths.
    if (reading) celsius = std::max(celsius, {*reading / (std::abs(*reading) < 200 ? 1 : 1000)});
  }
  return celsius;
}

Health read_sensors(const fs::path& sys) {
  Health health{.throttling = read_throttling(sys)};
  for (const fs::path& core : numbered(sys / "devices/system/cpu", "cpu")) {
    ++health.cores;
    read_clock(core, health);
  }
  health.celsius = read_celsius(sys);
  std::error_code absent;
  for (const fs::path& interface : fs::directory_iterator(sys / "class/net", absent)) {
    const double mbit = number_in(interface / "speed").value_or(0);
    if (mbit > 0) health.link_mbit[interface.filename()] = static_cast<Index>(mbit);
  }
  return health;
}

int play_examiner() {
  Health health = read_sensors("/sys");
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  health.usable_cores = std::min(CPU_COUNT(&allowed), container_limits().cores);
  health.cores = std::max(health.cores, health.usable_cores);
  health.memory = available_memory();
  health.thread_setting = variable("OMP_NUM_THREADS");
  health.binding_setting = open_mpi_setting("hwloc_base_binding_policy");
  health.mpirun = library_of_mpirun();
  write_health(health);  // which stands if the driver takes this process down

  alarm(seconds_for_gpu);
  try {
    const gles::Renderer renderer = gles::make_device()->renderer();
    health.gpu = renderer.name;
    health.gpu_is_software = renderer.software;
  } catch (const Error& error) {
    health.gpu_error = error.what();
  }
  write_health(health);
  return 0;
}

std::optional<Health> parse_health(const std::string& bytes) {
  if (bytes.empty()) return std::nullopt;
  ByteReader reader(std::as_bytes(std::span(bytes)));
  Health health{reader.get<Index>(), reader.get<Index>(), reader.get<Index>()};
  health.throttling = reader.get<Index>();
  for (auto* reading : {&health.celsius, &health.clock_mhz, &health.full_clock_mhz}) {
    const bool is_known = reader.get<bool>();
    if (const auto value = reader.get<double>(); is_known) *reading = value;
  }
  const Words texts = get_words(reader);
  for (std::size_t place = 0;
       std::string * text : {&health.thread_setting, &health.binding_setting, &health.mpirun,
                             &health.gpu, &health.gpu_error}) {
    *text = texts.at(place++);
  }
  health.gpu_is_software = reader.get<bool>();
  while (!reader.done()) {
    const std::string name = reader.get_string();
    health.link_mbit[name] = reader.get<Index>();
  }
  return health;
}

}  // namespace starling::launch
