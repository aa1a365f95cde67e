//! Makes the sandbox's own git directories, and lists the mounts that put them in place.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use launchers::confined::{Edit, Root};
use launchers::layout::OUTSIDE_GIT_DIR;
use launchers::wire::Cover;

use super::command::alternates;
use super::config::Config;
use super::frozen::{self, Frozen};
use super::mirror::{Mirror, Pair};
use super::{Checkout, GitDir, Repositories, branch_in};
use crate::home::Home;
use crate::workspace::error::Result;
use crate::workspace::files::{Files, beneath, read_small};
use crate::workspace::rules::Rules;

/// Beneath a private git directory, where the real one's objects show.
const BORROWED: &str = "host";
pub const EXCLUDE_FILE: &str = "info/exclude";

#[derive(Default)]
pub struct Private {
    pub covers: Vec<Cover>,
    /// Each with its checkout's folder, if our patterns can be used there.
    pairs: Vec<(Pair, Option<PathBuf>)>,
    /// Each checkout's folder, and its file of patterns to ignore as a path beneath `folder`.
    pub exclude_files: Vec<(PathBuf, PathBuf)>,
}

struct Builder<'a> {
    project: &'a Path,
    folder: &'a Path,
    tops: &'a [PathBuf],
    /// The repositories in which the user has a sparse checkout, whose patterns must stand.
    sparse: Vec<&'a Path>,
    root: Root,
    owner: Option<(u32, u32)>,
    made: Private,
}

/// `folder` is empty. There is one of `configs` for each checkout.
pub fn make(
    project: &Path,
    repositories: &Repositories,
    configs: &[Config],
    folder: &Path,
) -> Result<Private> {
    let owner = Some(Root::open(project)?.status()?.owner);
    let (tops, root) = (&repositories.tops, Root::open(folder)?);
    let sparse = repositories.checkouts.iter().zip(configs).filter(|(_, it)| it.is_sparse());
    let sparse = sparse.map(|(checkout, _)| &*checkout.common_dir).collect();
    let mut builder =
        Builder { project, folder, tops, sparse, root, owner, made: Private::default() };
    for top in tops {
        let (private, inside) = builder.locate(top);
        builder.root.create_folders(&private, owner)?;
        builder.cover(&folder.join(private), &inside, true);
    }
    for git_dir in repositories.git_dirs() {
        let mut checkouts = repositories.checkouts.iter().zip(configs);
        let uses = |it: &Checkout| it.git_dir == git_dir.path() || it.common_dir == git_dir.path();
        let Some((checkout, config)) = checkouts.find(|(it, _)| uses(it)) else {
            continue;
        };
        if git_dir.is_common() {
            builder.add_common(checkout, config, git_dir.has_state)?;
            builder.add_foreign_worktrees(&git_dir)?;
        }
        let (private, _) = builder.locate(git_dir.path());
        builder.root.create_folders(&private, owner)?;
        let mut names = private.iter();
        let top = names.next().unwrap_or_default().to_string_lossy().into_owned();
        let own = repositories.checkouts.iter().find(|it| it.git_dir == git_dir.path());
        let worktree = own.filter(|it| builder.freezes(it)).map(|it| it.worktree.clone());
        let pair = Pair::new(git_dir, top, names.as_path(), checkout.uses_sha256());
        builder.made.pairs.push((pair, worktree));
    }
    for (index, (checkout, config)) in repositories.checkouts.iter().zip(configs).enumerate() {
        builder.add_checkout(index, checkout, config)?;
    }
    Ok(builder.made)
}

impl Private {
    /// Brings in the refs and the index, once all the other `covers` are known.
    pub fn seed(
        &mut self,
        home: &Home,
        project: &Path,
        folder: &Path,
        covers: &[Cover],
        rules: &Rules,
    ) -> Result<Vec<Pair>> {
        let (mut root, owner) = (Root::open(folder)?, Root::open(project)?.status()?.owner);
        let read_only = covers
            .iter()
            .filter(|it| !it.writable)
            .filter_map(|it| Path::new(&it.target).strip_prefix(project).ok());
        let mut pairs = Vec::new();
        for (mut pair, worktree) in std::mem::take(&mut self.pairs) {
            let top = worktree.as_ref().and_then(|it| it.strip_prefix(project).ok());
            pair.frozen = top.map(Frozen::new);
            pair.frozen.iter_mut().for_each(|frozen| drop(frozen.add(read_only.clone())));
            if let Some(mut mirror) = Mirror::open(home, folder, &pair)? {
                mirror.seed(&mut pair, rules)?;
            }
            let excludes = self.exclude_files.iter().find(|(it, _)| Some(&**it) == top);
            if let Some((frozen, (_, excludes))) = pair.frozen.as_ref().zip(excludes) {
                write(&mut root, &pair.patterns_file(), &frozen.checked_out(rules), Some(owner))?;
                // The user's come last, so that our exceptions undo none of them.
                let users = root.read_start(excludes)?.unwrap_or_default();
                root.edit(excludes, &Edit::Remove, None, io::empty())?;
                write(&mut root, excludes, &[frozen.ignored(rules), users].concat(), Some(owner))?;
            }
            pairs.push(pair);
        }
        Ok(pairs)
    }
}

