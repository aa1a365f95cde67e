//! Turns changed files into git commits, through `git fast-import`, with no checkout.

use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use launchers::confined::Kind;
use tempfile::TempDir;

use crate::home::Home;
use crate::workspace::error::Result;
use crate::workspace::git::Checkout;
use crate::workspace::git::command::{Output, blank_at};
use crate::workspace::history::store::Store;
use crate::workspace::tree::Entry;

/// A repository that goes when this does. With a checkout, its objects are that one's.
pub struct Scratch<'a> {
    folder: TempDir,
    checkout: Option<&'a Checkout>,
}

pub struct Commit<'a> {
    pub parent: Option<&'a str>,
    /// As git writes it, with the time.
    pub committer: &'a str,
    pub message: &'a str,
}

impl<'a> Scratch<'a> {
    pub fn new(home: &Home, checkout: Option<&'a Checkout>) -> io::Result<Self> {
        Ok(Self { folder: tempfile::tempdir_in(home.store())?, checkout })
    }

    pub fn git(&self) -> io::Result<Command> {
        let mut command =
            blank_at(self.folder.path(), self.checkout.is_some_and(Checkout::uses_sha256))?;
        command
            .envs(self.checkout.map(|it| ("GIT_OBJECT_DIRECTORY", it.common_dir.join("objects"))));
        Ok(command)
    }

    /// The id of a commit in which each of these paths is that entry, or is gone.
    pub fn commit<'e>(
        &self,
        commit: &Commit,
        files: impl Iterator<Item = (&'e Path, Option<&'e Entry>)>,
        store: &mut Store,
    ) -> Result<String> {
        let mut script = BufWriter::new(tempfile::tempfile_in(self.folder.path())?);
        let Commit { parent, committer, message } = commit;
        write!(
            script,
            "commit refs/heads/scratch\nmark :1\ncommitter {committer}\ndata {}\n{message}\n",
            message.len()
        )?;
        parent.map_or(Ok(()), |parent| writeln!(script, "from {parent}"))?;
        for (path, entry) in files {
            let path: String =
                path.as_os_str().as_bytes().iter().map(|byte| format!("\\{byte:03o}")).collect();
            match entry.map(|it| (&it.item.kind, it.blob(), it.item.status.mode & 0o100 != 0)) {
                Some((Kind::Link(target), ..)) => {
                    write!(script, "M 120000 inline \"{path}\"\ndata {}\n", target.len())?;
                    script.write_all(target.as_bytes())?;
                }
                Some((_, Some(blob), is_executable)) => {
                    let mode = if is_executable { 755 } else { 644 };
                    write!(script, "M 100{mode} inline \"{path}\"\ndata {}\n", blob.length)?;
                    io::copy(&mut store.reader(blob)?, &mut script)?;
                }
                _ => write!(script, "D \"{path}\"")?,
            }
            writeln!(script)?;
        }
        writeln!(script, "\nget-mark :1")?;
        let mut script = script.into_inner().map_err(io::IntoInnerError::into_error)?;
        script.rewind()?;
        let id = self.git()?.args(["fast-import", "--quiet", "--force"]).fed(&mut script)?;
        Ok(String::from_utf8_lossy(&id).trim().into())
    }
}
