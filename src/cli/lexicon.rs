//! `cbdt lexicon`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use cbdt::input::{Pair, read_parallel};
use cbdt::words::{Entry, Lexicon};
use cbdt::{Memory, Timings};
use clap::Args;

use super::output::{Output, note};

/// Learn word translations from training pairs, as a TSV file that --glossary takes
#[derive(Args)]
#[command(after_help = "Example:\n  cbdt lexicon --source train.en --reference train.de -o lexicon.tsv")]
pub struct LearnLexicon {
    /// The sources, one a line
    #[arg(long, value_name = "FILE", requires = "reference")]
    source: Option<PathBuf>,
    /// Their reference translations
    #[arg(long, value_name = "FILE", requires = "source")]
    reference: Option<PathBuf>,
    /// Learn from this memory's pairs instead
    #[arg(long, conflicts_with = "source")]
    memory: Option<PathBuf>,
    /// Write the lexicon here [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl LearnLexicon {
    pub fn run(self, timings: &Timings) -> Result<()> {
        let inputs = [&self.source, &self.reference, &self.memory].map(Option::as_deref);
        let pairs = match inputs {
            [Some(source), Some(reference), _] => read_parallel(source, reference)?,
            [.., Some(memory)] => Pair::all_in(&Memory::open(memory)?)?,
            _ => bail!("give --source FILE and --reference FILE, or --memory MEMORY"),
        };
        let mut output = Output::create(self.output.as_deref(), &inputs)?;
        let Lexicon { entries, pairs_left_out } = timings.time("align", || Lexicon::learn(&pairs));
        if pairs_left_out > 0 {
            note(format_args!(
                "left out {pairs_left_out} pairs with no words, or more than {}, on a side",
                Lexicon::MAX_WORDS
            ));
        }
        ensure!(!entries.is_empty(), "there are no pairs to learn from");
        writeln!(output, "source\ttarget\tprobability")?;
        for Entry { source, target, probability } in entries {
            writeln!(output, "{source}\t{target}\t{:.4}", probability.unwrap_or(1.0))?;
        }
        output.finish()
    }
}
