//! A shard as a Parquet table of one row per case, for people and their tools.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::types::{Float32Type, UInt32Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, ListArray, RecordBatch, StringArray, UInt32Array};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;

use super::NewCase;

/// Cases per Arrow batch, whose texts must stay under 2 GiB.
const BATCH_CASES: usize = 16;

pub(super) fn write(
    writer: &mut (dyn Write + Send),
    cases: &[NewCase],
    metrics: &[String],
) -> io::Result<()> {
    let write = || -> Result<(), ParquetError> {
        let properties =
            WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::try_new(3)?));
        let mut table =
            ArrowWriter::try_new(writer, batch(&[], metrics)?.schema(), Some(properties.build()))?;
        cases.chunks(BATCH_CASES).try_for_each(|cases| table.write(&batch(cases, metrics)?))?;
        table.close().map(drop)
    };
    write().map_err(io::Error::other)
}

fn batch(cases: &[NewCase], metrics: &[String]) -> Result<RecordBatch, ParquetError> {
    let mut hypotheses = ListBuilder::new(StringBuilder::new());
    cases.iter().for_each(|case| hypotheses.append_value(case.hypotheses.iter().map(Some)));
    let texts =
        |text: fn(&NewCase) -> &String| Arc::new(StringArray::from_iter_values(cases.iter().map(text)));
    let mut columns: Vec<(String, ArrayRef, bool)> = vec![
        ("id".into(), Arc::new(UInt32Array::from_iter_values(cases.iter().map(|case| case.id))), false),
        ("source".into(), texts(|case| &case.source), false),
        ("reference".into(), texts(|case| &case.reference), false),
        ("hypotheses".into(), Arc::new(hypotheses.finish()), false),
        ("counts".into(), lists::<UInt32Type>(cases, |case| Some(&case.counts)), false),
        ("log_probs".into(), lists::<Float32Type>(cases, |case| case.log_probs.as_ref()), true),
    ];
    for (number, metric) in metrics.iter().enumerate() {
        let rewards = lists::<Float32Type>(cases, |case| case.rewards.get(number));
        columns.push((format!("reward_{metric}"), rewards, false));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

fn lists<T: ArrowPrimitiveType>(
    cases: &[NewCase],
    list: impl Fn(&NewCase) -> Option<&Vec<T::Native>>,
) -> ArrayRef {
    let rows = cases.iter().map(|case| list(case).map(|values| values.iter().copied().map(Some)));
    Arc::new(ListArray::from_iter_primitive::<T, _, _>(rows))
}
