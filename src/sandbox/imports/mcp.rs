//! Reads the definitions of MCP servers, and writes the one list that the agent may start.

use std::path::Path;

use launchers::layout::{BIN_DIR, GUEST_NAME, HAN_MCP};
use serde_json::{Map, Value, json};

use super::consent::Offer;
use super::server;
use crate::han;
use crate::harness::Manifest;
use crate::harness::manifest::{ImagePath, Mcp};
use crate::sandbox::Record;
use crate::sandbox::context_folders::leads_through;
use crate::sandbox::lifecycle::Context;
use crate::yaml::YamlError;

pub type Definitions = Map<String, Value>;

pub fn add(context: Context, record: &mut Record, manifest: &Manifest, wanted: &Mcp) {
    let or_none = |read: Result<Definitions, YamlError>| {
        let warn = |error: &_| {
            (context.note)(&format!("warning: {error}, so its MCP servers are left out"))
        };
        read.inspect_err(warn).unwrap_or_default()
    };
    let mut definitions = Definitions::new();
    for file in wanted.user.iter().filter_map(|file| file.expand()) {
        definitions.extend(or_none(read(wanted, &file, &record.project)));
    }
    for (name, definition) in or_none(of_project(wanted, &record.project)) {
        // The agent would lay the project's settings over the user's server of that name.
        definitions.remove(&name);
        let offer = Offer::new(context.home, &manifest.name, &record.project, name, definition);
        if offer.answer() == Some(true) {
            definitions.insert(offer.name, offer.definition);
        } else if is_enabled(&offer.definition) {
            let name = offer.name;
            (context.note)(&format!(
                "Left out the project's MCP server {name}. To use it, run with --project-mcp."
            ));
        }
    }

    // The entry that `setup han` made names a program of the host's.
    definitions.remove(han::setup::NAME);
    if record.options.han.is_some() {
        let relay = json!({ "command": format!("{BIN_DIR}/{GUEST_NAME}"), "args": [HAN_MCP] });
        definitions.insert(han::setup::NAME.into(), relay);
    }

    let key_variable = manifest.key.as_ref().map(|key| key.variable.as_str());
    let mut servers = Definitions::new();
    for (name, definition) in definitions.into_iter().filter(|(_, it)| is_enabled(it)) {
        match server::adapt(record, wanted.dialect, key_variable, &name, &definition) {
            Ok(server) => drop(servers.insert(name, server)),
            Err(why) => (context.note)(&format!("Left out the MCP server {name}: {why}.")),
        }
    }
    if !servers.is_empty() {
        write(record, manifest, wanted, servers);
    }
}

pub fn of_project(wanted: &Mcp, project: &Path) -> Result<Definitions, YamlError> {
    let file = project.join(&wanted.project);
    // An agent may have left a link or a pipe in its place.
    if leads_through(&file, project) || !file.is_file() {
        return Ok(Definitions::new());
    }
    read(wanted, &file, project)
}

pub fn is_enabled(definition: &Value) -> bool {
    definition["disabled"] != true && definition["enabled"] != false
}

fn read(wanted: &Mcp, file: &Path, project: &Path) -> Result<Definitions, YamlError> {
    let document = wanted.dialect.syntax().read(file)?.unwrap_or_default();
    // Claude Code keeps what the user has added and turned off for one project in the same file.
    let here = &document["projects"][&*project.to_string_lossy()];
    let turned_off = here["disabledMcpServers"].as_array().map_or(&[][..], Vec::as_slice);
    let tables = [&document, here].map(|table| table[wanted.dialect.key()].as_object());
    let servers = tables.into_iter().flatten().flat_map(Map::clone);
    Ok(servers.filter(|(name, _)| !turned_off.iter().any(|off| off == name)).collect())
}

fn write(record: &mut Record, manifest: &Manifest, wanted: &Mcp, servers: Definitions) {
    let imported = &mut record.resolved.imported;
    let syntax = wanted.dialect.syntax();
    let mut extend = |base: &ImagePath, target: &ImagePath, table: Definitions| {
        let text = manifest.files.get(&String::from(base.clone())).map_or("{}", String::as_str);
        let mut document = syntax.parse("the manifest", text).ok()?;
        document.as_object_mut()?.insert(wanted.dialect.key().into(), table.into());
        imported.files.insert(target.as_ref().into(), syntax.write(&document)?);
        Some(())
    };
    if let Some(file) = &wanted.allow_list {
        let identity = |(name, server): (&String, &Value)| {
            let field = if server["url"].is_null() { "command" } else { "url" };
            (name.clone(), json!({ "identity": { field: server[field] } }))
        };
        extend(file, file, servers.iter().map(identity).collect());
    }
    let names = servers.keys().cloned().collect();
    if extend(wanted.extends.as_ref().unwrap_or(&wanted.to), &wanted.to, servers).is_some() {
        (imported.servers, imported.agent_env) = (names, wanted.env.clone());
    }
}
