//! Where a build's hypotheses come from.

use std::path::PathBuf;

use cbdt_indexer::{Generation, ModelId};

use crate::input::{Pair, TextFile};
use crate::{Compute, Error, Generator, Languages, Result, Sampling};

/// Where a build's hypotheses come from.
#[derive(Clone, Debug)]
pub enum Hypotheses {
    /// There are none: the memory holds only the pairs.
    None {
        /// A translation model for the memory to name, so that decoding need not.
        generator: Option<String>,
    },
    /// Sampled from a translation model.
    Generated {
        /// A folder or a hub name.
        model: String,
        /// How many, and how.
        sampling: Sampling,
    },
    /// Read from a text file.
    Imported {
        /// The file, with the same number of consecutive lines for every pair.
        path: PathBuf,
        /// That number.
        count: usize,
    },
}

impl Hypotheses {
    pub(super) fn count(&self) -> usize {
        match self {
            Self::None { .. } => 0,
            Self::Generated { sampling, .. } => sampling.count,
            Self::Imported { count, .. } => *count,
        }
    }
}

/// One pair's hypotheses, repeats included.
#[derive(Default)]
pub(super) struct Drawn {
    pub texts: Vec<String>,
    pub log_probs: Option<Vec<f32>>,
}

/// Gives the hypotheses of the pairs with some ids. Ids ascend from call to call.
pub(super) type Draw<'a> = Box<dyn FnMut(&[u32]) -> Result<Vec<Drawn>> + Send + 'a>;

pub(super) enum Supply {
    Nothing(Option<ModelId>),
    Generator(Box<Generator>, Sampling),
    File(TextFile, usize),
}

impl Supply {
    pub fn open(
        hypotheses: &Hypotheses,
        pairs: usize,
        languages: &Languages,
        compute: &Compute,
    ) -> Result<Self> {
        match hypotheses {
            Hypotheses::None { generator } => {
                let id = |model| Generator::load(model, languages, compute).map(|loaded| loaded.id().clone());
                Ok(Self::Nothing(generator.as_deref().map(id).transpose()?))
            }
            Hypotheses::Generated { model, sampling } => {
                sampling.check()?;
                Ok(Self::Generator(Box::new(Generator::load(model, languages, compute)?), *sampling))
            }
            Hypotheses::Imported { path, count } => {
                Sampling { count: *count, ..Sampling::default() }.check()?;
                let file = TextFile::open(Some(path))?;
                file.expect_lines(pairs, *count, "pairs")?;
                Ok(Self::File(file, *count))
            }
        }
    }

    pub fn generator(&self) -> Option<&Generator> {
        if let Self::Generator(generator, _) = self { Some(generator) } else { None }
    }

    pub fn generation(&self) -> Option<Generation> {
        let (model, sampling) = match self {
            Self::Generator(generator, sampling) => (generator.id(), *sampling),
            Self::Nothing(model) => (model.as_ref()?, Sampling::default()),
            Self::File(..) => return None,
        };
        Some(Generation { model: model.clone(), epsilon: sampling.epsilon, seed: sampling.seed })
    }

    /// A hash of the imported hypotheses, or 0.
    pub fn checksum(&self) -> u64 {
        if let Self::File(file, _) = self { file.checksum() } else { 0 }
    }

    /// One pass over the corpus, giving at most `limit` hypotheses a pair.
    pub fn pass<'a>(&'a mut self, pairs: &'a [Pair], limit: usize) -> Result<Draw<'a>> {
        Ok(match self {
            Self::Nothing(_) => Box::new(|ids| Ok(ids.iter().map(|_| Drawn::default()).collect())),
            Self::Generator(generator, sampling) => Box::new(move |ids| {
                let sources: Vec<_> = ids.iter().map(|&id| &pairs[id as usize].source).collect();
                let samples = generator
                    .sample(&sources, &Sampling { count: sampling.count.min(limit), ..*sampling })?;
                let drawn = samples.into_iter().map(|samples| {
                    let (texts, log_probs) =
                        samples.into_iter().map(|sample| (sample.text, sample.log_prob)).unzip();
                    Drawn { texts, log_probs: Some(log_probs) }
                });
                Ok(drawn.collect())
            }),
            Self::File(file, count) => {
                let (count, mut lines, mut next_id) = (*count, file.lines()?, 0);
                Box::new(move |ids| {
                    let mut read = |id: u32| {
                        (next_id..id).try_for_each(|_| lines.take_exactly(count).map(drop))?;
                        next_id = id + 1;
                        let mut texts = lines.take_exactly(count)?;
                        texts.truncate(limit);
                        Ok::<_, Error>(Drawn { texts, log_probs: None })
                    };
                    ids.iter().map(|&id| read(id)).collect()
                })
            }
        })
    }
}
