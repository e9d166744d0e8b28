//! Texts, results and errors between Python and Rust.

use std::io::{self, ErrorKind};

use cbdt::Error;
use cbdt::input::check_segment;
use pyo3::call::PyCallArgs;
use pyo3::exceptions::{PyIndexError, PyOSError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;

pub fn exception(error: impl Into<Error>) -> PyErr {
    use cbdt_indexer::Error as Stored;
    let error = error.into();
    let message = error.to_string();
    match error {
        Error::Io { cause, .. } | Error::Memory(Stored::Io { cause, .. }) => {
            io::Error::new(cause.kind(), message).into()
        }
        Error::Memory(Stored::Occupied { .. }) => io::Error::new(ErrorKind::AlreadyExists, message).into(),
        Error::ModelFile { .. } | Error::Memory(Stored::Busy { .. }) => PyOSError::new_err(message),
        Error::Memory(Stored::NoCase { .. }) => PyIndexError::new_err(message),
        Error::Gpu { .. } | Error::Tensor(_) | Error::Memory(Stored::Threads(_)) => {
            PyRuntimeError::new_err(message)
        }
        _ => PyValueError::new_err(message),
    }
}

/// Each item of an iterable. A `str` is refused, since its items would be letters.
pub fn items<T>(
    all: &Bound<PyAny>,
    what: &str,
    convert: impl Fn(&Bound<PyAny>) -> PyResult<T>,
) -> PyResult<Vec<T>> {
    if all.is_instance_of::<PyString>() {
        return Err(PyTypeError::new_err(format!("{what} must be a list, not one str")));
    }
    all.try_iter()?.map(|item| convert(&item?)).collect()
}

fn text(text: &Bound<PyAny>, what: &str) -> PyResult<String> {
    let Ok(text) = text.cast::<PyString>() else {
        return Err(PyTypeError::new_err(format!("{what} must hold str, not {}", text.get_type().name()?)));
    };
    let text = text.to_str()?;
    check_segment(text)
        .map(|()| text.into())
        .map_err(|problem| PyValueError::new_err(format!("{what}: {problem}")))
}

pub fn texts(all: &Bound<PyAny>, what: &str) -> PyResult<Vec<String>> {
    items(all, what, |item| text(item, what))
}

/// A list of texts for each source.
pub fn lists(all: &Bound<PyAny>, what: &str) -> PyResult<Vec<Vec<String>>> {
    let each = format!("each source's {what}");
    items(all, what, |list| texts(list, &each))
}

/// [`lists`], where a single text may stand for a list of one.
pub fn texts_or_lists(all: &Bound<PyAny>, what: &str) -> PyResult<Vec<Vec<String>>> {
    items(all, what, |item| {
        if item.is_instance_of::<PyString>() { Ok(vec![text(item, what)?]) } else { texts(item, what) }
    })
}

/// Refuses a `list` of `what` that does not have `count` items.
pub fn counted<T>(list: Vec<T>, what: &str, count: usize) -> PyResult<Vec<T>> {
    match list.len() {
        found if found != count => {
            Err(PyValueError::new_err(format!("there are {found} {what} instead of {count}")))
        }
        _ => Ok(list),
    }
}

/// One of the named tuples of `cbdt.results`.
pub fn result<'py>(py: Python<'py>, name: &str, fields: impl PyCallArgs<'py>) -> PyResult<Bound<'py, PyAny>> {
    py.import("cbdt.results")?.call_method1(name, fields)
}
