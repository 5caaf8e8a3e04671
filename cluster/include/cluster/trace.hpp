#pragma once

#include <string>

#include <starling/world.hpp>

#include "core/output_file.hpp"
#include "core/track.hpp"

namespace starling {

/// Makes this rank keep its phases and whatever is added below. Collective, because the moment at
/// which the ranks leave it is time zero on all their clocks.
void start_trace(const World& world);

/// Whether the user asked for a trace.
bool tracing();

/// Adds a row of its own to this rank's process.
void add_to_trace(Track track);

/// Notes on the row named `track` that the time from `began` to `ended`, by `seconds_now()`, went
/// into `label`. Any thread may call it.
void trace_span(std::string_view track, std::string_view label, double began, double ended);

/// Ends the trace and writes it in Chrome's format, with one process a rank. Collective; only rank
/// 0 has a `file`. Returns rank 0 the number of spans that were past a rank's limit and left out.
Index write_trace(const World& world, OutputFile* file);

}  // namespace starling
