//! Hides the secrets in the folders that an agent may read beside its project.

use std::path::Path;

use launchers::confined::Root;

use super::{Request, Shield};
use crate::workspace::build_folders::BuildFolders;
use crate::workspace::error::Result;
use crate::workspace::files::{Files, Names};
use crate::workspace::git::Tracked;
use crate::workspace::guard::cover::Coverer;
use crate::workspace::guard::state::State;
use crate::workspace::rules::{Rules, Secrecy};
use crate::workspace::survey::{Finding, Surveyor, is_dot_git};
use crate::workspace::tree::Reason;
use crate::workspace::walk::walk;

/// `folder` takes the files that are shown in their place.
pub fn hide(request: &Request, rules: &Rules, folder: &Path, shield: &mut Shield) -> Result<()> {
    for context in request.context {
        let mut root = Root::open(context)?;
        let mut build_folders = BuildFolders::new(rules, context);
        let mut decide = |files: &mut dyn Files, path: &Path| {
            let is_mounted_over = context.join(path) == request.project && !request.is_copy;
            (is_mounted_over || build_folders.is_ignored(files, path)).then_some(Reason::Build)
        };
        let tree = walk(
            &mut Names { root: &mut root, visit: &mut |_, _| None },
            "".as_ref(),
            &mut decide,
        )?;
        let mut state = State { project: context.clone(), ..State::default() };
        let mut findings =
            Surveyor { project: context, rules, extras: &mut state.extras }.survey(&tree);
        for found in &mut findings {
            // It is all read-only, and of a git directory only the settings can hold a token.
            found.is_protected = false;
            let settings = found.path.join("config");
            if let Some(item) = root.item(&settings)?.filter(|_| is_dot_git(&found.path)) {
                *found = Finding {
                    path: settings,
                    item,
                    secrecy: Some(Secrecy::Suspected),
                    is_protected: false,
                };
            }
        }
        findings.retain(|found| !is_dot_git(&found.path));
        let tracked = &mut Tracked::new(request.home, context);
        let covered =
            Coverer { folder, state: &mut state, project: &mut root, tracked }.cover(&findings)?;
        shield.covers.extend(covered.covers);
        shield.hidden.extend(covered.hidden.iter().map(|(path, _)| context.join(path)));
    }
    Ok(())
}
