//! The guest's `copy` role: lets the host read and change one folder, over a command's pipes.

use std::ffi::OsString;
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};
use std::path::Path;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};

use super::{Edit, Item, Root};
use crate::report;
use crate::wire::{CHUNK_BYTES, frame};

pub const ROLE: &str = "copy";
const ITEMS_PER_FRAME: usize = 1024;

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Answered, for each folder, by [`Part::Items`] up to a [`Part::End`].
    List(Vec<OsString>),
    /// Answered by [`Part::Bytes`] up to a [`Part::End`].
    Read(OsString),
    /// For a file, [`Part::Bytes`] follow up to a [`Part::End`]. Not answered.
    Edit(OsString, Edit),
    /// Answered by a [`Part::End`] once every edit has been made.
    Finish,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Part {
    Items(Vec<Item>),
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    End,
    /// In place of [`Part::End`].
    Failed {
        is_missing: bool,
        cause: String,
    },
}

/// The bytes of the parts that follow on a stream.
pub struct Contents<R> {
    stream: R,
    chunk: io::Cursor<Vec<u8>>,
    has_ended: bool,
}

impl<R: Read> Contents<R> {
    pub fn on(stream: R) -> Self {
        Self { stream, chunk: io::Cursor::default(), has_ended: false }
    }
}

impl<R: Read> Read for Contents<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.chunk.read(buffer)? {
                0 if !self.has_ended && !buffer.is_empty() => {}
                length => return Ok(length),
            }
            self.has_ended = true;
            match next_part(&mut self.stream)? {
                Some(Part::Bytes(bytes)) => {
                    (self.chunk, self.has_ended) = (io::Cursor::new(bytes), false)
                }
                Some(_) => return Err(ErrorKind::InvalidData.into()),
                None => {}
            }
        }
    }
}

/// `None` at the end of an answer.
pub fn next_part(stream: impl Read) -> io::Result<Option<Part>> {
    match frame::read(stream)? {
        Part::End => Ok(None),
        Part::Failed { is_missing: true, cause } => Err(io::Error::new(ErrorKind::NotFound, cause)),
        Part::Failed { cause, .. } => Err(io::Error::other(cause)),
        part => Ok(Some(part)),
    }
}

pub fn send_bytes(mut contents: impl Read, mut stream: impl Write) -> io::Result<()> {
    loop {
        let mut chunk = Vec::new();
        if contents.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk)? == 0 {
            return Ok(());
        }
        frame::write(&mut stream, &Part::Bytes(chunk))?;
    }
}

pub fn main(folder: &Path) -> ExitCode {
    match serve(folder) {
        Err(error) if error.kind() != ErrorKind::UnexpectedEof => {
            report(error);
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn serve(folder: &Path) -> io::Result<()> {
    use std::os::fd::AsFd;

    let mut root = Root::create(folder)?;
    let mut input = BufReader::with_capacity(CHUNK_BYTES, io::stdin());
    // Not the standard library's handle, which looks for the ends of lines.
    let output = std::fs::File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut output = BufWriter::with_capacity(CHUNK_BYTES, output);
    loop {
        match frame::read(&mut input)? {
            Order::List(folders) => {
                for folder in folders {
                    let sent = root.list(folder.as_ref(), true).and_then(|items| {
                        let send =
                            |items: &[Item]| frame::write(&mut output, &Part::Items(items.into()));
                        items.chunks(ITEMS_PER_FRAME).try_for_each(send)
                    });
                    conclude(sent, &mut output)?;
                }
            }
            Order::Read(path) => {
                let sent = root.file(path.as_ref()).and_then(|file| send_bytes(file, &mut output));
                conclude(sent, &mut output)?;
            }
            Order::Edit(path, edit) => {
                let made = root.edit(path.as_ref(), &edit, None, Contents::on(&mut input));
                match made {
                    // A folder that still holds a build folder stays.
                    Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {}
                    Err(error) => {
                        return Err(io::Error::other(format!("{}: {error}", path.display())));
                    }
                    Ok(()) => {}
                }
            }
            Order::Finish => conclude(root.finish(), &mut output)?,
        }
        output.flush()?;
    }
}

fn conclude(result: io::Result<()>, output: impl Write) -> io::Result<()> {
    let failed = |error: io::Error| Part::Failed {
        is_missing: error.kind() == ErrorKind::NotFound,
        cause: error.to_string(),
    };
    frame::write(output, &result.map_or_else(failed, |()| Part::End))
}
