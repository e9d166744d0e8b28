//! The operations on an NVIDIA GPU: cuBLAS through candle, and the kernels of `kernels.cu`.
#![allow(unsafe_code)]

mod launch;

use std::sync::Arc;

use candle_core::{DType, Device, Result, Tensor, bail};
use cbdt_kernels::{Activation, Heads, Visibility};

use self::launch::Argument::{Float, Number, Values};
use self::launch::Gpu;
use super::{Choice, Keep, Linear, Norm, Ops, Reused, Then};
use crate::Precision;

const BLOCK: u32 = 128;
/// Values per thread.
const RUN: usize = 8;
const WARP: usize = 32;
/// As in `kernels.cu`.
const CUT_THREADS: u32 = 512;
/// The cut first leaves room for this many tokens a row above the floor.
const USUAL_KEPT: usize = 8;

pub struct Cuda(Arc<Gpu>);

impl Cuda {
    /// A GPU that is there but cannot be used counts, so that its error is seen.
    pub fn exists() -> bool {
        use candle_core::cuda::cudarc::driver::{CudaContext, sys::CUresult};
        match CudaContext::device_count() {
            Ok(count) => count > 0,
            Err(error) => {
                !matches!(error.0, CUresult::CUDA_ERROR_NO_DEVICE | CUresult::CUDA_ERROR_STUB_LIBRARY)
            }
        }
    }

    pub fn open(number: usize, precision: Precision) -> Result<Self> {
        Gpu::open(number, precision).map(Arc::new).map(Self)
    }
}

impl<T> Reused<T> {
    fn on(&self, gpu: &Gpu, flatten: impl FnOnce(&T) -> Vec<u32>) -> Result<&Tensor> {
        match self.copy.get() {
            Some(copy) => Ok(copy),
            None => Tensor::new(flatten(&self.list), &gpu.device).map(|copy| self.copy.get_or_init(|| copy)),
        }
    }
}

struct Matrix {
    gpu: Arc<Gpu>,
    transposed: Tensor,
    bias: Option<Tensor>,
}

/// The number that the kernel `finish` knows it by, and its operand.
fn step(then: Then<'_>) -> (usize, Option<&Tensor>) {
    match then {
        Then::Nothing => (0, None),
        Then::Add(other) => (1, Some(other)),
        Then::Multiply(other) => (2, Some(other)),
        Then::Activate(Activation::Relu) => (3, None),
        Then::Activate(Activation::Gelu) => (4, None),
        Then::Activate(Activation::GeluTanh) => (5, None),
        Then::Activate(Activation::Silu) => (6, None),
        Then::Activate(Activation::Tanh) => (7, None),
    }
}

impl Linear for Matrix {
    fn forward(&self, rows: &Tensor, then: Then) -> Result<Tensor> {
        let (output, (step, other), bias) = (rows.matmul(&self.transposed)?, step(then), self.bias.as_ref());
        let (rows, width) = output.dims2()?;
        if step > 0 || bias.is_some() {
            let arguments = [
                Values(Some(&output)),
                Values(bias),
                Values(other),
                Number(rows),
                Number(width),
                Number(step),
            ];
            // SAFETY: the network gives the bias the output's width, and `other` its shape.
            unsafe { self.gpu.launch("finish", (rows * width.div_ceil(RUN), BLOCK), &arguments) }?;
        }
        Ok(output)
    }
}

impl Ops for Cuda {
    fn device(&self) -> &Device {
        &self.0.device
    }

    fn dtype(&self) -> DType {
        self.0.dtype
    }

    fn free_bytes(&self) -> Result<Option<usize>> {
        self.0.free_bytes().map(Some)
    }

    fn linear(&self, weight: Tensor, bias: Option<Tensor>) -> Result<Box<dyn Linear>> {
        Ok(Box::new(Matrix { gpu: self.0.clone(), transposed: weight.t()?, bias }))
    }

    fn add(&self, rows: &Tensor, other: &Tensor) -> Result<Tensor> {
        rows + other
    }

    fn norm(&self, rows: &Tensor, Norm { gain, bias, epsilon }: &Norm) -> Result<Tensor> {
        let (count, width) = rows.dims2()?;
        // SAFETY: the gain and bias have the rows' width, and the kernel writes all of `output`.
        unsafe {
            let output = rows.empty_like()?;
            let [to, from, gain, bias] = [Some(&output), Some(rows), Some(gain), bias.as_ref()].map(Values);
            let arguments = [to, from, gain, bias, Number(count), Number(width), Float(*epsilon)];
            self.0.launch("standardize", (count * WARP, BLOCK), &arguments).map(|()| output.clone())
        }
    }

