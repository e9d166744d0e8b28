//! A decoder attaches to a memory, retrieves cases and scores candidates, with no model in sight.
//!
//! ```sh
//! cbdt embed source.txt -o source.npy          # one line
//! cbdt embed candidates.txt -o candidates.npy
//! cargo run --release -p cbdt-indexer --example attach -- MEMORY source.npy candidates.npy
//! ```

use std::error::Error;
use std::fs::File;
use std::io::BufReader;

use cbdt_indexer::{Memory, Search, Temperatures};

fn vectors(path: &str) -> std::io::Result<Vec<f32>> {
    npyz::NpyFile::new(BufReader::new(File::open(path)?))?.into_vec()
}

fn main() -> Result<(), Box<dyn Error>> {
    let [folder, source, candidates] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: attach MEMORY SOURCE.npy CANDIDATES.npy".into());
    };
    let memory = Memory::open(folder)?;
    let cases = memory.index().search(&vectors(source)?, 256, Search::Auto)?;
    for neighbour in cases.iter().take(3) {
        let case = memory.case(neighbour.id)?;
        println!("{:.3}  {} → {}", neighbour.similarity, case.source()?, case.reference()?);
    }
    let scores = memory.cbdt_scores(&cases, &vectors(candidates)?, "chrf", Temperatures::default())?;
    for (candidate, score) in scores.iter().enumerate() {
        println!("candidate {candidate}: {score:.2}");
    }
    Ok(())
}
