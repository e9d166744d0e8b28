//! `cbdt embed`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::output::{Output, warn};
use crate::input::{TextFile, npy_writer};
use crate::options::ComputeOptions;
use crate::sizes::step;
use crate::{Encoder, Timings};

/// Write one unit vector per line of text, as a float32 NumPy matrix
#[derive(Args)]
#[command(after_help = "Example:\n  cbdt embed train.en -o train.npy")]
pub struct Embed {
    /// The texts, one a line [default: standard input]
    texts: Option<PathBuf>,
    /// The file to write
    #[arg(short, long, value_name = "VECTORS.npy")]
    output: PathBuf,
    /// The sentence encoder
    #[arg(long, value_name = "MODEL", default_value = Encoder::DEFAULT)]
    encoder: String,
    #[command(flatten)]
    compute: ComputeOptions,
}

impl Embed {
    pub fn run(self, timings: &Timings) -> Result<()> {
        let mut texts = TextFile::open(self.texts.as_deref())?;
        let mut output = Output::create(Some(&self.output), &[self.texts.as_deref()])?;
        let encoder = timings.time("load", || Encoder::load(&self.encoder, &self.compute.compute()))?;
        let (count, size) = (texts.line_count(), step(1, 2048));
        let mut matrix = npy_writer::<f32, _>(&mut output, count, encoder.dimension())?;
        let mut lines = texts.lines()?;
        for first in (0..count).step_by(size) {
            let texts = lines.take_exactly(size.min(count - first))?;
            matrix.extend(timings.time("embed", || encoder.embed(&texts))?)?;
        }
        matrix.finish()?;
        warn(encoder.take_warning());
        output.finish()
    }
}
