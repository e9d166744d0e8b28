//! The fixtures, and a scratch folder to run the command in.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde::de::DeserializeOwned;
use serde_json::Value;

/// `.ci/extended` points this to a fresh recording.
fn fixtures() -> String {
    std::env::var("CBDT_FIXTURES").unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures").into())
}

pub fn model(name: &str) -> String {
    format!("{}/models/{name}", fixtures())
}

/// The part of `expected.json` at a JSON pointer.
pub fn expected<T: DeserializeOwned>(pointer: &str) -> T {
    recorded("expected", pointer)
}

/// The part of another recording at a JSON pointer.
pub fn recorded<T: DeserializeOwned>(file: &str, pointer: &str) -> T {
    let all: Value =
        serde_json::from_slice(&std::fs::read(format!("{}/{file}.json", fixtures())).unwrap()).unwrap();
    serde_json::from_value(all.pointer(pointer).unwrap().clone()).unwrap()
}

/// Builds `memory` from `src`, `ref` and the generator or hypotheses named after it.
pub const BUILD: &str = "build --source src --reference ref --encoder @bert-cls --out memory";

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With `src`, `ref` and `hyp` (2 lines a pair) for `pairs` pairs.
    pub fn with_corpus(pairs: usize) -> Self {
        let word = |number: usize| -> String {
            number.to_string().bytes().map(|digit| char::from(digit + 49)).collect()
        };
        let scratch = Self::new();
        scratch.write("src", (0..pairs).map(|pair| format!("the layer {}", word(pair))));
        scratch.write("ref", (0..pairs).map(|pair| format!("die Ebene {}", word(pair))));
        scratch.write(
            "hyp",
            (0..pairs)
                .flat_map(|pair| ["die Ebene", "das Bild"].map(|start| format!("{start} {}", word(pair)))),
        );
        scratch
    }

    /// With `memory` built from that corpus.
    pub fn with_memory(pairs: usize, flags: &str) -> Self {
        let scratch = Self::with_corpus(pairs);
        scratch.succeeds(&format!("{BUILD} --hypotheses hyp -H 2 {flags}"), "");
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) {
        let text: String = lines.into_iter().map(|line| format!("{}\n", line.as_ref())).collect();
        std::fs::write(self.path(name), text).unwrap();
    }

    /// Copies the top files of a fixture model to the folder `copy`.
    pub fn copy_model(&self, name: &str) {
        let _ = std::fs::remove_dir_all(self.path("copy"));
        std::fs::create_dir(self.path("copy")).unwrap();
        for file in std::fs::read_dir(model(name)).unwrap().flatten().filter(|file| file.path().is_file()) {
            std::fs::copy(file.path(), self.path("copy").join(file.file_name())).unwrap();
        }
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// `@name` stands for a fixture model.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cbdt"));
        command.args(line.split_whitespace().map(|word| word.strip_prefix('@').map_or(word.into(), model)));
        command.current_dir(&self.0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, line: &str, input: &str) -> Output {
        let mut child = self.command(line).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child.wait_with_output().unwrap()
    }

    /// The standard output of a command that must succeed.
    pub fn succeeds(&self, line: &str, input: &str) -> String {
        let output = self.run(line, input);
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn json(&self, line: &str, input: &str) -> Vec<Value> {
        let output = self.succeeds(&format!("{line} --format json"), input);
        output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The command must fail in an orderly way, with no results and a message holding all of `words`.
    pub fn fails(&self, line: &str, words: &[&str]) {
        let output = self.run(line, "");
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0), "{line}: {message}");
        assert!(words.iter().all(|word| message.contains(word)), "{line}: {message}");
    }
}

/// One source's scores, in the order of its candidates.
pub fn scores(mut picks: Vec<Value>) -> Vec<f64> {
    picks.sort_by_key(|pick| pick["selected_idx"].as_u64());
    picks.iter().map(|pick| pick["expected_score"].as_f64().unwrap()).collect()
}

pub fn softmax(logits: Vec<f64>) -> Vec<f64> {
    logits.iter().map(|own| 1.0 / logits.iter().map(|other| (other - own).exp()).sum::<f64>()).collect()
}
