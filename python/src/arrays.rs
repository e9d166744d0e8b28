//! NumPy arrays in and out.

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PySlice, PyTuple};

pub trait Number: Send + Sync + 'static {
    /// NumPy's name for it.
    const TYPE: &str;
}

impl Number for f32 {
    const TYPE: &str = "<f4";
}

impl Number for f64 {
    const TYPE: &str = "<f8";
}

impl Number for i64 {
    const TYPE: &str = "<i8";
}

/// Owns the values of an array for as long as NumPy uses them.
#[pyclass(frozen, module = "cbdt._native")]
struct Owner {
    #[pyo3(get, name = "__array_interface__")]
    interface: Py<PyDict>,
    _values: Box<dyn Send + Sync>,
}

/// `values` as an array of this `shape`, without a copy.
pub fn array<'py, T: Number>(
    py: Python<'py>,
    mut values: Vec<T>,
    shape: &[usize],
) -> PyResult<Bound<'py, PyAny>> {
    assert_eq!(values.len(), shape.iter().product::<usize>());
    let interface = PyDict::new(py);
    interface.set_item("version", 3)?;
    interface.set_item("typestr", T::TYPE)?;
    interface.set_item("shape", PyTuple::new(py, shape)?)?;
    interface.set_item("data", (values.as_mut_ptr().expose_provenance(), false))?;
    py.import("numpy")?
        .call_method1("asarray", (Owner { interface: interface.unbind(), _values: Box::new(values) },))
}

/// Anything that NumPy takes for one vector, or for one a row.
pub struct Matrix<'py> {
    array: Bound<'py, PyAny>,
    pub rows: usize,
    pub columns: usize,
}

impl<'py> Matrix<'py> {
    pub fn new(vectors: &Bound<'py, PyAny>) -> PyResult<Self> {
        let array = vectors.py().import("numpy")?.call_method1("atleast_2d", (vectors,))?;
        match array.getattr("shape")?.extract::<Vec<usize>>()?[..] {
            [rows, columns] if columns > 0 => Ok(Self { array, rows, columns }),
            ref shape => Err(PyValueError::new_err(format!("the shape {shape:?} is not one row per vector"))),
        }
    }

    /// Up to `count` rows from `first` on. Only those are converted, so the array may be a mapped file.
    pub fn rows(&self, first: usize, count: usize) -> PyResult<Vec<f32>> {
        let py = self.array.py();
        let rows = self.array.get_item(PySlice::new(py, first as isize, (first + count) as isize, 1))?;
        PyBuffer::get(&py.import("numpy")?.call_method1("ascontiguousarray", (rows, "float32"))?)?.to_vec(py)
    }
}