    fn attend(
        &self,
        queries: &Tensor,
        keys_values: &Tensor,
        seen: &Reused<Visibility>,
        heads: &Heads,
    ) -> Result<Tensor> {
        let view = seen.on(&self.0, |seen| {
            let queries =
                seen.queries.iter().flat_map(|query| [query.keys.start, query.keys.end, query.position]);
            queries.map(|number| number as u32).chain(seen.rows.iter().copied()).collect()
        })?;
        let (count, size) = (queries.dim(0)?, queries.dim(1)? / heads.count);
        let group = size.div_ceil(RUN).next_power_of_two();
        if group > WARP {
            bail!("on a GPU, an attention head has at most {} dimensions", WARP * RUN);
        }
        let bias = heads.bias.as_ref().map(|bias| Tensor::new(&bias.table[..], self.device())).transpose()?;
        let reach = heads.bias.as_ref().map_or(0, |bias| bias.reach);
        // SAFETY: `seen` has a view per query, of rows that `keys_values` has. The kernel writes all of `mixed`.
        unsafe {
            let mixed = queries.empty_like()?;
            let tensors =
                [Some(&mixed), Some(queries), Some(keys_values), Some(view), bias.as_ref()].map(Values);
            let sizes = [count, heads.count, size, group].map(Number);
            let arguments = [&tensors[..], &sizes, &[Float(heads.scale), Number(reach)]].concat();
            self.0.launch("attend", (count * heads.count * group, BLOCK), &arguments).map(|()| mixed.clone())
        }
    }

    fn store(&self, cache: &Tensor, slots: &Reused<Vec<u32>>, rows: &Tensor) -> Result<()> {
        let (count, width) = rows.dims2()?;
        let [cache, slots, rows] = [cache, slots.on(&self.0, Vec::clone)?, rows].map(Some).map(Values);
        let arguments = [cache, slots, rows, Number(count), Number(width)];
        // SAFETY: there is a slot per row, and each is a row of the cache, which is as wide.
        unsafe { self.0.launch("store", (count * width.div_ceil(RUN), BLOCK), &arguments) }
    }

    fn cut(&self, logits: &Tensor, keep: Keep, asked: &[Vec<u32>]) -> Result<Vec<Vec<Choice>>> {
        let (rows, log_floor) = (logits.dim(0)?, keep.floor.ln());
        let mut lists = vec![Vec::new(); 2 * rows];
        for &[list, token, log_prob] in self.find(logits, keep, asked)?.as_chunks().0 {
            lists[list as usize].push(Choice { token, log_prob: f32::from_bits(log_prob) });
        }
        let answers = lists.split_off(rows);
        for (kept, mut answers) in lists.iter_mut().zip(answers) {
            kept.sort_unstable_by(|a, b| b.log_prob.total_cmp(&a.log_prob).then(a.token.cmp(&b.token)));
            kept.truncate(kept.partition_point(|choice| choice.log_prob >= log_floor).max(keep.best));
            kept.append(&mut answers);
        }
        Ok(lists)
    }
}

impl Cuda {
    /// The triples that the kernel `cut` reports. If they did not fit, it runs again.
    fn find(&self, logits: &Tensor, keep: Keep, asked: &[Vec<u32>]) -> Result<Vec<u32>> {
        let ((rows, tokens), mut starts) = (logits.dims2()?, vec![0]);
        asked.iter().for_each(|asked| starts.push(starts[starts.len() - 1] + asked.len() as u32));
        let mut room = rows * (keep.best + USUAL_KEPT) + starts[rows] as usize;
        let asked = Tensor::new([starts, asked.concat()].concat(), self.device())?;
        loop {
            let found = Tensor::zeros(1 + 3 * room, DType::U32, self.device())?;
            let [to, logits, asked] = [&found, logits, &asked].map(Some).map(Values);
            let arguments =
                [to, Number(room), logits, Number(tokens), asked, Number(keep.best), Float(keep.floor.ln())];
            // SAFETY: `found` has the stated room, and only tokens of the vocabulary are asked for.
            unsafe { self.0.launch("cut", (rows * CUT_THREADS as usize, CUT_THREADS), &arguments) }?;
            let found: Vec<u32> = found.to_vec1()?;
            match found[0] as usize {
                count if count <= room => return Ok(found[1..=3 * count].to_vec()),
                count => room = count,
            }
        }
    }
}
