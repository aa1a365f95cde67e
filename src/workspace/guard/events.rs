//! Hears of changes to folders, through inotify.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "nothing is heard there"))]

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use launchers::confined::Root;

#[derive(Clone, Debug)]
pub enum Place {
    Project(PathBuf),
    /// Either side of the mirror with this index.
    Git(usize),
}

pub struct Event {
    pub place: Place,
    pub name: OsString,
    pub is_folder: bool,
    pub what: What,
}

#[derive(Clone, Copy, PartialEq)]
pub enum What {
    Created,
    Written,
    MovedIn,
    Removed,
}

#[derive(Default)]
pub struct Events {
    queue: Option<OwnedFd>,
    places: HashMap<i32, Place>,
    /// The system would not watch some folder, so changes can go unheard.
    pub has_gaps: bool,
}

impl Events {
    pub fn queue(&self) -> Option<&OwnedFd> {
        self.queue.as_ref()
    }

    pub fn waiting_bytes(&self) -> u64 {
        self.queue().and_then(|queue| rustix::io::ioctl_fionread(queue).ok()).unwrap_or(0)
    }
}

#[cfg(target_os = "linux")]
mod platform {
    use std::mem::MaybeUninit;
    use std::os::fd::AsRawFd;
    use std::os::unix::ffi::OsStrExt;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

    use super::*;

    impl Events {
        pub fn open() -> Self {
            let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
            Self { has_gaps: queue.is_none(), queue, places: HashMap::new() }
        }

        pub fn watch(&mut self, root: &mut Root, folder: &Path, place: Place) {
            let Some(queue) = &self.queue else { return };
            let wanted = WatchFlags::CREATE
                | WatchFlags::MOVE
                | WatchFlags::CLOSE_WRITE
                | WatchFlags::DELETE;
            let added = root.within(folder, |open| {
                Ok(inotify::add_watch(
                    queue,
                    format!("/proc/self/fd/{}", open.as_raw_fd()),
                    wanted,
                )?)
            });
            match added {
                Ok(watch) => drop(self.places.insert(watch, place)),
                Err(error) => self.has_gaps |= error.kind() == std::io::ErrorKind::StorageFull,
            }
        }

        /// Those that are waiting now, or `None` if some were lost.
        pub fn drain(&mut self) -> Option<Vec<Event>> {
            const HEADER_BYTES: u64 = 16;
            let mut most = self.waiting_bytes() / HEADER_BYTES;
            let (mut events, mut is_whole) = (Vec::new(), true);
            let Some(queue) = &self.queue else { return Some(events) };
            let mut buffer = [MaybeUninit::uninit(); 8192];
            let mut reader = inotify::Reader::new(queue, &mut buffer);
            // Bounded, because an agent can make them faster than we read.
            while (most > 0 || !reader.is_buffer_empty())
                && let Ok(event) = reader.next()
            {
                most = most.saturating_sub(1);
                let flags = event.events();
                is_whole &= !flags.contains(ReadFlags::QUEUE_OVERFLOW);
                if flags.contains(ReadFlags::IGNORED) {
                    self.places.remove(&event.wd());
                }
                let Some((place, name)) = self.places.get(&event.wd()).zip(event.file_name())
                else {
                    continue;
                };
                let kinds = [
                    (ReadFlags::CREATE, What::Created),
                    (ReadFlags::CLOSE_WRITE, What::Written),
                    (ReadFlags::MOVED_TO, What::MovedIn),
                ];
                events.push(Event {
                    place: place.clone(),
                    name: std::ffi::OsStr::from_bytes(name.to_bytes()).into(),
                    is_folder: flags.contains(ReadFlags::ISDIR),
                    what: kinds
                        .iter()
                        .find(|(flag, _)| flags.contains(*flag))
                        .map_or(What::Removed, |it| it.1),
                });
            }
            is_whole.then_some(events)
        }
    }
}

/// The guard then looks at everything before each tool call.
#[cfg(not(target_os = "linux"))]
impl Events {
    pub fn open() -> Self {
        Self { has_gaps: true, ..Self::default() }
    }

    pub fn watch(&mut self, _: &mut Root, _: &Path, _: Place) {}

    pub fn drain(&mut self) -> Option<Vec<Event>> {
        Some(Vec::new())
    }
}
