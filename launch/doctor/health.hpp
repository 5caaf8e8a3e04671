#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include <starling/view.hpp>

namespace starling::launch {

/// What a node can tell about itself. A reading that its hardware does not offer is absent.
struct Health {
  Index cores = 0;         ///< That the kernel knows of, whether online or not.
  Index usable_cores = 0;  ///< By this user's processes.
  Index memory = 0;        ///< The bytes that a job could have now.
  std::optional<double> celsius;
  std::optional<double> clock_mhz;         ///< The most that the slowest core is allowed now.
  std::optional<double> full_clock_mhz;    ///< What that core is made for.
  Index throttling = 0;                    ///< A Raspberry Pi's flags; see below.
  std::map<std::string, Index> link_mbit;  ///< As each interface has negotiated it.
  std::string thread_setting;              ///< OMP_NUM_THREADS.
  std::string binding_setting;             ///< Open MPI's binding policy.
  std::string mpirun;                      ///< The library whose launcher `mpirun` is.
  std::string gpu;                         ///< The renderer's name, if there is one.
  bool gpu_is_software = false;
  std::string gpu_error = "its graphics driver crashed or hung";
};

/// The flags as a Pi's firmware has them. Sixteen places up, they tell of the time since it booted.
constexpr Index under_voltage = 0x1;
constexpr Index clock_lowered = 0xe;
constexpr int since_boot = 16;

/// The readings of the hardware, from a folder laid out as /sys is.
Health read_sensors(const std::filesystem::path& sys);
/// That of the warmest sensor alone.
std::optional<double> read_celsius(const std::filesystem::path& sys);

/// The role that examines this node, and writes the result to descriptor 3 for `parse_health`.
int play_examiner();
std::optional<Health> parse_health(const std::string& bytes);

}  // namespace starling::launch
