//! Making memories.

use std::path::PathBuf;

use cbdt::build::Event;
use cbdt::cli::Progress;
use cbdt::input::{Corpus, Pair, Sides};
use cbdt::options::{BuildOptions, Given};
use cbdt::{Languages, Timings};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::{Caller, run};
use crate::callables::{Callable, Chosen, Lease};
use crate::memory::Memory;
use crate::options::{Keywords, one_or_many, parse, take_if};
use crate::score::ScoreOptions;
use crate::values::{counted, lists, result, texts};

/// The options with the metrics that have names, and the metrics that are callables.
fn with_metrics(options: Option<&Keywords>) -> PyResult<(BuildOptions, Vec<Callable>)> {
    let metrics = take_if(options, "metric", |_| true)?.map(|metrics| one_or_many(&metrics)).transpose()?;
    let (callables, names): (Vec<_>, Vec<_>) =
        metrics.into_iter().flatten().partition(|metric| metric.is_callable());
    options.map(|options| options.set_item("metric", names)).transpose()?;
    Ok((parse(options)?, callables.iter().map(Callable::new).collect::<PyResult<_>>()?))
}

/// Lets `work` report to a progress bar, and then issues its warnings.
fn reporting(
    caller: &Caller,
    mut progress: Option<Progress>,
    work: impl FnOnce(&mut dyn FnMut(Event)) -> cbdt::Result<()>,
) -> cbdt::Result<()> {
    let (mut warnings, mut first_left_out, mut left_out) = (Vec::new(), None, 0);
    work(&mut |event| {
        progress.iter_mut().for_each(|progress| progress.show(&event));
        warnings.extend(event.warnings());
        match event {
            Event::Read { summary, has_left_out: true } if progress.is_none() => warnings.push(summary),
            Event::LeftOut { id, reason } => {
                first_left_out.get_or_insert((id, reason));
                left_out += 1;
            }
            _ => {}
        }
    })?;
    let left_out = first_left_out
        .map(|(id, reason)| format!("left out {left_out} pairs, starting with id {id}: {reason}"));
    caller.warn(warnings.into_iter().chain(left_out))
}

/// Builds a memory, or resumes that. A share of one gives None.
#[pyfunction]
#[pyo3(signature = (out, sources = None, references = None, *, progress = true, **options))]
pub fn build(
    py: Python,
    out: PathBuf,
    sources: Option<&Bound<PyAny>>,
    references: Option<&Bound<PyAny>>,
    progress: bool,
    options: Option<&Keywords>,
) -> PyResult<Option<Memory>> {
    let pairs = match (sources, references) {
        (Some(sources), Some(references)) => {
            let sources = texts(sources, "sources")?;
            let references = counted(texts(references, "references")?, "references", sources.len())?;
            Some(
                sources
                    .into_iter()
                    .zip(references)
                    .map(|(source, reference)| Pair { source, reference })
                    .collect(),
            )
        }
        (None, None) => None,
        _ => return Err(PyValueError::new_err("give both the sources and the references")),
    };
    let hypotheses = take_if(options, "hypotheses", |it| it.extract::<PathBuf>().is_err())?;
    let hypotheses = hypotheses.map(|all| lists(&all, "hypotheses")).transpose()?;
    let generator =
        take_if(options, "generator", |it| it.is_callable())?.map(|it| Callable::new(&it)).transpose()?;
    let ((options, metrics), folder) = (with_metrics(options)?, out.clone());
    let is_share = options.shard.is_some();
    run(py, move |caller| {
        let leases: Vec<_> = metrics.iter().map(|metric| metric.as_metric(caller, true, true)).collect();
        let (generator, metrics) =
            (generator.map(|it| it.as_generator(caller)), leases.iter().map(Lease::metric).collect());
        let given = Given { pairs, hypotheses, generator, metrics };
        reporting(caller, progress.then(Progress::default), |report| {
            options.run(given, &folder, &Timings::default(), report)
        })
    })?;
    (!is_share).then(|| Memory::open(out, None)).transpose()
}

/// Checks the shares of a build, and makes them a memory.
#[pyfunction]
pub fn merge(py: Python, path: PathBuf) -> PyResult<Memory> {
    Memory::open(run(py, move |_| Ok(cbdt::Memory::merge(&path).map(|_| path)?))?, None)
}

/// Rewards a finished memory's hypotheses by one more metric.
#[pyfunction]
#[pyo3(signature = (path, metric, *, progress = true, **options))]
pub fn add_metric(
    path: PathBuf,
    metric: &Bound<PyAny>,
    progress: bool,
    options: Option<&Keywords>,
) -> PyResult<Memory> {
    let (py, folder) = (metric.py(), path.clone());
    let (metric, options) = (Chosen::new(metric)?, parse::<ScoreOptions>(options)?);
    run(py, move |caller| {
        let (metric, _lease) = metric.lease(caller, true, true);
        let (model, compute) = (options.model.for_one_of(&[metric])?, options.compute.compute());
        let add = |report: &mut dyn FnMut(Event)| {
            cbdt::build::add_metric(
                &folder,
                (metric, model.as_deref()),
                &compute,
                &Timings::default(),
                report,
            )
            .map(drop)
        };
        reporting(caller, progress.then(Progress::without_size), add)
    })?;
    Memory::open(path, None)
}

/// The pairs of a TSV, CSV, JSON Lines, Parquet, TMX, XLIFF or PO file.
#[pyfunction]
#[pyo3(signature = (path, *, source_lang = None, target_lang = None, columns = None, fuzzy = false))]
pub fn read_corpus<'py>(
    py: Python<'py>,
    path: PathBuf,
    source_lang: Option<String>,
    target_lang: Option<String>,
    columns: Option<(Bound<PyAny>, Bound<PyAny>)>,
    fuzzy: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let columns = columns.map(|(source, reference)| [source.to_string(), reference.to_string()]);
    let sides = Sides { languages: [source_lang, target_lang], columns, fuzzy };
    let Corpus { pairs, languages: Languages { source, target }, left_out, notes, .. } =
        run(py, move |_| cbdt::input::read_corpus(&path, &sides))?;
    let (sources, references): (Vec<_>, Vec<_>) =
        pairs.into_iter().map(|pair| (pair.source, pair.reference)).unzip();
    result(py, "Corpus", (sources, references, source, target, left_out, notes))
}
