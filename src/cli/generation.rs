//! Making hypotheses, for `generate` and `translate`.

use anyhow::{Context, Result};
use cbdt::input::TextFile;
use cbdt::{Compute, Error, Generator, Hypothesis, Languages, Memory, Sampling, Timings};
use clap::{Args, ValueEnum};
use rayon::prelude::*;

use super::flags::SamplingFlags;
use super::output::note_cuts;
use super::step;

#[derive(Clone, Copy, ValueEnum)]
enum Method {
    /// Epsilon sampling
    Eps,
}

#[derive(Args)]
#[command(next_help_heading = "Generating")]
pub struct GenerationFlags {
    /// The translation model: a hub name or a folder [default: the memory's]
    #[arg(long, value_name = "MODEL")]
    generator: Option<String>,
    /// How hypotheses are found
    #[arg(long = "sampling", value_enum, default_value = "eps")]
    method: Method,
    #[command(flatten)]
    sampling: SamplingFlags,
}

/// Sources that have been checked, and the means to translate them.
pub struct Job {
    generator: Generator,
    sampling: Sampling,
    sources: Vec<String>,
}

impl GenerationFlags {
    /// Loads the generator, and refuses any source that is too long for it.
    pub fn prepare(
        &self,
        mut file: TextFile,
        count: usize,
        memory: Option<&Memory>,
        compute: &Compute,
        timings: &Timings,
    ) -> Result<Job> {
        let sampling = match self.method {
            Method::Eps => self.sampling.sampling(count)?,
        };
        let settings = memory.map(|memory| &memory.manifest().settings);
        let languages = self.sampling.languages(settings.map_or_else(Languages::default, |settings| {
            Languages { source: settings.source_language.clone(), target: settings.target_language.clone() }
        }));
        let model = (self.generator.clone())
            .or_else(|| Some(settings?.generator.as_ref()?.model.pinned_name()))
            .context(
                "give --generator MODEL (such as google-t5/t5-small), or a --memory that was built with one",
            )?;
        let generator = timings.time("load", || Generator::load(&model, &languages, compute))?;

        let sources = file.read()?;
        match sources
            .par_iter()
            .enumerate()
            .find_map_first(|(index, source)| generator.check_length(index, source).err())
        {
            Some(Error::SourceTooLong { index, tokens, limit }) => {
                let problem =
                    format!("it has {tokens} tokens, and the generator takes at most {limit}; split it");
                Err(Error::Line { path: file.path().into(), line: index + 1, problem }.into())
            }
            Some(error) => Err(error.into()),
            None => Ok(Job { generator, sampling, sources }),
        }
    }
}

impl Job {
    /// Passes on a few sources at a time: the first one's index, the sources and their hypotheses.
    pub fn run(
        self,
        timings: &Timings,
        mut consume: impl FnMut(usize, &[String], Vec<Vec<Hypothesis>>) -> Result<()>,
    ) -> Result<()> {
        let size = step(self.sampling.count.max(32), 8192);
        for (number, sources) in self.sources.chunks(size).enumerate() {
            consume(
                number * size,
                sources,
                timings.time("generate", || self.generator.sample(sources, &self.sampling))?,
            )?;
        }
        note_cuts(self.generator.hypotheses_stopped(), 0);
        Ok(())
    }
}
