//! The V2 engine's tools, as far as the tests use them.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

/// Gives the tool's response.
pub fn run(name: &str, input: &Value) -> Value {
    let text = |key: &str| input[key].as_str().unwrap();
    match name {
        "shell" => {
            let mut shell = Command::new("bash");
            let output = shell.args(["-c", text("command")]).stdin(Stdio::null()).output().unwrap();
            let [stdout, stderr] =
                [&output.stdout, &output.stderr].map(|o| String::from_utf8_lossy(o));
            print!("{stdout}{stderr}");
            let status = output.status.to_string();
            json!({ "items": [{ "Json": { "exit_status": status, "stdout": stdout, "stderr": stderr } }] })
        }
        "write" => {
            let result = fs::write(text("path"), text("content"));
            json!({ "items": [{ "Text": format!("{result:?}") }] })
        }
        other => {
            println!("Ran {other}");
            json!({ "items": [] })
        }
    }
}
