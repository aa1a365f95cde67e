//! Answers the host's questions about a sandbox's files, one frame each way.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{hash, list, read, resolve};
use crate::wire::frame;

pub const ROLE: &str = "files";

/// Each is answered with what the function of its name gives, and an error as text.
#[derive(Debug, Serialize, Deserialize)]
pub enum Query {
    List(Vec<PathBuf>),
    Read(PathBuf),
    Hash(Vec<PathBuf>),
    Resolve(PathBuf),
    /// Makes a file below the scratch folder.
    Put {
        path: PathBuf,
        contents: ByteBuf,
        executable: bool,
    },
}

pub type ReadAnswer = Result<Option<ByteBuf>, String>;

/// Serves until standard input ends, and then removes `scratch`.
pub fn main(scratch: &Path) -> ExitCode {
    let mut output = io::stdout().lock();
    while let Ok(query) = frame::read(io::stdin().lock()) {
        let answer = answer(query, scratch);
        if answer.and_then(|frame| output.write_all(&frame)).and_then(|()| output.flush()).is_err()
        {
            break;
        }
    }
    crate::tree::remove(scratch).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn answer(query: Query, scratch: &Path) -> io::Result<Vec<u8>> {
    match query {
        Query::List(folders) => frame::encode(&Vec::from_iter(folders.iter().map(|it| list(it)))),
        Query::Hash(files) => frame::encode(&Vec::from_iter(files.iter().map(|it| hash(it)))),
        Query::Resolve(path) => frame::encode(&resolve(&path)),
        Query::Read(path) => {
            let read = read(&path).map(|bytes| bytes.map(ByteBuf::from));
            frame::encode(&(read.map_err(|error| error.to_string()) as ReadAnswer))
        }
        Query::Put { path, contents, executable } => {
            let path = scratch.join(path);
            let put = || {
                fs::create_dir_all(path.parent().unwrap_or(scratch))?;
                let mut options = fs::File::options();
                options.write(true).create_new(true).mode(if executable { 0o500 } else { 0o400 });
                options.open(&path)?.write_all(&contents)
            };
            frame::encode(&put().map_err(|error| error.to_string()))
        }
    }
}
