//! `Memory` and `Encoder`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use cbdt::{CaseBase, Compute, Timings};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::array;
use crate::call::run;
use crate::index::neighbours;
use crate::options::{Keywords, compute};
use crate::values::{exception, result, texts};

/// Texts are embedded this many at a time, which bounds the copies of their vectors.
const STEP: usize = 1 << 14;

/// A memory, and its encoder once that is needed.
pub struct Attached {
    path: PathBuf,
    encoder: Option<String>,
    pub memory: Arc<cbdt::Memory>,
    loaded: Mutex<Option<(Compute, Arc<CaseBase>)>>,
}

impl Attached {
    pub fn cases(&self, compute: &Compute) -> cbdt::Result<Arc<CaseBase>> {
        let loaded = || self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let known = loaded().clone().filter(|(own, _)| own == compute);
        let load = || CaseBase::new(self.memory.clone(), self.encoder.as_deref(), compute).map(Arc::new);
        let cases = known.map_or_else(load, |(_, cases)| Ok(cases))?;
        *loaded() = Some((*compute, cases.clone()));
        Ok(cases)
    }
}

/// A finished memory, mapped read-only. It can be pickled, and shared by threads and processes.
#[pyclass(frozen, module = "cbdt")]
pub struct Memory(Arc<Attached>);

impl Memory {
    /// From a `Memory`, or from a folder.
    pub fn attached(memory: &Bound<PyAny>) -> PyResult<Arc<Attached>> {
        match memory.cast::<Self>() {
            Ok(memory) => Ok(memory.get().0.clone()),
            Err(_) => Ok(Self::open(memory.extract()?, None)?.0),
        }
    }
}

#[pymethods]
impl Memory {
    #[new]
    #[pyo3(signature = (path, encoder = None))]
    pub fn open(path: PathBuf, encoder: Option<PathBuf>) -> PyResult<Self> {
        let memory = Arc::new(cbdt::Memory::open(&path).map_err(exception)?);
        let encoder = encoder.map(|model| model.canonicalize().unwrap_or(model).to_string_lossy().into());
        Ok(Self(Arc::new(Attached {
            path: std::path::absolute(path)?,
            encoder,
            memory,
            loaded: Mutex::default(),
        })))
    }

    fn __getnewargs__(&self) -> (PathBuf, Option<String>) {
        (self.path(), self.0.encoder.clone())
    }

    fn __repr__(&self) -> String {
        format!("Memory({:?})", self.0.path)
    }

    fn __len__(&self) -> usize {
        self.0.memory.index().id_count()
    }

    /// Its folder.
    #[getter]
    fn path(&self) -> PathBuf {
        self.0.path.clone()
    }

    /// Its models, settings and counts.
    #[getter]
    fn manifest<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("json")?.call_method1("loads", (serde_json::json!(self.0.memory.manifest()).to_string(),))
    }

    /// The pair of this id, with its hypotheses and their rewards.
    fn case<'py>(&self, py: Python<'py>, id: u32) -> PyResult<Bound<'py, PyAny>> {
        let (case, rewards) = (self.0.memory.case(id).map_err(exception)?, PyDict::new(py));
        let shape = [case.counts().len()];
        for metric in &self.0.memory.manifest().settings.metrics {
            rewards
                .set_item(metric, array(py, case.rewards(metric).map_err(exception)?.to_vec(), &shape)?)?;
        }
        let counts = array(py, case.counts().iter().map(|&count| i64::from(count)).collect(), &shape)?;
        let (source, reference) = (case.source().map_err(exception)?, case.reference().map_err(exception)?);
        result(py, "Case", (source, reference, case.hypotheses().map_err(exception)?, counts, rewards))
    }

    /// The ids and cosines of the k cases nearest to each source, nearest first.
    #[pyo3(signature = (sources, k = NonZeroUsize::new(256).unwrap(), **options))]
    fn search<'py>(
        &self,
        sources: &Bound<'py, PyAny>,
        k: NonZeroUsize,
        options: Option<&Keywords>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, attached, compute) = (sources.py(), self.0.clone(), compute(options)?);
        let (sources, k) = (texts(sources, "sources")?, k.get().min(self.__len__()));
        let found = run(py, move |caller| {
            let (cases, mut found) = (attached.cases(&compute)?, Vec::new());
            for sources in sources.chunks(STEP) {
                found.extend(cases.search(sources, k, &Timings::default())?);
            }
            caller.warn(cases.encoder().take_warning()).map(|()| found)
        })?;
        neighbours(py, &found, k)
    }
}

/// A sentence encoder.
#[pyclass(frozen, module = "cbdt")]
pub struct Encoder(Arc<cbdt::Encoder>);

#[pymethods]
impl Encoder {
    #[new]
    #[pyo3(signature = (model = cbdt::Encoder::DEFAULT.into(), **options))]
    fn load(py: Python, model: PathBuf, options: Option<&Keywords>) -> PyResult<Self> {
        let compute = compute(options)?;
        Ok(Self(Arc::new(run(py, move |_| cbdt::Encoder::load(&model.to_string_lossy(), &compute))?)))
    }

    /// One unit vector per text.
    fn embed<'py>(&self, texts: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, texts, encoder) = (texts.py(), self::texts(texts, "texts")?, self.0.clone());
        let shape = [texts.len(), encoder.dimension()];
        let vectors = run(py, move |caller| {
            let mut vectors = Vec::with_capacity(shape[0] * shape[1]);
            texts.chunks(STEP).try_for_each(|texts| encoder.embed(texts).map(|more| vectors.extend(more)))?;
            caller.warn(encoder.take_warning()).map(|()| vectors)
        })?;
        array(py, vectors, &shape)
    }
}
