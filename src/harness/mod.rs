//! What we know about each agent: its manifest, and the shape of its hooks.
