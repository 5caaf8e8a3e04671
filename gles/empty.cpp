// The library has no sources yet.
