//! Reads archives that nobody has vouched for, and writes their entries safely.

mod archive;
mod stream;
mod tree;

pub use archive::{Budget, Kind, MAX_BASE_BYTES, confined, walk};
pub use stream::{Verified, decompress, open_regular, read_limited};
pub use tree::{Tree, Whiteout, file_mode, whiteout};
