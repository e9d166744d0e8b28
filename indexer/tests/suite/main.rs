//! The indexer on synthetic vectors.

mod damage;
mod index;
mod memory;
mod synthetic;
