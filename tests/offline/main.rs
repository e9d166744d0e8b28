//! Tests that need no download: tiny checkpoints, and outputs recorded by `tests/fixtures/record.py`.

mod building;
mod commands;
mod glossaries;
mod metrics;
mod models;
mod reward;
mod support;
mod tuning;
