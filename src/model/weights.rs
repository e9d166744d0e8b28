//! A checkpoint, mapped into memory, and the layers read from it.

use std::path::PathBuf;
use std::sync::Arc;

use candle_core::safetensors::MmapedSafetensors;
use candle_core::{DType, Tensor};
use xxhash_rust::xxh3::Xxh3;

use super::files::ModelFiles;
use super::ops::{Linear, Norm, Ops};
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct Weights {
    tensors: Arc<MmapedSafetensors>,
    path: PathBuf,
    pub ops: Arc<dyn Ops>,
}

/// An embedding table that stays in the checkpoint: only the rows in use are ever read.
pub(super) struct Table {
    weights: Weights,
    name: String,
    rows: usize,
}

impl Weights {
    /// Maps the checkpoint in `folder` of the model: empty, or ending in a slash.
    pub fn open(files: &ModelFiles, folder: &str, ops: Arc<dyn Ops>) -> Result<Self> {
        let path = files.require(&format!("{folder}model.safetensors"))?;
        #[allow(unsafe_code)]
        // SAFETY: the file must not change while it is mapped. The hub's cache never rewrites one,
        // and a model folder is not expected to be edited while it is in use.
        let tensors = unsafe { MmapedSafetensors::new(&path) }.map_err(|error| Error::File {
            path: path.clone(),
            problem: format!("it is damaged or incomplete; delete it and download it again ({error})"),
        })?;
        Ok(Self { tensors: Arc::new(tensors), path, ops })
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.get(name).is_ok()
    }

    /// Identifies the weights by the start and end of each tensor, wherever they are stored.
    pub fn fingerprint(&self, hasher: &mut Xxh3) {
        let mut tensors = self.tensors.tensors();
        tensors.sort_by(|a, b| a.0.cmp(&b.0));
        for bytes in tensors.iter().map(|(_, tensor)| tensor.data()) {
            let sample = bytes.len().min(1024);
            hasher.update(&bytes[..sample]);
            hasher.update(&bytes[bytes.len() - sample..]);
        }
    }

    fn check(&self, name: &str, shape: &[usize]) -> Result<()> {
        let problem = match self.tensors.get(name) {
            Ok(tensor) if tensor.shape() == shape && !shape.contains(&0) => return Ok(()),
            Ok(tensor) => {
                format!("{name} has the shape {:?}, but the settings ask for {shape:?}", tensor.shape())
            }
            Err(_) => format!("the tensor {name} is missing"),
        };
        Err(Error::File { path: self.path.clone(), problem })
    }

    pub fn tensor(&self, name: &str, shape: &[usize]) -> Result<Tensor> {
        self.check(name, shape)?;
        Ok(self.tensors.load(name, self.ops.device())?.to_dtype(DType::F32)?)
    }

    fn bias(&self, layer: &str, length: usize) -> Result<Option<Tensor>> {
        let name = format!("{layer}.bias");
        self.has(&name).then(|| self.tensor(&name, &[length])).transpose()
    }

    /// One linear layer that gives the outputs of all `layers`, side by side.
    pub fn linear(&self, layers: &[String], inputs: usize, outputs: usize) -> Result<Box<dyn Linear>> {
        let weights = layers.iter().map(|layer| self.tensor(&format!("{layer}.weight"), &[outputs, inputs]));
        let weight = Tensor::cat(&weights.collect::<Result<Vec<_>>>()?, 0)?;
        let biases =
            layers.iter().map(|layer| self.bias(layer, outputs)).collect::<Result<Option<Vec<_>>>>()?;
        Ok(self.ops.linear(weight, biases.map(|biases| Tensor::cat(&biases, 0)).transpose()?)?)
    }

    pub fn norm(&self, layer: &str, width: usize, epsilon: f32) -> Result<Norm> {
        let gain = self.tensor(&format!("{layer}.weight"), &[width])?;
        Ok(Norm { gain, bias: self.bias(layer, width)?, epsilon })
    }

    pub fn table(&self, name: &str, rows: usize, width: usize) -> Result<Table> {
        self.check(name, &[rows, width])?;
        Ok(Table { weights: self.clone(), name: name.to_owned(), rows })
    }
}

impl Table {
    pub fn rows(&self, ids: &[u32]) -> Result<Tensor> {
        let table = self.weights.tensors.get(&self.name)?;
        let row_bytes = table.data().len() / self.rows;
        let mut bytes = Vec::with_capacity(ids.len() * row_bytes);
        for &id in ids {
            let Some(row) = table.data().chunks(row_bytes).nth(id as usize) else {
                let problem = format!("{} has no row for the token {id}", self.name);
                return Err(Error::File { path: self.weights.path.clone(), problem });
            };
            bytes.extend_from_slice(row);
        }
        let (shape, device) = ([ids.len(), table.shape()[1]], self.weights.ops.device());
        Ok(Tensor::from_raw_buffer(&bytes, table.dtype().try_into()?, &shape, device)?
            .to_dtype(DType::F32)?)
    }
}
