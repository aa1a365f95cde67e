//! The copy's files, reached through the guest.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use launchers::confined::service::{self, Contents, Order, Part, next_part, send_bytes};
use launchers::confined::{Edit, Item, is_plain_name};
use launchers::layout::{BIN_DIR, GUEST_NAME};
use launchers::wire::frame;

use crate::workspace::files::Files;
use crate::workspace::walk::MAX_ENTRIES;

const FOLDERS_PER_ORDER: usize = 512;
const MAX_NAME_BYTES: usize = 255;

/// Runs commands in a sandbox.
pub trait Inside {
    /// Where the copy is.
    fn workdir(&self) -> PathBuf;

    fn start(&self, command: Vec<OsString>) -> io::Result<Box<dyn Process>>;
}

/// Writes go to its input, and reads come from its output. A read sends all that was written first,
/// and ends in an error if the command fails.
pub trait Process: Read + Write {
    fn close_input(&mut self) -> io::Result<()>;
}

pub struct Remote {
    guest: Box<dyn Process>,
}

impl Remote {
    pub fn open(inside: &dyn Inside) -> io::Result<Self> {
        let command = [
            format!("{BIN_DIR}/{GUEST_NAME}").into(),
            service::ROLE.into(),
            inside.workdir().into(),
        ];
        Ok(Self { guest: inside.start(command.into())? })
    }

    fn listing(&mut self, room: &mut usize) -> io::Result<Vec<Item>> {
        let mut items = Vec::new();
        while let Some(part) = next_part(&mut self.guest)? {
            let Part::Items(more) = part else { return Err(ErrorKind::InvalidData.into()) };
            *room = room
                .checked_sub(more.len())
                .ok_or_else(|| io::Error::other("it has too many files"))?;
            items.extend(more);
        }
        let is_named_well =
            |it: &Item| is_plain_name(it.name.as_bytes()) && it.name.len() <= MAX_NAME_BYTES;
        if !items.iter().all(is_named_well)
            || !items.is_sorted_by(|left, right| left.name < right.name)
        {
            return Err(io::Error::new(
                ErrorKind::InvalidData,
                "the sandbox sent an impossible name",
            ));
        }
        // With these bits, a file that root brings back would run as root.
        items.iter_mut().for_each(|item| item.status.mode &= 0o1777);
        Ok(items)
    }
}

impl Files for Remote {
    fn list(&mut self, folders: &[PathBuf]) -> io::Result<Vec<io::Result<Vec<Item>>>> {
        let (mut listings, mut room) = (Vec::new(), MAX_ENTRIES);
        for some in folders.chunks(FOLDERS_PER_ORDER) {
            frame::write(&mut self.guest, &Order::List(some.iter().map(Into::into).collect()))?;
            for _ in some {
                listings.push(match self.listing(&mut room) {
                    Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                    listing => Ok(listing.unwrap_or_default()),
                });
            }
        }
        Ok(listings)
    }

    fn read(&mut self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        frame::write(&mut self.guest, &Order::Read(path.into()))?;
        Ok(Box::new(Whole(Contents::on(&mut self.guest))))
    }

    fn edit(
        &mut self,
        path: &Path,
        edit: &Edit,
        _: Option<(u32, u32)>,
        contents: &mut dyn Read,
    ) -> io::Result<()> {
        frame::write(&mut self.guest, &Order::Edit(path.into(), edit.clone()))?;
        if matches!(edit, Edit::File { .. }) {
            send_bytes(contents, &mut self.guest)?;
            frame::write(&mut self.guest, &Part::End)?;
        }
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        frame::write(&mut self.guest, &Order::Finish)?;
        next_part(&mut self.guest)?.map_or(Ok(()), |_| Err(ErrorKind::InvalidData.into()))
    }
}

/// Reads past what its user leaves, so that the next answer starts in the right place.
struct Whole<R: Read>(R);

impl<R: Read> Read for Whole<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl<R: Read> Drop for Whole<R> {
    fn drop(&mut self) {
        // If the stream is broken, the next answer says so.
        let _ = io::copy(&mut self.0, &mut io::sink());
    }
}
