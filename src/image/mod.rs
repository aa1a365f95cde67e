//! Builds and stores OCI images, without an engine.
