#pragma once

#include <string>

#include <starling/output_file.hpp>
#include <starling/world.hpp>

#include "core/track.hpp"

namespace starling {

/// Makes this rank keep the time that its events tell of, and whatever is added below. Collective,
/// because the moment at which the ranks leave it is time zero on all their clocks.
void start_trace(const World& world);
/// Gives up a trace that will not be written.
void stop_trace();

/// Whether the user asked for a trace.
bool tracing();

/// Adds a row of its own to this rank's process.
void add_to_trace(Track track);

/// Makes a JSON string of any text. The caller brings it, to spare this folder the JSON library.
using JsonQuoter = std::string (*)(const std::string& text);

/// Ends the trace and writes it in Chrome's format, with one process a rank. Collective; only rank
/// 0 has a `file`. Returns rank 0 the number of spans that were past a rank's limit and left out.
Index write_trace(const World& world, OutputFile* file, JsonQuoter quote);

}  // namespace starling
