//! Flags that several commands share.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::Output;
use crate::{CaseBase, Compute, Memory, Timings};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Plain,
    /// One object a line
    Json,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// Write the results here [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The form of the results
    #[arg(long, value_enum, default_value = "plain")]
    pub format: Format,
}

impl OutputFlags {
    pub fn create(&self, inputs: &[Option<&Path>]) -> Result<Output> {
        Output::create(self.output.as_deref(), inputs)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Memory")]
pub struct MemoryFlags {
    /// The memory's folder
    #[arg(long)]
    pub memory: Option<PathBuf>,
    /// Where the memory's encoder is now, if it has moved
    #[arg(long, value_name = "MODEL")]
    encoder: Option<String>,
}

impl MemoryFlags {
    pub fn open(&self) -> Result<Option<Memory>> {
        Ok(self.memory.as_ref().map(Memory::open).transpose()?)
    }

    /// Loads the encoder of `memory`, so that it can be searched.
    pub fn load(
        &self,
        memory: Option<Memory>,
        compute: &Compute,
        timings: &Timings,
    ) -> Result<Option<CaseBase>> {
        let load = |memory| timings.time("load", || CaseBase::new(memory, self.encoder.as_deref(), compute));
        Ok(memory.map(load).transpose()?)
    }
}
