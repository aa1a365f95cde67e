//! Everything that an image build does over the network.

mod docker_login;
mod download;
mod error;
mod http;
mod npm;
mod npmrc;
mod registry;
mod release;

pub use download::{Downloader, MAX_DOWNLOAD_BYTES};
pub use error::FetchError;
pub use registry::Registry;
pub use release::pin;
