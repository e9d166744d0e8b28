//! Python callables as the generator and as the metric.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cbdt::{AnyMetric, CustomGenerator, CustomMetric, Triple};
use clap::ValueEnum;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::Caller;
use crate::values::{items, lists};

#[derive(Clone)]
pub struct Callable {
    function: Arc<Py<PyAny>>,
    name: String,
}

impl Callable {
    /// It is called by its `__name__`, that of the function that it partly applies, or else that of its class.
    pub fn new(function: &Bound<PyAny>) -> PyResult<Self> {
        let name = function.getattr("__name__").or_else(|_| function.getattr("func")?.getattr("__name__"));
        let name = name.or_else(|_| function.get_type().getattr("__name__"))?.extract()?;
        Ok(Self { function: Arc::new(function.clone().unbind()), name })
    }

    /// For the length of one call.
    pub fn as_generator(&self, caller: &Caller) -> Arc<dyn CustomGenerator> {
        Arc::new(Generator { callable: self.clone(), caller: caller.clone() })
    }

    /// For the length of one call. It gets `None` for what the call does not have.
    pub fn as_metric(&self, caller: &Caller, has_references: bool, has_sources: bool) -> Lease {
        let mut slots = lock(&SLOTS);
        let is_free = |slot: &&Slot| {
            (&slot.name, slot.has_references) == (&self.name, has_references) && lock(&slot.user).is_none()
        };
        let slot = slots.iter().copied().find(is_free).unwrap_or_else(|| {
            slots.push(Box::leak(Box::new(Slot {
                name: self.name.clone(),
                has_references,
                user: Mutex::new(None),
            })));
            slots[slots.len() - 1]
        });
        *lock(&slot.user) =
            Some(User { function: self.function.clone(), caller: caller.clone(), has_sources });
        Lease(slot)
    }
}

pub fn named<T: ValueEnum>(name: &str) -> PyResult<T> {
    T::from_str(name, true).map_err(|_| {
        let known = T::value_variants()
            .iter()
            .filter_map(|metric| Some(metric.to_possible_value()?.get_name().to_owned()));
        PyValueError::new_err(format!(
            "the metric must be one of {}, not {name}",
            Vec::from_iter(known).join(", ")
        ))
    })
}

/// A metric that was given by its name or as a callable.
pub enum Chosen {
    Named(AnyMetric),
    Callable(Callable),
}

impl Chosen {
    pub fn new(metric: &Bound<PyAny>) -> PyResult<Self> {
        if metric.is_callable() {
            Callable::new(metric).map(Self::Callable)
        } else {
            named(metric.extract()?).map(Self::Named)
        }
    }

    /// The metric, which serves while the lease lives.
    pub fn lease(
        &self,
        caller: &Caller,
        has_references: bool,
        has_sources: bool,
    ) -> (AnyMetric, Option<Lease>) {
        match self {
            Self::Named(metric) => (*metric, None),
            Self::Callable(callable) => {
                let lease = callable.as_metric(caller, has_references, has_sources);
                (lease.metric(), Some(lease))
            }
        }
    }
}

struct Generator {
    callable: Callable,
    caller: Caller,
}

impl CustomGenerator for Generator {
    fn name(&self) -> &str {
        &self.callable.name
    }

    fn generate(&self, sources: &[&str], count: usize) -> cbdt::Result<Vec<Vec<String>>> {
        let (function, sources) =
            (self.callable.function.clone(), Vec::from_iter(sources.iter().map(ToString::to_string)));
        self.caller.ask(move |py| lists(&function.bind(py).call1((sources, count))?, "hypotheses"))
    }
}

/// A metric must live for ever, and a callable with its model must not. So calls borrow these.
static SLOTS: Mutex<Vec<&Slot>> = Mutex::new(Vec::new());

struct Slot {
    name: String,
    has_references: bool,
    user: Mutex<Option<User>>,
}

#[derive(Clone)]
struct User {
    function: Arc<Py<PyAny>>,
    caller: Caller,
    has_sources: bool,
}

fn lock<T>(value: &Mutex<T>) -> MutexGuard<'_, T> {
    value.lock().unwrap_or_else(PoisonError::into_inner)
}

impl CustomMetric for Slot {
    fn name(&self) -> &str {
        &self.name
    }

    fn scores(&self, triples: &[Triple]) -> cbdt::Result<Vec<f64>> {
        let User { function, caller, has_sources } = lock(&self.user).clone().expect("the slot is leased");
        let column = |text: for<'a> fn(&Triple<'a>) -> &'a str| {
            Vec::from_iter(triples.iter().map(|it| text(it).to_owned()))
        };
        let columns = (
            column(|triple| triple.hypothesis),
            self.has_references.then(|| column(|triple| triple.reference)),
            has_sources.then(|| column(|triple| triple.source)),
        );
        caller.ask(move |py| {
            items(&function.bind(py).call1(columns)?, "a metric's scores", |score| score.extract())
        })
    }

    fn needs_references(&self) -> bool {
        self.has_references
    }
}

pub struct Lease(&'static Slot);

impl Lease {
    pub fn metric(&self) -> AnyMetric {
        AnyMetric::Custom(self.0)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        *lock(&self.0.user) = None;
    }
}
