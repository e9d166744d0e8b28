//! Keyword arguments are the command's flags, with `_` for `-`. So they have the same defaults and checks.

use std::ffi::OsString;

use cbdt::Compute;
use cbdt::options::ComputeOptions;
use clap::{Arg, Args, Command};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

pub type Keywords<'py> = Bound<'py, PyDict>;

fn keyword(flag: &Arg) -> String {
    flag.get_long()
        .map(|long| long.replace('-', "_"))
        .or(flag.get_short().map(String::from))
        .unwrap_or_default()
}

pub fn parse<T: Args>(keywords: Option<&Keywords>) -> PyResult<T> {
    let command = T::augment_args(Command::new("cbdt").no_binary_name(true).disable_help_flag(true));
    let mut words = Vec::<OsString>::new();
    for (name, value) in keywords.into_iter().flatten().filter(|(_, value)| !value.is_none()) {
        let name: String = name.extract()?;
        let Some(flag) = command.get_arguments().find(|flag| keyword(flag) == name) else {
            let known = Vec::from_iter(command.get_arguments().map(keyword)).join(", ");
            return Err(PyTypeError::new_err(format!(
                "unexpected keyword argument '{name}'; the options here are {known}"
            )));
        };
        let spelled = flag.get_long().map_or(format!("-{name}"), |long| format!("--{long}"));
        if !flag.get_action().takes_values() {
            words.extend(value.is_truthy()?.then(|| spelled.into()));
            continue;
        }
        for value in one_or_many(&value)? {
            words.push(
                [format!("{spelled}=").into(), value.str()?.extract::<OsString>()?].into_iter().collect(),
            );
        }
    }
    let parsed = command.try_get_matches_from(words).and_then(|matches| T::from_arg_matches(&matches));
    parsed.map_err(|error| {
        let message = error.to_string();
        PyValueError::new_err(
            message.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().to_owned(),
        )
    })
}

pub fn compute(keywords: Option<&Keywords>) -> PyResult<Compute> {
    Ok(parse::<ComputeOptions>(keywords)?.compute())
}

/// The items of a list or tuple, or else the one value.
pub fn one_or_many<'py>(value: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyAny>>> {
    if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        value.try_iter()?.collect()
    } else {
        Ok(vec![value.clone()])
    }
}

/// Takes the keyword `name` out if its value is of a kind that no flag can hold.
pub fn take_if<'py>(
    keywords: Option<&Keywords<'py>>,
    name: &str,
    is_wanted: impl FnOnce(&Bound<PyAny>) -> bool,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let Some(keywords) = keywords else { return Ok(None) };
    let value = keywords.get_item(name)?.filter(|value| !value.is_none() && is_wanted(value));
    value.map(|value| keywords.del_item(name).map(|()| value)).transpose()
}
