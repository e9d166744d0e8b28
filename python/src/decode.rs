//! Choosing among candidates.

use std::sync::Arc;

use cbdt::options::{ComputeOptions, DecodingOptions, Settings};
use cbdt::{CaseBase, Comet, Compute, Decoding, Sentence, Timings, best};
use clap::Args;
use pyo3::prelude::*;

use crate::arrays::array;
use crate::call::{Caller, run};
use crate::callables::{Callable, Lease};
use crate::memory::{Attached, Memory};
use crate::options::{Keywords, parse, take_if};
use crate::values::{counted, items, lists, result, texts, texts_or_lists};

#[derive(Args)]
pub struct ChoiceOptions {
    #[command(flatten)]
    pub decoding: DecodingOptions,
    #[command(flatten)]
    pub compute: ComputeOptions,
}

/// What a choice takes that no flag can hold.
pub struct Objects {
    pub memory: Option<Arc<Attached>>,
    metric: Option<Callable>,
}

impl Objects {
    pub fn take(memory: Option<&Bound<PyAny>>, options: Option<&Keywords>) -> PyResult<Self> {
        let metric = take_if(options, "metric", |it| it.is_callable())?.map(|it| Callable::new(&it));
        Ok(Self { memory: memory.map(Memory::attached).transpose()?, metric: metric.transpose()? })
    }

    pub fn stored(&self) -> Option<&cbdt::Memory> {
        self.memory.as_ref().map(|attached| &*attached.memory)
    }

    /// The decoding for one call, which serves while the lease lives.
    fn decoding(
        &self,
        mut settings: Settings,
        caller: &Caller,
        has_sources: bool,
    ) -> cbdt::Result<(Decoding, Option<Lease>)> {
        let has_references = settings.decoder != Some(cbdt::Decoder::Rerank);
        let lease = self.metric.as_ref().map(|metric| metric.as_metric(caller, has_references, has_sources));
        settings.metric = lease.as_ref().map(Lease::metric).or(settings.metric);
        Ok((settings.decoding(self.stored())?, lease))
    }
}

/// A decoding with its models.
pub struct Chooser {
    pub objects: Objects,
    pub settings: Settings,
    pub compute: Compute,
    model: Option<Comet>,
    cases: Option<Arc<CaseBase>>,
}

impl Chooser {
    pub fn load(objects: Objects, options: &ChoiceOptions, caller: &Caller) -> cbdt::Result<Self> {
        let (settings, compute) = (options.decoding.read()?, options.compute.compute());
        let (decoding, _lease) = objects.decoding(settings, caller, true)?;
        let model = options.decoding.model_for(&decoding, objects.stored(), &compute, &Timings::default())?;
        let searched = objects.memory.as_ref().filter(|_| decoding.decoder.uses_memory());
        let cases = searched.map(|attached| attached.cases(&compute)).transpose()?;
        Ok(Self { objects, settings, compute, model, cases })
    }

    /// Every candidate's score.
    pub fn scores(
        &self,
        sentences: &[Sentence],
        has_sources: bool,
        caller: &Caller,
    ) -> cbdt::Result<Vec<Vec<f64>>> {
        let (decoding, _lease) = self.objects.decoding(self.settings, caller, has_sources)?;
        if decoding.reads_sources() && !has_sources {
            return Err(decoding.decoder.needs("the sources"));
        }
        let (most, mut scores) =
            (sentences.iter().map(|it| it.candidates.len()).max().unwrap_or(1), Vec::new());
        for sentences in sentences.chunks(decoding.sentences_at_once(most)) {
            scores.extend(decoding.scores_with(
                self.model.as_ref(),
                sentences,
                self.cases.as_deref(),
                &Timings::default(),
            )?);
        }
        Ok(scores)
    }

    pub fn take_warnings(&self) -> impl Iterator<Item = String> {
        let of_encoder = self.cases.iter().filter_map(|cases| cases.encoder().take_warning());
        of_encoder.chain(self.model.iter().filter_map(Comet::take_warning))
    }
}

/// Chooses among candidates, and keeps its models loaded between calls.
#[pyclass(frozen, module = "cbdt")]
pub struct Decoder(Arc<Chooser>);

#[pymethods]
impl Decoder {
    #[new]
    #[pyo3(signature = (memory = None, **options))]
    fn load(py: Python, memory: Option<&Bound<PyAny>>, options: Option<&Keywords>) -> PyResult<Self> {
        let (objects, options) = (Objects::take(memory, options)?, parse(options)?);
        Ok(Self(Arc::new(run(py, move |caller| Chooser::load(objects, &options, caller))?)))
    }

    /// The best of each source's candidates.
    #[pyo3(signature = (candidates, sources = None, *, references = None, log_probs = None))]
    fn decode<'py>(
        &self,
        candidates: &Bound<'py, PyAny>,
        sources: Option<&Bound<PyAny>>,
        references: Option<&Bound<PyAny>>,
        log_probs: Option<&Bound<PyAny>>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let (py, candidates) = (candidates.py(), lists(candidates, "candidates")?);
        let count = candidates.len();
        let mut sentences = Vec::from_iter(
            candidates.into_iter().map(|candidates| Sentence { candidates, ..Sentence::default() }),
        );
        if let Some(sources) = sources {
            let sources = counted(texts(sources, "sources")?, "sources", count)?;
            sentences.iter_mut().zip(sources).for_each(|(sentence, source)| sentence.source = source);
        }
        if let Some(references) = references {
            let references =
                counted(texts_or_lists(references, "references")?, "lists of references", count)?;
            sentences.iter_mut().zip(references).for_each(|(sentence, own)| sentence.references = own);
        }
        if let Some(log_probs) = log_probs {
            let log_probs =
                items(log_probs, "log_probs", |own| items(own, "log_probs", |number| number.extract()))?;
            for (sentence, own) in sentences.iter_mut().zip(counted(log_probs, "lists of log_probs", count)?)
            {
                sentence.log_probs = counted(own, "log_probs", sentence.candidates.len())?;
            }
        }
        let (chooser, has_sources) = (self.0.clone(), sources.is_some());
        let picks = run(py, move |caller| {
            let scores = chooser.scores(&sentences, has_sources, caller)?;
            caller.warn(chooser.take_warnings())?;
            let pick = |(mut sentence, scores): (Sentence, Vec<f64>)| {
                (sentence.candidates.swap_remove(best(&scores)), scores)
            };
            Ok(Vec::from_iter(sentences.into_iter().zip(scores).map(pick)))
        })?;
        let pick = |(sentence, scores): (String, Vec<f64>)| {
            let (index, shape) = (best(&scores), [scores.len()]);
            result(py, "Pick", (sentence, index, scores[index], array(py, scores, &shape)?))
        };
        picks.into_iter().map(pick).collect()
    }
}

/// Decoder(memory, **options).decode(candidates, ...) in one call.
#[pyfunction]
#[pyo3(signature = (candidates, sources = None, memory = None, *, references = None, log_probs = None, **options))]
pub fn decode<'py>(
    candidates: &Bound<'py, PyAny>,
    sources: Option<&Bound<PyAny>>,
    memory: Option<&Bound<PyAny>>,
    references: Option<&Bound<PyAny>>,
    log_probs: Option<&Bound<PyAny>>,
    options: Option<&Keywords>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    Decoder::load(candidates.py(), memory, options)?.decode(candidates, sources, references, log_probs)
}
