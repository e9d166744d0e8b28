//! `cbdt search`

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::flags::{Format, OutputFlags};
use super::output::note_encoder;
use crate::input::TextFile;
use crate::options::ComputeOptions;
use crate::sizes::step;
use crate::{CaseBase, Memory, Neighbour, Timings};

/// List the cases nearest to each query: query, id, similarity, source, reference
#[derive(Args)]
#[command(after_help = "Example:\n  echo 'Delete layer' | cbdt search --memory memory -k 5")]
pub struct Search {
    /// The queries, one a line [default: standard input]
    queries: Option<PathBuf>,
    /// The memory's folder
    #[arg(long)]
    memory: PathBuf,
    /// Cases per query
    #[arg(short, default_value = "256")]
    k: NonZeroUsize,
    /// Where the memory's encoder is now, if it has moved
    #[arg(long, value_name = "MODEL")]
    encoder: Option<String>,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    compute: ComputeOptions,
}

#[derive(Serialize)]
struct Found<'a> {
    id: u32,
    similarity: f32,
    source: &'a str,
    reference: &'a str,
}

#[derive(Serialize)]
struct Answer<'a> {
    query_idx: usize,
    cases: Vec<Found<'a>>,
}

impl Search {
    pub fn run(self, timings: &Timings) -> Result<()> {
        let queries = TextFile::open(self.queries.as_deref())?.read()?;
        let memory = timings.time("attach", || Memory::open(&self.memory))?;
        let mut output = self.output.create(&[self.queries.as_deref(), Some(&self.memory)])?;
        let base = timings
            .time("load", || CaseBase::new(memory, self.encoder.as_deref(), &self.compute.compute()))?;
        let describe = |Neighbour { id, similarity }| -> Result<Found> {
            let case = base.memory().case(id)?;
            Ok(Found { id, similarity, source: case.source()?, reference: case.reference()? })
        };
        let size = step(self.k.get().max(256), 1 << 16);
        for (number, queries) in queries.chunks(size).enumerate() {
            for (query_idx, found) in (number * size..).zip(base.search(queries, self.k.get(), timings)?) {
                let cases = found.into_iter().map(describe).collect::<Result<Vec<_>>>()?;
                if self.output.format == Format::Json {
                    output.json_line(&Answer { query_idx, cases })?;
                    continue;
                }
                for Found { id, similarity, source, reference } in cases {
                    let [source, reference] = [source, reference].map(|text| text.replace(['\t', '\n'], " "));
                    writeln!(output, "{query_idx}\t{id}\t{similarity:.4}\t{source}\t{reference}")?;
                }
            }
            output.flush()?;
        }
        note_encoder(Some(&base));
        output.finish()
    }
}
