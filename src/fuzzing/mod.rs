//! Feeds a parser seeded mutations of good input, in a process with a cap on its time and memory.

mod shared;

use std::os::unix::fs::FileExt;
use std::process::Command;

use fastrand::Rng;

/// Where the capped process keeps the input that it is working on.
const LAST_INPUT: &str = "FUZZING_LAST_INPUT";
const MAX_INPUT_BYTES: usize = 64 << 10;
const MAX_KILOBYTES: usize = 512 << 10;
const INPUTS_PER_SECOND: usize = 50;
#[rustfmt::skip]
const SPECIAL: &[&[u8]] = &[
    b"\0", b"\xff", b"\xff\xff\xff\xff\x0f", b"\n", b"\r\n", b"\\", b"\"", b"'", b"{", b"}", b"[", b"]",
    b"(", b"<", b"$", b"*", b"%", b":", b"@", b"/", b"..", b"-1", b"1e999", b"\x1b", "\u{feff}".as_bytes(),
    "é".as_bytes(), "İ".as_bytes(), "😀".as_bytes(), b"\\ud800", b"&a *a",
];

/// Call it once in a test, which fails if `parse` panics or goes past a cap.
pub fn fuzz(seeds: &[impl AsRef<[u8]>], parse: impl Fn(&[u8])) {
    let inputs = if std::env::var_os("LONG_FORM").is_some() { 200_000 } else { 2000 };
    let Some(path) = std::env::var_os(LAST_INPUT) else { return run_capped(inputs) };
    let (file, mut random) = (std::fs::File::create(path).unwrap(), Rng::with_seed(1));
    let seeds: Vec<_> = seeds.iter().map(AsRef::as_ref).collect();
    for seed in seeds.iter().cycle().take(inputs) {
        let mut input = seed.to_vec();
        (0..random.usize(1..4)).for_each(|_| mutate(&mut input, &seeds, &mut random));
        file.write_all_at(&input, 0).and_then(|()| file.set_len(input.len() as u64)).unwrap();
        parse(&input);
    }
}

/// The same for a parser of text.
pub fn fuzz_text(seeds: &[&str], parse: impl Fn(&str)) {
    fuzz(seeds, |bytes| parse(&String::from_utf8_lossy(bytes)));
}

fn run_capped(inputs: usize) {
    let last_input = tempfile::NamedTempFile::new().unwrap();
    let caps = format!("ulimit -d {MAX_KILOBYTES}; ulimit -t {}", inputs / INPUTS_PER_SECOND);
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", &format!("{caps}; exec \"$0\" --exact \"$1\"")])
        .env(LAST_INPUT, last_input.path());
    shell.arg(std::env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
    let output = shell.output().unwrap();
    let printed = [output.stdout, output.stderr].concat();
    let (printed, input) = (String::from_utf8_lossy(&printed), std::fs::read(last_input).unwrap());
    let input = input[..input.len().min(2000)].escape_ascii();
    assert!(printed.contains("ok. 1 passed"), "{}: {printed}\ninput: {input}", output.status);
}

fn mutate(input: &mut Vec<u8>, seeds: &[&[u8]], random: &mut Rng) {
    let mut part_of = |bytes: &[u8]| {
        let start = random.usize(..=bytes.len());
        start..random.usize(start..=bytes.len().min(start + 16))
    };
    let (place, other) = (part_of(input), seeds[input.len() % seeds.len()]);
    let borrowed = &other[part_of(other)];
    let replacement = match random.u8(..20) {
        0..4 => Vec::new(),
        4..8 => vec![random.u8(..)],
        8..12 => borrowed.into(),
        12..18 => [SPECIAL[random.usize(..SPECIAL.len())], &input[place.clone()]].concat(),
        18 => return input.truncate(place.start),
        // Deep nesting and long runs.
        _ => input[place.clone()].repeat(1 << random.u8(1..13)),
    };
    input.splice(place, replacement);
    input.truncate(MAX_INPUT_BYTES);
}
