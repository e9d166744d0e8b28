//! Generating candidates, and choosing among them.

use std::sync::Arc;

use cbdt::options::{GenerationOptions, Proposer};
use cbdt::words::Entry;
use cbdt::{CaseBase, Sampling, Sentence, Timings, best};
use clap::Args;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::call::{Caller, run};
use crate::callables::Callable;
use crate::decode::{ChoiceOptions, Chooser, Objects};
use crate::options::{Keywords, one_or_many, parse, take_if};
use crate::values::texts;

/// A callable gets sources for about this many hypotheses before they are chosen among.
const STEP_HYPOTHESES: usize = 1 << 14;

#[derive(Args)]
struct Options {
    #[arg(short)]
    n: Option<usize>,
    #[command(flatten)]
    choice: ChoiceOptions,
}

#[derive(Args)]
struct ModelOptions {
    #[command(flatten)]
    common: Options,
    #[command(flatten)]
    generation: GenerationOptions,
}

enum Generator {
    /// With the cases that its words come from.
    Model(Box<Proposer>, Option<Arc<CaseBase>>),
    /// With the number of hypotheses to ask for.
    Callable(Callable, usize),
}

impl Generator {
    /// Passes on a few `sources` at a time, with their candidates.
    fn run(
        &self,
        sources: &[String],
        caller: &Caller,
        mut consume: impl FnMut(Vec<Sentence>) -> cbdt::Result<()>,
    ) -> cbdt::Result<()> {
        match self {
            Self::Model(proposer, cases) => {
                caller.warn(proposer.check(sources)?)?;
                let consume = |_, sources: &[String], made| consume(Sentence::all_generated(sources, made));
                proposer.run(sources, cases.as_deref(), &Timings::default(), consume)?;
                caller.warn(proposer.generator().take_warnings())
            }
            Self::Callable(callable, count) => {
                sources.chunks(STEP_HYPOTHESES.div_ceil(*count)).try_for_each(|sources| {
                    let lists = callable.as_generator(caller).draw(sources, *count)?;
                    let sentence =
                        |(source, candidates)| Sentence { source, candidates, ..Sentence::default() };
                    consume(sources.iter().cloned().zip(lists).map(sentence).collect())
                })
            }
        }
    }
}

/// The entries of a dictionary from each term to its translation, or to a list of them.
fn terms(glossary: &Bound<PyAny>) -> PyResult<Vec<Entry>> {
    let mut entries = Vec::new();
    for (source, targets) in glossary.cast::<PyDict>()? {
        for target in one_or_many(&targets)? {
            let entry = Entry::new(source.extract()?, target.extract()?, None);
            entries.push(
                entry.map_err(|problem| {
                    PyValueError::new_err(format!("an entry of the glossary: {problem}"))
                })?,
            );
        }
    }
    Ok(entries)
}

/// Generates candidates and chooses among them, and keeps its models loaded between calls.
#[pyclass(frozen, module = "cbdt")]
pub struct Translator(Arc<(Generator, Chooser)>);

#[pymethods]
impl Translator {
    #[new]
    #[pyo3(signature = (memory = None, **options))]
    fn load(py: Python, memory: Option<&Bound<PyAny>>, options: Option<&Keywords>) -> PyResult<Self> {
        let objects = Objects::take(memory, options)?;
        if let Some(generator) = take_if(options, "generator", |it| it.is_callable())? {
            let (generator, Options { n, choice }) = (Callable::new(&generator)?, parse(options)?);
            return run(py, move |caller| {
                let sampling =
                    n.map_or(Sampling::default(), |count| Sampling { count, ..Sampling::default() });
                sampling.check()?;
                Ok(Self(Arc::new((
                    Generator::Callable(generator, sampling.count),
                    Chooser::load(objects, &choice, caller)?,
                ))))
            });
        }
        let glossary = take_if(options, "glossary", |it| it.is_instance_of::<PyDict>())?;
        let ModelOptions { common: Options { n, choice }, mut generation } = parse(options)?;
        generation.reward.terms = glossary.map_or(Ok(Vec::new()), |glossary| terms(&glossary))?;
        run(py, move |caller| {
            let (strategy, chooser) = (generation.strategy(n)?, Chooser::load(objects, &choice, caller)?);
            let Chooser { objects, settings, compute, .. } = &chooser;
            generation.reward.fill_from(settings);
            let proposer = generation.load(None, strategy, objects.stored(), compute, &Timings::default())?;
            let searched = objects.memory.as_ref().filter(|_| generation.reward.memory_words);
            let cases = searched.map(|attached| attached.cases(compute)).transpose()?;
            Ok(Self(Arc::new((Generator::Model(proposer.into(), cases), chooser))))
        })
    }

    /// The best translation of each source.
    fn translate(&self, sources: &Bound<PyAny>) -> PyResult<Vec<String>> {
        let (py, sources, loaded) = (sources.py(), texts(sources, "sources")?, self.0.clone());
        run(py, move |caller| {
            let ((generator, chooser), mut translations) = (&*loaded, Vec::new());
            generator.run(&sources, caller, |sentences| {
                let scored = chooser.scores(&sentences, true, caller)?.into_iter().zip(sentences);
                translations
                    .extend(scored.map(|(scores, mut own)| own.candidates.swap_remove(best(&scores))));
                Ok(())
            })?;
            caller.warn(chooser.take_warnings()).map(|()| translations)
        })
    }

    /// Each source's candidates.
    fn generate(&self, sources: &Bound<PyAny>) -> PyResult<Vec<Vec<String>>> {
        let (py, sources, loaded) = (sources.py(), texts(sources, "sources")?, self.0.clone());
        run(py, move |caller| {
            let mut lists = Vec::new();
            loaded.0.run(&sources, caller, |sentences| {
                lists.extend(sentences.into_iter().map(|sentence| sentence.candidates));
                Ok(())
            })?;
            Ok(lists)
        })
    }
}

/// Translator(memory, **options).translate(sources) in one call.
#[pyfunction]
#[pyo3(signature = (sources, memory = None, **options))]
pub fn translate(
    sources: &Bound<PyAny>,
    memory: Option<&Bound<PyAny>>,
    options: Option<&Keywords>,
) -> PyResult<Vec<String>> {
    Translator::load(sources.py(), memory, options)?.translate(sources)
}
