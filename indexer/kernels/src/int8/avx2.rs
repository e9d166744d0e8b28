//! The int8 product for x86 CPUs without a dot-product instruction.

use std::arch::x86_64::*;
use std::ops::Range;

use rayon::prelude::*;

use super::{Outputs, Quantization, RUN};

/// Outputs per panel: two vectors of eight 32-bit sums.
const PANEL: usize = 16;
/// Rows per register tile. A fourth would push a sum out of the registers.
const TILE_ROWS: usize = 3;
/// A task's rows stay in the L2 cache while its panels pass through L1.
const TASK_BYTES: usize = 192 << 10;
const TASK_PANELS: usize = 16;

/// Whether this CPU has AVX2 and nothing better.
pub(super) fn is_best() -> bool {
    is_x86_feature_detected!("avx2") && !is_x86_feature_detected!("avx512vnni")
}

/// One run of inputs for one panel, as `[half of the run][output][4 inputs]`.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Block([[[i8; 4]; PANEL]; 2]);

/// The matrix as `[panel][run]` blocks. It exists only where AVX2 does.
pub(super) struct Panels {
    blocks: Vec<Block>,
    runs: usize,
}

/// The output matrix, shared by tasks that write disjoint parts of it.
struct Destination(*mut f32);

// SAFETY: each task writes only its own rows × panels.
unsafe impl Sync for Destination {}

impl Panels {
    pub(super) fn new(codes: &[i8], width: usize) -> Self {
        assert!(is_x86_feature_detected!("avx2"));
        let runs = width / RUN;
        let mut blocks = vec![Block([[[0; 4]; PANEL]; 2]); (codes.len() / width).div_ceil(PANEL) * runs];
        let panels = blocks.par_chunks_mut(runs).zip(codes.par_chunks(PANEL * width));
        panels.with_min_len(8).for_each(|(blocks, rows)| {
            for (output, row) in rows.chunks(width).enumerate() {
                for (block, halves) in blocks.iter_mut().zip(row.as_chunks::<4>().0.chunks_exact(2)) {
                    block.0[0][output] = halves[0];
                    block.0[1][output] = halves[1];
                }
            }
        });
        Self { blocks, runs }
    }

    pub(super) fn multiply(&self, codes: &[u8], rows: &[Quantization], outputs: &Outputs) -> Vec<f32> {
        let length = rows.len() * outputs.scales.len();
        let mut values = Vec::with_capacity(length);
        let destination = Destination(values.as_mut_ptr());
        let row_tasks = codes.len().div_ceil(TASK_BYTES);
        let task_rows = rows.len().div_ceil(row_tasks).next_multiple_of(TILE_ROWS);
        let panels = self.blocks.len() / self.runs;
        let panel_tasks = panels.div_ceil(TASK_PANELS);
        (0..rows.len().div_ceil(task_rows) * panel_tasks).into_par_iter().for_each(|task| {
            let (row, panel) = (task / panel_tasks * task_rows, task % panel_tasks * TASK_PANELS);
            let row_range = row..(row + task_rows).min(rows.len());
            let panel_range = panel..(panel + TASK_PANELS).min(panels);
            // SAFETY: `new` saw AVX2, the destination holds every row, and tasks do not overlap.
            unsafe { self.fill(codes, rows, outputs, row_range, panel_range, &destination) }
        });
        // SAFETY: the tasks together wrote every value.
        unsafe { values.set_len(length) };
        values
    }

    /// # Safety
    /// `destination` has room for all `rows`, and nothing else touches this part of it.
    #[target_feature(enable = "avx2")]
    unsafe fn fill(
        &self,
        codes: &[u8],
        rows: &[Quantization],
        outputs: &Outputs,
        row_range: Range<usize>,
        panel_range: Range<usize>,
        destination: &Destination,
    ) {
        let (width, count) = (self.runs * RUN, outputs.scales.len());
        let tiles = row_range.len().div_ceil(TILE_ROWS);
        for panel in panel_range {
            let blocks = &self.blocks[panel * self.runs..][..self.runs];
            // The next panel comes from main memory: fetch a share of it during each tile.
            let next = self.blocks.get((panel + 1) * self.runs..(panel + 2) * self.runs);
            let mut ahead = next.unwrap_or_default().chunks(self.runs.div_ceil(tiles));
            let first_output = panel * PANEL;
            for first_row in row_range.clone().step_by(TILE_ROWS) {
                crate::prefetch(ahead.next().unwrap_or_default());
                let height = TILE_ROWS.min(row_range.end - first_row);
                let codes = &codes[first_row * width..][..height * width];
                let mut sums = [[0; PANEL]; TILE_ROWS];
                match height {
                    1 => tile::<1>(codes, blocks, &mut sums),
                    2 => tile::<2>(codes, blocks, &mut sums),
                    _ => tile::<TILE_ROWS>(codes, blocks, &mut sums),
                }
                for (row, sums) in (first_row..first_row + height).zip(&sums) {
                    let mut values = [0.0; PANEL];
                    // SAFETY: the row and its outputs lie within this task's part.
                    unsafe {
                        let start = destination.0.add(row * count + first_output);
                        if first_output + PANEL <= count {
                            outputs.restore(rows[row], first_output, sums, &mut values);
                            start.cast::<[f32; PANEL]>().write(values);
                        } else {
                            let values = &mut values[..count - first_output];
                            outputs.restore(rows[row], first_output, sums, values);
                            start.copy_from_nonoverlapping(values.as_ptr(), values.len());
                        }
                    }
                }
            }
        }
    }
}

/// The integer sums of `ROWS` rows of codes with one panel.
#[target_feature(enable = "avx2")]
#[inline]
fn tile<const ROWS: usize>(codes: &[u8], blocks: &[Block], out: &mut [[i32; PANEL]; TILE_ROWS]) {
    let width = blocks.len() * RUN;
    assert_eq!(codes.len(), ROWS * width);
    let ones = _mm256_set1_epi16(1);
    let mut sums = [[_mm256_setzero_si256(); 2]; ROWS];
    for (run, block) in blocks.iter().enumerate() {
        let weights: [[__m256i; 2]; 2] = bytemuck::cast(block.0);
        for (row, sums) in sums.iter_mut().enumerate() {
            // SAFETY: the run lies within the row, as asserted above.
            let [first, second] = unsafe {
                let start = codes.as_ptr().add(row * width + run * RUN).cast::<i32>();
                [start.read_unaligned(), start.add(1).read_unaligned()]
            };
            let (first, second) = (_mm256_set1_epi32(first), _mm256_set1_epi32(second));
            for (half, sum) in sums.iter_mut().enumerate() {
                let lanes = _mm256_add_epi16(
                    _mm256_maddubs_epi16(first, weights[0][half]),
                    _mm256_maddubs_epi16(second, weights[1][half]),
                );
                *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(lanes, ones));
            }
        }
    }
    for (out, sums) in out.iter_mut().zip(sums) {
        *out = bytemuck::cast(sums);
    }
}
