#include "io/module.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <starling/error.hpp>

namespace starling {

void* module_symbol(const char* module, const char* symbol, const char* purpose) {
  // The program's run path names the folder of the modules.
  void* library = dlopen(fmt::format("libstarling_{}.so", module).c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* address = library != nullptr ? dlsym(library, symbol) : nullptr;
  if (address == nullptr) throw Error(fmt::format("cannot {}: {}", purpose, dlerror()));
  return address;
}

}  // namespace starling
