//! `cbdt build` and `cbdt merge`

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use indicatif::HumanBytes;

use super::output::{note, protect, warn};
use super::progress::Progress;
use crate::build::{Event, add_metric};
use crate::options::{BuildOptions, Given};
use crate::{AnyMetric, Memory, Timings};

/// Build a memory from training pairs. Run it again to resume
#[derive(Args)]
#[command(
    after_help = "Example:\n  cbdt build --source train.en --reference train.de --generator google-t5/t5-small --out memory\n  cbdt build --corpus strings.tmx --generator google-t5/t5-small -H 0 --out memory"
)]
#[command(group = clap::ArgGroup::new("work").args(["source", "corpus", "add_metric"]).required(true).multiple(true))]
pub struct Build {
    /// The memory's folder: new, empty, or left by the same build
    #[arg(long, value_name = "MEMORY")]
    out: PathBuf,
    /// Only reward the finished memory's hypotheses by this metric too; nothing is generated or embedded
    #[arg(long, value_enum, value_name = "METRIC", conflicts_with_all = ["shard", "append"])]
    add_metric: Option<AnyMetric>,
    #[command(flatten)]
    options: BuildOptions,
}

impl Build {
    pub fn run(self, timings: &Timings) -> Result<()> {
        let (options, out) = (&self.options, self.out.display());
        protect(&[&options.pairs.inputs()[..], &[Some(&self.out), options.hypotheses.as_deref()]].concat())?;
        let mut progress =
            if self.add_metric.is_some() { Progress::without_size() } else { Progress::default() };
        let unit = if options.pairs.corpus.is_some() { "pair" } else { "line" };
        let report = |event: Event| {
            progress.show(&event);
            warn(event.warnings());
            if let Event::LeftOut { id, reason } = event {
                note(format_args!("left out {unit} {}: {reason}", id + 1));
            }
        };
        if let Some(metric) = self.add_metric {
            let model = options.metric_model.for_one_of(&[metric])?;
            let memory = add_metric(
                &self.out,
                (metric, model.as_deref()),
                &options.compute.compute(),
                timings,
                report,
            )?;
            note(format_args!("{out}: rewards by {}", memory.manifest().settings.metrics.join(", ")));
            return Ok(());
        }
        options.run(Given::default(), &self.out, timings, report)?;
        match options.shard {
            Some(_) => note(format_args!("this share is done; when all are, run: cbdt merge {out}")),
            None => summarize(&self.out, &Memory::open(&self.out)?),
        }
        Ok(())
    }
}

/// Check the shards of build --shard, and make them a memory
#[derive(Args)]
#[command(after_help = "Example:\n  cbdt merge memory")]
pub struct Merge {
    /// The folder that the shares were built in, or copied to
    memory: PathBuf,
}

impl Merge {
    pub fn run(self, timings: &Timings) -> Result<()> {
        summarize(&self.memory, &timings.time("index", || Memory::merge(&self.memory))?);
        Ok(())
    }
}

fn summarize(folder: &Path, memory: &Memory) {
    let (manifest, folder) = (memory.manifest(), folder.display());
    let (counts, size) = (manifest.counts, HumanBytes(manifest.bytes()));
    let left_out = u64::from(manifest.id_count()).saturating_sub(counts.cases);
    note(format_args!(
        "{folder}: {} cases ({left_out} left out), {} distinct hypotheses, {size}",
        counts.cases, counts.hypotheses
    ));
}
