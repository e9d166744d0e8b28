//! A shard as a Parquet table of one row per case, for people and their tools.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::types::{Float32Type, UInt32Type};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, ListArray, RecordBatch, RecordBatchReader, StringArray, UInt32Array,
};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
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
    let batches = cases.chunks(BATCH_CASES).map(|cases| batch(cases, metrics));
    write_batches(writer, batch(&[], metrics), batches).map_err(io::Error::other)
}

/// Writes the table at `old` with one more column: each row's `rewards` by `metric`.
pub(super) fn extend(
    writer: &mut (dyn Write + Send),
    old: &Path,
    metric: &str,
    rewards: &[Vec<f32>],
) -> io::Result<()> {
    let old = ParquetRecordBatchReader::try_new(File::open(old)?, BATCH_CASES)?;
    let widen = |batch: RecordBatch, rewards: &[Vec<f32>]| {
        let fields = batch.schema_ref().fields().iter().zip(batch.columns());
        let columns =
            fields.map(|(field, column)| (field.name().clone(), column.clone(), field.is_nullable()));
        let column = reward_column(metric, rewards.iter().map(Some));
        Ok(RecordBatch::try_from_iter_with_nullable(columns.chain([column]))?)
    };
    let empty = widen(RecordBatch::new_empty(old.schema()), &[]);
    let batches = old.zip(rewards.chunks(BATCH_CASES)).map(|(batch, rewards)| widen(batch?, rewards));
    write_batches(writer, empty, batches).map_err(io::Error::other)
}

/// `empty` gives the columns, since there may be no `batches`.
fn write_batches(
    writer: &mut (dyn Write + Send),
    empty: Result<RecordBatch, ParquetError>,
    mut batches: impl Iterator<Item = Result<RecordBatch, ParquetError>>,
) -> Result<(), ParquetError> {
    let properties = WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::try_new(3)?));
    let mut table = ArrowWriter::try_new(writer, empty?.schema(), Some(properties.build()))?;
    batches.try_for_each(|batch| table.write(&batch?))?;
    table.close().map(drop)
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
        ("counts".into(), lists::<UInt32Type>(cases.iter().map(|case| Some(&case.counts))), false),
        ("log_probs".into(), lists::<Float32Type>(cases.iter().map(|case| case.log_probs.as_ref())), true),
    ];
    for (number, metric) in metrics.iter().enumerate() {
        columns.push(reward_column(metric, cases.iter().map(|case| case.rewards.get(number))));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

fn reward_column<'a>(
    metric: &str,
    rows: impl Iterator<Item = Option<&'a Vec<f32>>>,
) -> (String, ArrayRef, bool) {
    (format!("reward_{metric}"), lists::<Float32Type>(rows), false)
}

fn lists<'a, T: ArrowPrimitiveType>(rows: impl Iterator<Item = Option<&'a Vec<T::Native>>>) -> ArrayRef {
    let rows = rows.map(|row| row.map(|values| values.iter().copied().map(Some)));
    Arc::new(ListArray::from_iter_primitive::<T, _, _>(rows))
}
