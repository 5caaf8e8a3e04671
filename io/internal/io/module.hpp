#pragma once

namespace starling {

/// Loads one of Starling's modules and returns the address of its `extern "C"` symbol. FFmpeg,
/// Cairo, HDF5 and protobuf live in modules, because linking them would load over a hundred
/// libraries on every rank at every start. `purpose` completes the message "cannot ...".
void* module_symbol(const char* module, const char* symbol, const char* purpose);

/// The module's function `name`, with the type that its declaration gives it.
#define STARLING_FROM_MODULE(module, name, purpose) \
  reinterpret_cast<decltype(&(name))>(module_symbol(module, #name, purpose))

}  // namespace starling