impl Builder<'_> {
    fn freezes(&self, checkout: &Checkout) -> bool {
        !self.sparse.contains(&&*checkout.common_dir)
    }

    fn frozen_settings(&self, checkout: &Checkout) -> &'static str {
        if self.freezes(checkout) { frozen::SETTINGS } else { "" }
    }

    fn add_common(
        &mut self,
        checkout: &Checkout,
        config: &Config,
        has_state: bool,
    ) -> io::Result<()> {
        let real = &checkout.common_dir;
        let (private, inside) = self.locate(real);
        self.root.create_folders(&private.join("refs"), self.owner)?;
        self.write(
            &private.join("config"),
            config.cleaned(&real.join("config"))
                + &config.for_sandbox()
                + self.frozen_settings(checkout),
        )?;
        let read = |name: &str| read_small(real.join(name));
        self.write(&private.join(EXCLUDE_FILE), config.ignored(real))?;
        // With the main worktree's HEAD, git knows which branch is not the agent's to take.
        for name in
            ["info/attributes", "info/grafts"].into_iter().chain((!has_state).then_some("HEAD"))
        {
            read(name).map_or(Ok(()), |bytes| self.write(&private.join(name), bytes))?;
        }

        let objects = real.join("objects");
        let mut borrowed = String::new();
        for (index, source) in [objects.clone()].into_iter().chain(alternates(&objects)).enumerate()
        {
            let name = format!("{BORROWED}/{index}/objects");
            borrowed += &format!("../{name}\n");
            self.borrow(&source, &private, &inside, &name)?;
            // It names host paths, of which git inside would complain.
            if source.join("info/alternates").is_file() {
                self.write("empty".as_ref(), "")?;
                self.cover(
                    &self.folder.join("empty"),
                    &inside.join(name).join("info/alternates"),
                    false,
                );
            }
        }
        self.write(&private.join("objects/info/alternates"), borrowed)?;
        // Git LFS looks beside each folder that objects are borrowed from.
        self.borrow(
            &real.join("lfs/objects"),
            &private,
            &inside,
            &format!("{BORROWED}/0/lfs/objects"),
        )?;
        self.borrow(&real.join("hooks"), &private, &inside, "hooks")
    }

    /// Just enough of each for git to know that its branch is taken.
    fn add_foreign_worktrees(&mut self, git_dir: &GitDir) -> io::Result<()> {
        for real in git_dir.foreign_worktrees().iter().filter(|it| *it != git_dir.path()) {
            let files = ["HEAD", "gitdir"].map(|name| read_small(real.join(name)));
            let [Some(head), Some(pointer)] = files else { continue };
            // With tables of refs, the file names no branch.
            if branch_in(&head).is_some_and(|branch| !branch.ends_with(".invalid")) {
                let (private, _) = self.locate(real);
                let fixed =
                    [("commondir", "../..\n".into()), ("locked", "outside the sandbox\n".into())];
                for (name, contents) in
                    [("HEAD", head), ("gitdir", pointer)].into_iter().chain(fixed)
                {
                    self.write(&private.join(name), contents)?;
                }
            }
        }
        Ok(())
    }

    fn add_checkout(
        &mut self,
        index: usize,
        checkout: &Checkout,
        config: &Config,
    ) -> io::Result<()> {
        let (private, inside) = self.locate(&checkout.git_dir);
        let (private_common, common_inside) = self.locate(&checkout.common_dir);
        let line = |start: &str, path: &Path| {
            [start.as_bytes(), path.as_os_str().as_bytes(), b"\n"].concat()
        };
        let dot_git = checkout.worktree.join(".git");
        if checkout.git_dir != checkout.common_dir {
            self.write(&private.join("commondir"), line("", &common_inside))?;
            self.write(&private.join("gitdir"), line("", &dot_git))?;
        }
        let own_settings = config.cleaned(&checkout.git_dir.join("config.worktree"));
        if !own_settings.is_empty() {
            self.write(
                &private.join("config.worktree"),
                own_settings + self.frozen_settings(checkout),
            )?;
        }
        if checkout.has_pointer() {
            let pointer = PathBuf::from(format!("pointer-{index}"));
            self.write(&pointer, line("gitdir: ", &inside))?;
            self.cover(&self.folder.join(pointer), &dot_git, false);
        }
        let worktree = checkout.worktree.strip_prefix(self.project).unwrap_or(&checkout.worktree);
        self.made.exclude_files.push((worktree.into(), private_common.join(EXCLUDE_FILE)));
        Ok(())
    }

    /// A real git directory's likeness: beneath our folder, and inside the sandbox.
    fn locate(&self, git_dir: &Path) -> (PathBuf, PathBuf) {
        let mut tops = self.tops.iter().enumerate();
        let found =
            tops.find_map(|(index, top)| Some((index, top, git_dir.strip_prefix(top).ok()?)));
        let Some((index, top, rest)) = found else { return Default::default() };
        let inside = if top.starts_with(self.project) { top } else { Path::new(OUTSIDE_GIT_DIR) };
        (beneath(index.to_string().as_ref(), rest), beneath(inside, rest))
    }

    fn borrow(
        &mut self,
        source: &Path,
        private: &Path,
        inside: &Path,
        name: &str,
    ) -> io::Result<()> {
        // Only the user can have made a link here.
        if let Some(source) = source.canonicalize().ok().filter(|source| source.is_dir()) {
            self.root.create_folders(&private.join(name), self.owner)?;
            self.cover(&source, &inside.join(name), false);
        }
        Ok(())
    }

    fn cover(&mut self, source: &Path, target: &Path, writable: bool) {
        self.made.covers.push(Cover {
            source: Some(source.into()),
            target: target.into(),
            writable,
        });
    }

    fn write(&mut self, path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
        write(&mut self.root, path, contents.as_ref(), self.owner)
    }
}

pub fn write(
    root: &mut Root,
    path: &Path,
    contents: &[u8],
    owner: Option<(u32, u32)>,
) -> io::Result<()> {
    root.create_folders(path.parent().unwrap_or(path), owner)?;
    root.edit(path, &Edit::File { mode: 0o644, modified: SystemTime::now() }, owner, contents)
}
