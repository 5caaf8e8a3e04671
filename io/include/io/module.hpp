#pragma once

namespace starling {

/// Loads one of Starling's modules and returns the address of its `extern "C"` symbol. OpenCV lives
/// in modules, because linking it would load a hundred libraries on every rank at every start.
/// `purpose` completes the message "cannot ...".
void* module_symbol(const char* module, const char* symbol, const char* purpose);

}  // namespace starling
