#pragma once

#include <string>
#include <vector>

#include <starling/app.hpp>

namespace starling {

/// The help of one command. The last `common` entries of `options` are those every command has.
std::string command_help(const std::string& command, const App::Description& description,
                         const Options& options, std::size_t common);

/// The help of a program with several commands.
std::string program_help(const App::Description& program, const std::vector<App*>& apps);

}  // namespace starling
