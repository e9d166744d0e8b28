//! `cbdt score`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use cbdt::input::TextFile;
use cbdt::{Metric, Timings};
use clap::Args;
use serde_json::json;

use super::flags::{Format, OutputFlags};

/// Score translations against references
#[derive(Args)]
#[command(after_help = "Example:\n  cbdt score mbr.out mbr-cbdt.out -r dev.de")]
pub struct Score {
    /// The translations, one file per system [default: standard input]
    outputs: Vec<PathBuf>,
    /// The references, one file per set of them
    #[arg(short, long, value_name = "FILE", required = true, num_args = 1..)]
    references: Vec<PathBuf>,
    /// The metric; may be repeated
    #[arg(long, value_enum, default_value = "chrf")]
    metric: Vec<Metric>,
    #[command(flatten)]
    output: OutputFlags,
}

impl Score {
    pub fn run(mut self, timings: &Timings) -> Result<()> {
        if self.outputs.is_empty() {
            self.outputs.push("-".into());
        }
        let paths: Vec<_> =
            self.references.iter().chain(&self.outputs).map(|path| Some(path.as_path())).collect();
        let mut files = paths.iter().map(|&path| TextFile::open(path)).collect::<Result<Vec<_>, _>>()?;
        let (count, first) = (files[0].line_count(), files[0].path().display());
        ensure!(count > 0, "{first} is empty");
        files.iter().try_for_each(|file| file.expect_lines(count, 1, &format!("references in {first}")))?;
        let systems = files.split_off(self.references.len());
        let mut references = vec![Vec::new(); count];
        for mut file in files {
            references.iter_mut().zip(file.read()?).for_each(|(set, reference)| set.push(reference));
        }

        let mut output = self.output.create(&paths)?;
        for mut system in systems {
            let (lines, file) = (system.read()?, system.path().display().to_string());
            for metric in &self.metric {
                let (name, score) =
                    (metric.name(), timings.time("score", || metric.corpus(&lines, &references)));
                match self.output.format {
                    Format::Plain => writeln!(output, "{file}\t{name}\t{score:.2}")?,
                    Format::Json => output.json_line(&json!({"file": file, "name": name, "score": score}))?,
                }
            }
        }
        output.finish()
    }
}
