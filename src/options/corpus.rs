//! Where the training pairs are.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::input::{Corpus, Sides, read_corpus, read_parallel};
use crate::{Error, Result};

/// Two line-aligned files, or one with both sides.
#[derive(Args)]
pub struct CorpusOptions {
    /// The sources, one a line
    #[arg(long, value_name = "FILE", requires = "reference")]
    source: Option<PathBuf>,
    /// Their reference translations
    #[arg(long, value_name = "FILE", requires = "source")]
    reference: Option<PathBuf>,
    /// Both in one file: TSV, CSV, JSON Lines, Parquet, TMX, XLIFF or PO, perhaps in gzip or zstd
    #[arg(long, value_name = "FILE", conflicts_with_all = ["source", "reference"])]
    pub corpus: Option<PathBuf>,
    /// Its two columns, by name or by number from 1 [default: found by language or role]
    #[arg(long, value_name = "SOURCE,REFERENCE", requires = "corpus", value_delimiter = ',')]
    columns: Vec<String>,
    /// Also take its fuzzy and unreviewed translations
    #[arg(long, requires = "corpus")]
    fuzzy: bool,
}

impl CorpusOptions {
    /// The files named.
    pub fn inputs(&self) -> [Option<&Path>; 3] {
        [&self.source, &self.reference, &self.corpus].map(Option::as_deref)
    }

    /// Reads the pairs. A corpus decides those of the `languages` that are open.
    pub fn read(&self, languages: [Option<String>; 2]) -> Result<Corpus> {
        let two = |names: Vec<String>| Error::Setting {
            setting: "--columns",
            requirement: "two names or numbers".into(),
            value: names.join(","),
        };
        match self.inputs() {
            [Some(source), Some(reference), _] => {
                Ok(Corpus { pairs: read_parallel(source, reference)?, ..Corpus::default() })
            }
            [.., Some(corpus)] => {
                let columns =
                    (!self.columns.is_empty()).then(|| self.columns.clone().try_into().map_err(two));
                read_corpus(corpus, &Sides { languages, columns: columns.transpose()?, fuzzy: self.fuzzy })
            }
            _ => Err(Error::Needs {
                user: "this".into(),
                missing: "pairs: --source and --reference, or --corpus",
            }),
        }
    }
}
