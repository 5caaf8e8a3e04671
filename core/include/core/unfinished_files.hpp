#pragma once

namespace starling {

/// Lists a file to be removed should the process end early. `path` must live until it is forgotten.
void note_unfinished_file(const char* path);
void forget_unfinished_file(const char* path);

/// Removes the listed files now. For a thread that ends the job while another still holds them.
void remove_unfinished_files();

}  // namespace starling
