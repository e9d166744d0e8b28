//! Opens a GPU, compiles `kernels.cu` for it and launches its kernels on candle's tensors.

use std::sync::Arc;

use candle_core::cuda::cudarc::driver::{
    CudaModule, CudaStream, DevicePtr, LaunchConfig, PushKernelArg, result, sys,
};
use candle_core::cuda::cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};
use candle_core::cuda::{CudaStorageSlice, WrapErr};
use candle_core::{DType, Device, Result, Storage, Tensor, bail};

use crate::Precision;

/// The first generation of GPUs with bf16.
const AMPERE: i32 = 8;

/// An argument of a kernel.
#[derive(Clone, Copy)]
pub(super) enum Argument<'a> {
    /// A pointer to a contiguous tensor, or null.
    Values(Option<&'a Tensor>),
    /// An `int` or an `unsigned`.
    Number(usize),
    Float(f32),
}

pub(super) struct Gpu {
    pub device: Device,
    pub dtype: DType,
    stream: Arc<CudaStream>,
    module: Arc<CudaModule>,
}

impl Gpu {
    pub fn open(number: usize, precision: Precision) -> Result<Self> {
        // candle's default is a stream per thread, which its one cuBLAS handle cannot serve at once.
        let device = Device::new_cuda_with_stream(number)?;
        let stream = device.as_cuda_device()?.cuda_stream();
        let context = stream.context();
        // SAFETY: this device's tensors are only used on its one stream, which orders all work on them.
        unsafe { device.as_cuda_device()?.disable_event_tracking() };
        if context.has_async_alloc() {
            // Freed memory would otherwise go back to the driver at every step.
            let (attribute, mut all) =
                (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
            // SAFETY: the device is open, and this attribute is a `u64`.
            unsafe {
                let pool = result::device::get_mem_pool(context.cu_device()).w()?;
                result::mem_pool::set_attribute(pool, attribute, (&raw mut all).cast()).w()?;
            }
        }
        let (dtype, options) =
            match precision == Precision::Fast && context.compute_capability().w()?.0 >= AMPERE {
                true => (DType::BF16, vec!["-DHALF".into(), "--gpu-architecture=compute_80".into()]),
                false => (DType::F32, Vec::new()),
            };
        let options = CompileOptions { options, ..CompileOptions::default() };
        let module =
            context.load_module(compile_ptx_with_opts(include_str!("kernels.cu"), options).w()?).w()?;
        Ok(Self { device, dtype, stream, module })
    }

    pub fn free_bytes(&self) -> Result<usize> {
        Ok(self.stream.context().mem_get_info().w()?.0)
    }

    /// Runs the kernel `name` on `threads` threads, in blocks of `block`.
    ///
    /// # Safety
    /// The `arguments` must have the kernel's types, and keep it within their tensors.
    pub unsafe fn launch(
        &self,
        name: &str,
        (threads, block): (usize, u32),
        arguments: &[Argument],
    ) -> Result<()> {
        // The driver reads as many bytes of each as the kernel declares, and they are little-endian.
        let bits = |argument: &Argument| match *argument {
            Argument::Values(tensor) => tensor.map_or(Ok(0), |tensor| self.address(tensor)),
            Argument::Number(number) => Ok(i32::try_from(number)? as u64),
            Argument::Float(value) => Ok(value.to_bits().into()),
        };
        let values = arguments.iter().map(bits).collect::<Result<Vec<u64>>>()?;
        self.stream.context().bind_to_thread().w()?;
        let function = self.module.load_function(name).w()?;
        let mut launch = self.stream.launch_builder(&function);
        for value in &values {
            launch.arg(value);
        }
        let grid_dim = (u32::try_from(threads)?.div_ceil(block), 1, 1);
        // SAFETY: the caller vouches for the arguments. Tensors are freed in the stream's order.
        unsafe { launch.launch(LaunchConfig { grid_dim, block_dim: (block, 1, 1), shared_mem_bytes: 0 }) }
            .w()?;
        Ok(())
    }

    fn address(&self, tensor: &Tensor) -> Result<u64> {
        let (storage, layout) = tensor.storage_and_layout();
        let (Storage::Cuda(storage), Some((start, _))) = (&*storage, layout.contiguous_offsets()) else {
            bail!("a kernel needs contiguous tensors on the GPU")
        };
        let base = match &storage.slice {
            CudaStorageSlice::BF16(values) => values.device_ptr(&self.stream).0,
            CudaStorageSlice::F32(values) => values.device_ptr(&self.stream).0,
            CudaStorageSlice::U32(values) => values.device_ptr(&self.stream).0,
            _ => bail!("no kernel takes {:?}", tensor.dtype()),
        };
        Ok(base + (start * tensor.dtype().size_in_bytes()) as u64)
    }
}
