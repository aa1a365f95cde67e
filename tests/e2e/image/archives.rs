//! A harness's archive is pinned, but that does not make its entries safe.

use tar::EntryType;

use super::fixtures::*;
use crate::support::Outcome;
use crate::support::archive::Tar;

fn with_tool() -> Tar {
    Tar::default().file("pkg/tool", 0o755, "tool")
}

#[track_caller]
fn refusal(archive: &[u8]) -> Outcome {
    let world = world();
    let _server = serve_tool(&world, archive);
    let outcome = refused(&world, &["tool"]);
    assert!(tree(&store(&world).join("parts")).is_empty());
    outcome
}

#[test]
fn a_folder_is_unpacked_with_its_links_and_without_special_modes() {
    let archive = Tar::default()
        .folder("./pkg/tool/", 0o500)
        .file("./pkg/tool/run", 0o6711, "run")
        .file("pkg/tool/deep/data", 0o600, "data")
        .symlink("pkg/tool/soft", "run")
        .hard_link("pkg/tool/hard", "pkg/tool/run")
        .header(EntryType::Char, "pkg/tool/device", 0o666, 0, "")
        .file("pkg/toolbox", 0o644, "another member");
    for bytes in [archive.plain(), archive.gzip(), archive.zstd()] {
        let world = world();
        let _server = serve_tool(&world, &bytes);
        let unpacked = tree(&built(&world, &["tool"]).base().join(TOOL));
        let unpacked: Vec<_> =
            unpacked.iter().map(|(path, entry)| format!("{path}: {entry}")).collect();
        let expected = [
            "deep: folder 755",
            "deep/data: 644 data",
            "hard: 755 run",
            "run: 755 run",
            "soft: -> run",
        ];
        assert_eq!(unpacked, expected);
    }
}

#[test]
fn an_entry_that_leaves_its_folder_is_refused() {
    let outside = tempfile::tempdir().unwrap();
    let target = outside.path().to_str().unwrap();
    let archives = [
        with_tool().file("pkg/../../planted", 0o644, "x"),
        with_tool().file(&format!("{target}/planted"), 0o644, "x"),
        with_tool().hard_link("pkg/planted", "../elsewhere"),
        Tar::default().symlink("pkg/tool/out", target).file("pkg/tool/out/planted", 0o644, "x"),
    ];
    for archive in archives {
        refusal(&archive.gzip()).says("leaves its folder");
    }
    assert!(tree(outside.path()).is_empty());
}

#[test]
fn an_archive_past_a_limit_is_refused_before_it_is_unpacked() {
    let huge = with_tool().header(EntryType::Regular, "pkg/huge", 0o644, 5 << 30, "");
    refusal(&huge.gzip()).says("pkg/huge").says("limit of 4.00 GiB");

    let name = Tar::default().header(EntryType::GNULongName, "././@LongLink", 0, 1 << 30, "");
    refusal(&name.file("padding", 0o644, vec![b'a'; 5 << 20]).gzip())
        .says("over 4 MiB between entries");
}

#[test]
fn a_damaged_or_different_archive_is_named() {
    let whole = tool_archive();
    refusal(&whole[..whole.len() / 2]).says("cannot unpack").says(ARCHIVE);
    refusal(&Tar::default().file("pkg/tool", 0o755, program()).plain()[..9000])
        .says("middle of an entry");
    refusal(&[b'x'; 2000]).says("cannot unpack");
    refusal(&Tar::default().file("other", 0o644, "").gzip()).says("does not hold pkg/tool");
    refusal(&with_tool().file("pkg/tool", 0o755, "again").gzip()).says("two things at");
}
