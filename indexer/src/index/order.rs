//! Numbers the nodes so that near ones lie close together in the file, and a search touches few pages.

use cbdt_kernels::{dot, squared_distance};

/// Parts of this size fit a page of codes.
const LEAF: usize = 32;
/// Points that decide the direction of each split, and rounds of 2-means on them.
const SAMPLE: usize = 256;
const ROUNDS: usize = 3;

/// The rows of `points` in their new order.
pub(super) fn by_locality(points: &[f32], rank: usize) -> Vec<u32> {
    let mut rows: Vec<_> = (0..(points.len() / rank) as u32).map(|row| (0.0, row)).collect();
    halve(&mut rows, &|row| &points[row as usize * rank..][..rank]);
    rows.into_iter().map(|(_, row)| row).collect()
}

fn halve<'a>(rows: &mut [(f32, u32)], point: &(impl Fn(u32) -> &'a [f32] + Sync)) {
    if rows.len() <= LEAF {
        return;
    }
    let sample: Vec<_> =
        rows.iter().step_by(rows.len().div_ceil(SAMPLE)).map(|&(_, row)| point(row)).collect();
    let direction = split_direction(&sample);
    rows.iter_mut().for_each(|(key, row)| *key = dot(point(*row), &direction));
    let middle = rows.len() / 2;
    rows.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0));
    let (low, high) = rows.split_at_mut(middle);
    rayon::join(|| halve(low, point), || halve(high, point));
}

/// From one cluster's centre to the other's.
fn split_direction(sample: &[&[f32]]) -> Vec<f32> {
    let mut centres = [sample[0].to_vec(), sample[sample.len() / 2].to_vec()];
    for _ in 0..ROUNDS {
        let (first, second): (Vec<&[f32]>, Vec<&[f32]>) = (sample.iter())
            .partition(|point| squared_distance(point, &centres[0]) < squared_distance(point, &centres[1]));
        for (centre, members) in
            centres.iter_mut().zip([first, second]).filter(|(_, members)| !members.is_empty())
        {
            centre.fill(0.0);
            let share = 1.0 / members.len() as f32;
            for member in members {
                centre.iter_mut().zip(member).for_each(|(sum, value)| *sum += share * value);
            }
        }
    }
    centres[0].iter().zip(&centres[1]).map(|(a, b)| a - b).collect()
}
