#pragma once

#include <functional>
#include <memory>
#include <string>

#include <starling/app.hpp>

#include "compute/policy.hpp"

namespace starling {

/// What the command line says about a backend, on one rank.
struct BackendRequest {
  const World& world;
  std::string variant;  ///< What follows the colon in `--backend NAME:VARIANT`, if anything.
  std::string layout;   ///< The file of `--layout`, if any.
  std::function<void(const std::string&)> warn;
};

struct Backend {
  std::unique_ptr<Device> device;
  /// Adds what the device has to say to the report and the trace. Every rank calls it after the
  /// app has run, while the device lives.
  std::function<void(Job&)> finish = [](Job& /*job*/) {};
  /// How the work is divided between the device and the CPU. Without one, the device does all it
  /// can.
  std::unique_ptr<Policy> policy;
};

/// Starts what `--backend` names. The request's variant is taken from `name`.
Backend start_backend(const std::string& name, BackendRequest request);

Backend start_gles(const BackendRequest& request);
/// `--backend auto`. Each rank decides for itself whether it has a GPU to try.
Backend start_fastest(const BackendRequest& request);
Backend start_npu(const BackendRequest& request);

}  // namespace starling
